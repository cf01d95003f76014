"""Loading the patches that names, paths, folders and URLs refer to. Diffs are converted."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from patchkit.host.dispatch import Host, Location, Where
from patchkit.host.errors import PatchkitError, Problem, explaining_os_errors, refusal
from patchkit.host.progress import Note, Progress, ignore, silent
from patchkit.patch.discovery import diff_name, free_name, is_diff, is_url, patch_sources
from patchkit.patch.load import Source, patch_of
from patchkit.patch.model import Patch

if TYPE_CHECKING:
    from patchkit.authoring.diffs.importing import Converted, DiffConverter
    from patchkit.authoring.diffs.reading import DiffFile

PatchReference = Patch | str | os.PathLike[str]


class LoadError(PatchkitError):
    """Some patches could not be loaded. `loaded` has the others."""

    loaded: Sequence[Patch] = ()


@explaining_os_errors()
def load_patches(
    *references: PatchReference,
    base: Location = None,
    python: Location = None,
    host: Host | None = None,
    needs_base: bool = False,
    base_is_target: bool = False,
    recount: bool = False,
    exclude: Sequence[str] = (),
    names: Mapping[Path, str] | None = None,
    progress: Progress = silent,
    note: Note = ignore,
    found: Callable[[str, Source], None] = lambda name, source: None,
) -> list[Patch]:
    """Load patches by catalogue name, path, folder or URL, in order and each once.

    A diff is read against the tree that `base` or `python` selects, as `--target` and `--python`
    do. With neither, that is the active environment's, unless `needs_base` is set. With
    `base_is_target`, hunks that this tree already has are dropped. `recount` and `exclude` are as
    for `apply`. A diff is named after its file, unless it is in `names`. `found` is called with
    each patch's name and source. The error lists every patch that failed.
    """
    sources = sources_of(references, note)
    diffs = [source for source in sources if isinstance(source, Path) and is_diff(source)]
    if diffs and needs_base and base is None:
        raise refusal(
            f"{diffs[0]} is a diff, and its base was not named",
            "give --base the release that it was made against, such as sglang==0.5.9",
        )
    if exclude and sources and not diffs:
        raise refusal(
            "--exclude leaves paths out of a diff, and none of these patches is a diff",
            "leave out --exclude, or remove those edits from the patch",
        )
    loader = PatchLoader(names or {}, note, found)
    if diffs:
        from patchkit.authoring.diffs.importing import DiffConverter  # late: few runs have a diff

        converter = DiffConverter(Where(base, python, host), progress, "--base", base_is_target)
        loader.open_diffs(diffs, converter, recount, exclude)
    return loader.load(sources)


@dataclass
class PatchLoader:
    """Loads the patches of one command. It goes on after a failure, to report all of them."""

    names: Mapping[Path, str]
    note: Note
    found: Callable[[str, Source], None] = lambda name, source: None
    patches: dict[str, Patch] = field(default_factory=dict)
    converted: list["Converted"] = field(default_factory=list)
    _converter: "DiffConverter | None" = None
    _diffs: dict[Path, "DiffFile | None"] = field(default_factory=dict)
    """Those that are not converted yet. None stands for one that could not be parsed."""
    _problems: list[Problem] = field(default_factory=list)
    _for_other_trees: list[Problem] = field(default_factory=list)

    def open_diffs(
        self,
        files: Sequence[Path],
        converter: "DiffConverter",
        recount: bool,
        exclude: Sequence[str],
    ) -> None:
        """Parse the diffs among the sources. Call this before `load`."""
        from patchkit.authoring.diffs.reading import open_diff

        self._converter, self._diffs = converter, dict.fromkeys(files)
        for file in files:
            with self._collecting_problems():
                self._diffs[file] = open_diff(file, recount, exclude)

    def load(self, sources: Sequence[Source]) -> list[Patch]:
        for source in sources:
            with self._collecting_problems():
                if not (isinstance(source, Path) and source in self._diffs):
                    self._add(patch_of(source), source)
                elif diff := self._diffs.pop(source):
                    self._convert(diff, source)
        if self._problems:
            error = LoadError(*dict.fromkeys(self._problems))
            error.loaded = list(self.patches.values())
            raise error
        if self._for_other_trees and not self.patches:
            raise PatchkitError(*self._for_other_trees)
        return list(self.patches.values())

    def _convert(self, diff: "DiffFile", file: Path) -> None:
        from patchkit.authoring.diffs.importing import ForAnotherTree

        assert self._converter is not None
        usual_name = diff_name(file) or file.name
        taken = {*self.patches, *(name for other, name in self.names.items() if other != file)}

        def choose_name(requires: Sequence[str]) -> str:
            return free_name(self.names.get(file, usual_name), file, {*taken, *requires})

        later = [other for other in self._diffs.values() if other]
        try:
            result = self._converter.convert(diff, choose_name, later)
        except ForAnotherTree as error:
            self.note(f"{usual_name} is not for this tree: {error.problems[0].cause}")
            self._for_other_trees += error.problems
            return
        name = result.patch.name
        if name != usual_name:
            self.note(f"{file} is named {name} here, since {usual_name} is another patch")
        for text in result.notes:
            self.note(f"{name}: {text}")
        self.converted.append(result)
        self._add(result.patch, file)

    def _add(self, patch: Patch, source: Source) -> None:
        if patch.name in self.patches:
            raise refusal(f"two different patches are named {patch.name}", "rename one of them")
        self.patches[patch.name] = patch
        self.found(patch.name, source)

    @contextmanager
    def _collecting_problems(self) -> Iterator[None]:
        try:
            yield
        except PatchkitError as error:
            self._problems += error.problems


def sources_of(references: Sequence[PatchReference], note: Note = ignore) -> list[Source]:
    """Return the source of each patch once, however its path was written. URLs are downloaded."""
    sources: list[Source] = []
    named = [Path(os.path.expanduser(path)) for path in references if not isinstance(path, Patch)]
    for reference in references:
        if isinstance(reference, str) and is_url(reference):
            from patchkit.resolve.download import download_diff  # late: HTTP is slow to import

            reference = download_diff(reference)
        for source in (
            [reference] if isinstance(reference, Patch) else patch_sources(reference, note, named)
        ):
            if (resolved := _resolve_links(source)) not in sources:
                sources.append(resolved)
    return sources


def _resolve_links(source: Source) -> Source:
    if not isinstance(source, Path):
        return source
    # A link to a diff keeps its own name, which names the patch and may number it in a series.
    return source.parent.resolve() / source.name if is_diff(source) else source.resolve()
