"""From `rebase`'s arguments to a series of steps, and from their results back to files."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from patchkit.authoring.diffs.base_files import Base
from patchkit.authoring.diffs.find_base import base_tree, was_edited_by_hand
from patchkit.authoring.diffs.matching_releases import matching_releases
from patchkit.authoring.diffs.reading import rejection
from patchkit.authoring.write import create_files, patch_file
from patchkit.host import files
from patchkit.host.dispatch import Location, TargetSpec
from patchkit.host.errors import refusal
from patchkit.host.progress import Progress
from patchkit.host.tree.find import tree_to_patch
from patchkit.host.tree.tree import Tree, git_objects
from patchkit.patch.discovery import PATCH_FILE, SERIES, has_diff_suffix, is_diff, is_empty_commit
from patchkit.patch.load import load_file
from patchkit.patch.model import Patch
from patchkit.plan.apply import in_order
from patchkit.porting.carry import Trees
from patchkit.porting.diff_step import DiffStep, Mail, read_mails
from patchkit.porting.python_step import PythonStep
from patchkit.porting.session import Finished
from patchkit.porting.steps import Series, Step, without_patches
from patchkit.resolve.references import DiffOptions, expand_manifests, options_of, sources_of
from patchkit.snapshots.scratch import unpacker
from patchkit.state.patch_locations import files_of
from patchkit.upstream.export import is_exported


@dataclass(frozen=True)
class PatchFile:
    """A Python patch, or a diff with one or more mails."""

    path: Path
    patch: Patch | None = None
    mails: Sequence[Mail] = ()
    cover_letter: bytes = b""
    base: Location = None
    """The base that a manifest gives this diff."""


@dataclass
class PatchSet:
    """The patch files that were named, in the order in which they apply."""

    references: Sequence[str]
    recount: bool
    progress: Progress
    is_base_named: bool = True
    """False where the base is only the target, which the diffs may not have been made against."""
    is_out_folder: bool = False
    """Whether `--out` ends in a slash, so that even a single diff goes into a folder."""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        references = expand_manifests(self.references, self.progress)
        options, sources = options_of(references), sources_of(references, self.notes.append)
        self.files = [self._read(source, options) for source in sources]
        if not self.files:
            raise refusal("no patch was named", "name a patch, a diff, or a folder of them")
        if all(file.patch for file in self.files):
            order = in_order([file.patch for file in self.files if file.patch])
            names = [patch.name for patch in order]
            self.files.sort(key=lambda file: names.index(file.patch.name) if file.patch else 0)

    def _read(self, source: object, options: Mapping[Path, DiffOptions]) -> PatchFile:
        if not isinstance(source, Path):
            raise refusal("rebase needs a patch's own file", "name it by its path")
        if not is_diff(source):
            return PatchFile(source, load_file(source))
        base, recount, exclude = options.get(source, DiffOptions())
        cover_letter, mails = read_mails(source, self.recount or recount, exclude)
        return PatchFile(source, None, mails, cover_letter, base)

    def find_tree(self, where: TargetSpec) -> Tree:
        """Return the tree of the patches' package that `where` names."""
        for file in self.files:
            if file.patch:
                return tree_to_patch(where, file.patch.packages, unpacker(self.progress))
        return base_tree(self.files[0].mails[0].diff, where, self.progress)

    def series(self, base: Tree, onto: Tree, out: Path | None, *, explain: bool = True) -> Series:
        """Read the patches against `base`. With `explain`, an error names better bases."""
        trees, workspace = _trees(base, onto), without_patches(onto)
        files_by_trees: dict[Trees, list[PatchFile]] = {trees: []}
        for file in self.files:
            files_by_trees.setdefault(self._own_trees(file, onto) or trees, []).append(file)
        steps_by_file = {
            path: steps
            for own_trees, group in files_by_trees.items()
            for path, steps in self._steps(group, own_trees, Base(onto, workspace), explain)
        }
        steps = [step for file in self.files for step in steps_by_file[file.path]]
        inputs = [file.path.read_bytes() for file in self.files]
        return Series(
            trees, workspace, steps, inputs, lambda done: self._write(done, out), self.notes
        )

    def _own_trees(self, file: PatchFile, onto: Tree) -> Trees | None:
        if not file.base:
            return None
        base = base_tree(file.mails[0].diff, TargetSpec(file.base), self.progress)
        return _trees(base, onto, is_base_partial=is_exported(file.path))

    def _steps(
        self, group: Sequence[PatchFile], trees: Trees, onto: Base, explain: bool
    ) -> Iterator[tuple[Path, list[Step]]]:
        """Yield the steps of each of these files, which have the same base."""
        base = trees.base
        pristine = current = Base(base, without_patches(base))
        for file in group:
            steps: list[Step] = []
            if file.patch:
                known = current if trees.has_whole_base else None
                steps.append(step := PythonStep(file.patch, file.path, trees, known))
                current = Base(base, (step.on_base() or current.workspace).as_baseline())
            for mail in file.mails:
                bases = (current, pristine)  # a patch may stand on the earlier ones, or not
                steps.append(diff_step := self._diff_step(file, mail, trees, bases, onto, explain))
                current = Base(base, diff_step.patched_base().workspace.as_baseline())
            yield file.path, steps

    def _diff_step(
        self,
        file: PatchFile,
        mail: Mail,
        trees: Trees,
        bases: Sequence[Base],
        onto: Base,
        explain: bool,
    ) -> DiffStep:
        is_whole = trees.has_whole_base
        rejected = []
        for base in _known_bases(mail, bases) if is_whole else _stand_in_bases(mail, bases[0]):
            step = DiffStep(mail, trees, base, onto)
            if step.reading is None:
                return step
            if step.reading.applies:
                if not (self.is_base_named or file.base):
                    mail.require_enough_context(step.reading)
                return step
            rejected.append(step.reading)
        releases = matching_releases(rejected[0], self.progress, download=True) if explain else None
        raise rejection(mail.diff, rejected[0], releases, "--base")

    def require_free(self, out: Path) -> None:
        """Check that the result can go to `out`. Python patches may be rebased in place."""
        if self._is_in_place(out):
            return
        if os.path.lexists(out) and not (out.is_dir() and not any(out.iterdir())):
            raise refusal(f"{out} already exists", "give --out a new file or folder")
        has_python = any(file.patch for file in self.files)
        is_one_python_patch = has_python and len(self.files) == 1
        if (has_python and is_mailbox_path(out)) or (
            out.suffix == ".py" and not is_one_python_patch
        ):
            raise refusal(
                f"rebase keeps each patch's format, and {out.name} has a different one",
                "give --out a folder; `patchkit import` and `patchkit diff` convert between forms",
            )
        self._destinations(out)

    def _is_in_place(self, out: Path) -> bool:
        is_input = len(self.references) == 1 and Path(self.references[0]).resolve() == out.resolve()
        return is_input and all(file.patch for file in self.files)

    @property
    def _folder(self) -> Path | None:
        """The folder of patches, if just that was named."""
        path = Path(self.references[0]).resolve()
        path = path.parent if path.name == SERIES and path.is_file() else path
        is_inside = all(file.path.is_relative_to(path) for file in self.files)
        return path if len(self.references) == 1 and path.is_dir() and is_inside else None

    def _destinations(self, out: Path) -> list[Path]:
        """Return where each file goes. Diffs that go to the same file are joined."""
        if is_mailbox_path(out):
            return [out] * len(self.files)
        if len(self.files) == 1 and self.files[0].patch and out.suffix == ".py":
            return [out]
        if folder := self._folder:
            return [out / file.path.relative_to(folder) for file in self.files]
        if len(self.files) == 1 and not out.is_dir():
            if self.files[0].patch:
                return [patch_file(out)]
            if not self.is_out_folder:
                return [out]
        paths = [file.path for file in self.files]
        names = [
            f"{path.parent.name}/{PATCH_FILE}" if path.name == PATCH_FILE else path.name
            for path in paths
        ]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise refusal(f"two patches are named {repeated[0]}", "rename one of them")
        return [out / name for name in names]

    def _write(self, finished: Sequence[Finished], out: Path | None) -> list[Path]:
        """Write all the files, or none."""
        assert out
        contents: dict[Path, bytes] = {}
        results, destinations = iter(finished), self._destinations(out)
        for file, destination in zip(self.files, destinations, strict=True):
            outputs = [next(results).output for _ in range(len(file.mails) or 1)]
            if text := b"".join(output.get("", b"") for output in outputs):
                contents[destination] = contents.get(destination, b"") + file.cover_letter + text
                for name, content in _companions(file, outputs[0]):
                    contents[destination.parent / name] = content
        kept = [path for path in dict.fromkeys(destinations) if path in contents]
        if kept and kept != [out] and not self._is_in_place(out):
            contents.update(self._index_files(out, kept))
        written = [path for path, content in contents.items() if files.read(path) != content]
        with ExitStack() as undo:
            for path in written:
                if self._is_in_place(out) and path in kept:
                    access, original = files.Access.of(path), path.read_bytes()
                    files.write(path.resolve(), contents[path], access)
                    undo.callback(files.write, path.resolve(), original, access)
                else:
                    create_files(path.parent, {path.name: contents[path]}, undo)
            for file, destination in zip(self.files, destinations, strict=True):
                if file.patch and destination in kept:
                    load_file(destination)
            undo.pop_all()
        return written

    def _index_files(self, out: Path, kept: Sequence[Path]) -> Iterator[tuple[Path, bytes]]:
        """Yield the cover letters, and a series file if the order or the old folder needs one."""
        names, folder = [path.relative_to(out).as_posix() for path in kept], self._folder
        for letter in folder.glob("*0000-cover-letter.patch") if folder else ():
            yield out / letter.name, letter.read_bytes()
        if folder and (folder / SERIES).is_file():
            read = {file.path.relative_to(folder).as_posix() for file in self.files}
            empty = (path for path in folder.rglob("*.patch") if is_empty_commit(path))
            dropped = read.difference(names) | {str(path.relative_to(folder)) for path in empty}
            yield out / SERIES, _series_without((folder / SERIES).read_bytes(), dropped)
        elif not folder and names != sorted(names):
            yield out / SERIES, os.fsencode("".join(f"{name}\n" for name in names))


