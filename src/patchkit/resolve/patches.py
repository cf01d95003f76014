"""Loading the patches that names, paths, folders and URLs refer to. Diffs are converted."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from patchkit.host.dispatch import Host, Location, TargetSpec
from patchkit.host.errors import PatchkitError, Problem, explaining_os_errors, refusal
from patchkit.host.progress import Note, Progress, ignore, silent
from patchkit.patch.discovery import diff_name, free_name, is_diff
from patchkit.patch.load import Source, patch_of
from patchkit.patch.model import Patch
from patchkit.resolve.references import (
    DiffOptions,
    PatchReference,
    expand_manifests,
    options_of,
    sources_of,
)

if TYPE_CHECKING:
    from patchkit.authoring.diffs.importing import Converted, DiffConverter
    from patchkit.authoring.diffs.reading import DiffFile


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
    """Load patches by catalogue name, path, folder, URL or manifest, in order and each once.

    A diff is read against the tree that `base` or `python` selects, as `--target` and `--python`
    do. With neither, that is the active environment's, unless `needs_base` is set. With
    `base_is_target`, hunks that this tree already has are dropped. `recount` and `exclude` are as
    for `apply`. A diff is named after its file, unless it is in `names`. `found` is called with
    each patch's name and source. The error lists every patch that failed.
    """
    expanded = expand_manifests(references, progress)
    sources, own_options = sources_of(expanded, note), options_of(expanded)
    diffs = [source for source in sources if isinstance(source, Path) and is_diff(source)]
    without_base = [file for file in diffs if not own_options.get(file, DiffOptions()).base]
    if without_base and needs_base and base is None:
        raise refusal(
            f"{without_base[0]} is a diff, and its base was not named",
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

        # Diffs with the same base share a converter, so that each may depend on earlier ones.
        converters: dict[Location, DiffConverter] = {
            None: DiffConverter(TargetSpec(base, python, host), progress, "--base", base_is_target)
        }
        for file in diffs:
            options = own_options.get(file, DiffOptions())
            options = options.added_to(DiffOptions(None, recount, tuple(exclude)))
            if options.base not in converters:
                converters[options.base] = DiffConverter(TargetSpec(options.base), progress, "base")
            loader.open_diff(file, converters[options.base], options)
    return loader.load(sources)


@dataclass
class PatchLoader:
    """Loads the patches of one command. It goes on after a failure, to report all of them."""

    names: Mapping[Path, str]
    note: Note
    found: Callable[[str, Source], None] = lambda name, source: None
    patches: dict[str, Patch] = field(default_factory=dict)
    converted: list["Converted"] = field(default_factory=list)
    _converters: dict[Path, "DiffConverter"] = field(default_factory=dict)
    _diffs: dict[Path, "DiffFile | None"] = field(default_factory=dict)
    """Those that are not converted yet. None stands for one that could not be parsed."""
    _problems: list[Problem] = field(default_factory=list)
    _for_other_trees: list[Problem] = field(default_factory=list)

    def open_diff(self, file: Path, converter: "DiffConverter", options: DiffOptions) -> None:
        """Parse a diff. Call this for each one among the sources, before `load`."""
        from patchkit.authoring.diffs.reading import open_diff

        self._converters[file], self._diffs[file] = converter, None
        with self._collecting_problems():
            self._diffs[file] = open_diff(file, options.recount, options.exclude)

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

        usual_name = diff_name(file) or file.name
        taken = {*self.patches, *(name for other, name in self.names.items() if other != file)}

        def choose_name(requires: Sequence[str]) -> str:
            return free_name(self.names.get(file, usual_name), file, {*taken, *requires})

        later = [other for other in self._diffs.values() if other]
        try:
            result = self._converters[file].convert(diff, choose_name, later)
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