def is_mailbox_path(out: Path) -> bool:
    """Return whether an `--out` asks for one file of diffs or mails."""
    return has_diff_suffix(out) or out.suffix == ".mbox"


def _trees(base: Tree, onto: Tree, is_base_partial: bool = False) -> Trees:
    if base.package != onto.package:
        raise refusal(
            f"the base is {base.package}, and the tree to rebase onto is {onto.package}",
            "give --base and --onto trees of the same package",
        )
    return Trees(base, onto, is_base_partial)


def _known_bases(mail: Mail, bases: Sequence[Base]) -> Iterator[Base]:
    """Yield the states of the named base, and then that without the diff, if it was applied."""
    yield from bases
    undone = _undo(mail, bases[0])
    if undone and was_edited_by_hand(bases[0], undone):  # or else the diff is reversed
        yield _base_with(bases[0], undone)


def _stand_in_bases(mail: Mail, base: Base) -> Iterator[Base]:
    """Yield the states that a diff may have been made against, where `base` is the new tree."""
    if base.tree.kind == "checkout":
        # As `git am -3` does, find the diff's own files in the history by their hashes.
        sections = [section for section in mail.diff.sections_on(base) if section.action != "add"]
        hashes = {section.old_path: section.blobs[0] for section in sections if section.blobs}
        yield _base_with(base, git_objects(base.tree, hashes))
    yield base
    if undone := _undo(mail, base):  # upstream has the change already
        yield _base_with(base, undone)


def _undo(mail: Mail, base: Base) -> Mapping[str, bytes | None]:
    """Return the files without the diff's changes, or nothing if the base does not have them."""
    replay = mail.read(mail.diff.parsed.sections, base).reverse()
    return {} if replay.rejects else replay.contents


def _base_with(base: Base, contents: Mapping[str, bytes | None]) -> Base:
    return Base(base.tree, base.with_contents(contents).workspace.as_baseline())


def _companions(file: PatchFile, output: Mapping[str, bytes]) -> Iterator[tuple[str, bytes]]:
    """Yield the files that must lie beside a Python patch, by their paths from its folder."""
    yield from ((name, content) for name, content in output.items() if name)
    for path in files_of(file.patch, file.path) if file.patch else ():
        if path != file.path and path.is_relative_to(file.path.parent):
            yield os.path.relpath(path, file.path.parent), path.read_bytes()


def _series_without(series: bytes, dropped: set[str]) -> bytes:
    """Remove the lines of dropped patches, and the `-p` options: every new diff is `-p1`."""
    lines = []
    for line in series.splitlines(keepends=True):
        line = re.sub(rb"[ \t]+-p ?\d+", b"", line)
        name = os.path.normpath(os.fsdecode(re.sub(rb"(^|\s)#.*", b"", line).strip()))
        if dropped.isdisjoint({name, f"{name}/{PATCH_FILE}"}):
            lines.append(line)
    return b"".join(lines)
