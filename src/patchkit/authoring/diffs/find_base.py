"""Finding what a diff was made against: which package, and with which other patches applied."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import NamedTuple

from patchkit.authoring.diffs.base_files import Base
from patchkit.authoring.diffs.reading import DiffFile, Reading
from patchkit.host.caching import cached_property
from patchkit.host.dispatch import TargetSpec
from patchkit.host.errors import PatchkitError
from patchkit.host.progress import Progress
from patchkit.host.tree.find import any_tree
from patchkit.host.tree.layout import FRAMEWORKS, REPOSITORY_FOLDERS
from patchkit.host.tree.outside import BUILD_FOLDERS
from patchkit.host.tree.tree import Tree, uncommitted
from patchkit.snapshots.scratch import unpacker
from patchkit.state.transaction import Transaction
from patchkit.state.unapply import unapply
from patchkit.workspace import Workspace

_MAX_PACKAGE_GUESSES = 20


def base_tree(diff: DiffFile, where: TargetSpec, progress: Progress) -> Tree:
    """Return the target's package that the diff's paths refer to."""
    paths_by_name = _paths_by_folder_name(diff)
    names = list(paths_by_name)[:_MAX_PACKAGE_GUESSES]
    while True:
        tree = any_tree(where, unpacker(progress), likely=names)
        if tree.package not in names or _are_package_paths(paths_by_name[tree.package], tree):
            break
        names.remove(tree.package)
    is_installed = tree.distributions or tree.root.name.endswith("-packages")
    if tree.is_single_file and not is_installed:
        # A script such as setup.py counts as the package only where there is no other.
        with suppress(PatchkitError):
            return any_tree(where, unpacker(progress))
    return tree


def _paths_by_folder_name(diff: DiffFile) -> dict[str, list[str]]:
    """Map each name that could be a package to the paths from there on, likeliest first."""
    found = []
    for section in diff.parsed.sections:
        for path in (section.new_path, section.old_path):
            parts = PurePosixPath(path.rpartition("-packages/")[2]).parts
            if section.is_git and not REPOSITORY_FOLDERS.isdisjoint(parts[:1]):
                continue
            for depth, name in enumerate(parts[:-1]):
                if name.isidentifier():
                    rank = 0 if name in FRAMEWORKS else 1
                    found.append((rank, depth, name, "/".join(parts[depth:])))
            # A distribution may be one module, such as six.py.
            is_top_level = len(parts) == 1 or (len(parts) == 2 and not section.is_git)
            if (is_top_level or parts[:-1] == ("src",)) and path.endswith(".py"):
                found.append((2, 0, parts[-1].removesuffix(".py"), parts[-1]))
    paths: dict[str, list[str]] = {}
    for _, _, name, path in sorted(found, key=lambda entry: entry[:2]):
        paths.setdefault(name, []).append(path)
    return paths


def _are_package_paths(paths: Sequence[str], tree: Tree) -> bool:
    """A repository's `docker/` or `src/grpc/` only shares its name with an installed package."""
    if tree.is_single_file:
        return tree.location.name in paths
    paths = [path for path in paths if "/" in path]
    if not paths:
        return False
    has_module = any(path.endswith(".py") for path in paths)
    if tree.package in FRAMEWORKS or (has_module and tree.package not in BUILD_FOLDERS):
        return True
    base = Base(tree, Workspace(tree))
    base.prefetch(paths)
    subfolders = {path.rpartition("/")[0] for path in paths} - {tree.package}
    return any(map(base.has, paths)) or any(map(base.is_folder, subfolders))


class Match(NamedTuple):
    """A diff on the base that it applies to, and the patches in that base that it depends on."""

    reading: Reading
    requires: Sequence[str] = ()


class _Candidate(NamedTuple):
    base: Base
    patches: Mapping[str, Collection[str]]
    """The patches that are applied in it, and the paths that each changes."""

    def match(self, reading: Reading) -> Match:
        paths = {self.base.tree.locate(path) for path in reading.replay.contents}
        requires = [name for name, changed in self.patches.items() if paths.intersection(changed)]
        return Match(reading, requires)


@dataclass
class Bases:
    """The states of one tree that the diffs of a series may have been made against."""

    tree: Tree
    _earlier: list[tuple[str, DiffFile]] = field(default_factory=list)
    """The diffs of the series so far that are not yet part of `_series`."""
    _series: _Candidate | None = None
    _by_patch_count: dict[int, Base] = field(default_factory=dict)

    def add_to_series(self, name: str, diff: DiffFile) -> None:
        """Let later diffs depend on this one."""
        self._earlier.append((name, diff))

    def find(self, diff: DiffFile) -> Match:
        """Return the first base that the whole diff applies to, or else the closest one."""
        tried = []
        for candidate in self._candidates():
            reading = diff.apply_to(candidate.base)
            if reading.applies and reading.sections:  # if none, an earlier diff may add its files
                return candidate.match(reading)
            tried.append(reading)
        rejected = [reading for reading in tried if not reading.applies]
        return Match(min(rejected or tried, key=lambda reading: len(reading.replay.rejects)))

    def find_skipping_applied(self, diff: DiffFile, later: Sequence[DiffFile]) -> Match | None:
        """Return a base that already has all or part of the diff, and where the rest applies."""
        matches = []
        for candidate in self._candidates():
            reading = diff.apply_to(candidate.base, skip_applied=True)
            if reading.applies and reading.sections:
                matches.append(candidate.match(reading))
        if matches:
            # A hunk that undoes another patch only looks applied on a base without that patch.
            return min(matches, key=lambda match: _count_skipped(match.reading))
        # Later commits may have changed the same lines again, so take those out first.
        base = self._unpatched
        for other in reversed(later):
            if not (undo := other.apply_to(base).reverse()).rejects:
                base = base.with_contents(undo.contents)
        reading = diff.apply_to(base)
        if reading.reverse().rejects:
            return None
        replay = replace(reading.replay, rejects={}, contents={}, skipped=list(reading.sections))
        return Match(replace(reading, replay=replay))

    def find_recorded(self, diff: DiffFile, name: str) -> Match | None:
        """If the diff was applied before an upgrade, return the files that it applied to then."""
        record = self._state.ledger.get(name) if self._state else None
        if not (self._state and record):
            return None
        if not record.base_files and self._state.state(record) != "lost":
            return None
        workspace = self._unpatched.workspace.branch()
        for path, content in record.diff_base().items():
            workspace[path] = content
        reading = diff.apply_to(Base(self.tree, workspace))
        changed = {self.tree.locate(path) for path in reading.replay.contents}
        if reading.applies and changed == set(record.diff_base()):
            return Match(reading, record.requires)
        return None

    def with_first_patches(self, count: int) -> Base:
        """Return the tree with only the first `count` of its applied patches."""
        if self._state is None:
            return Base(self.tree, Workspace(self.tree))
        if count not in self._by_patch_count:
            state = Transaction(self.tree)
            unapply(state, [record.name for record in state.ledger.records[count:]], force=True)
            self._by_patch_count[count] = Base(self.tree, state.workspace)
        return self._by_patch_count[count]

    def states(self) -> list[Base]:
        """Return the tree without its patches, with the series so far, and with its patches."""
        return [candidate.base for candidate in self._candidates()]

    @property
    def applied_names(self) -> list[str]:
        return [record.name for record in self._state.ledger.records] if self._state else []

    @cached_property
    def _state(self) -> Transaction | None:
        return Transaction(self.tree) if self.tree.has_patches else None

    @cached_property
    def _unpatched(self) -> Base:
        return self.with_first_patches(0)

    def _candidates(self) -> Iterator[_Candidate]:
        """Yield the tree unpatched, then with the series so far, then with each applied patch."""
        yield _Candidate(self._unpatched, {})
        if self._earlier or self._series:
            yield self._apply_series()
        records = self._state.ledger.records if self._state else ()
        for count in range(1, len(records) + 1):
            patches = {record.name: record.changes for record in records[:count]}
            yield _Candidate(self.with_first_patches(count), patches)

    def _apply_series(self) -> _Candidate:
        base, patches = self._series or _Candidate(self._unpatched, {})
        for name, diff in self._earlier:
            if (reading := diff.apply_to(base, skip_applied=True)).applies:
                base = base.with_contents(reading.replay.contents)
                paths = [self.tree.locate(path) or path for path in reading.replay.contents]
                patches = {**patches, name: paths}
        self._earlier, self._series = [], _Candidate(base, patches)
        return self._series


def was_edited_by_hand(base: Base, paths: Collection[str]) -> bool:
    """Whether git or RECORD shows that none of these files is as it was released."""
    if base.tree.kind == "checkout":
        return {base.tree.locate(path) or path for path in paths} <= uncommitted(base.tree)
    return all(_differs_from_record(base, path) for path in paths)


def _differs_from_record(base: Base, path: str) -> bool:
    if (owner := base.tree.owner(base.tree.locate(path) or path)) is None:
        return False
    content = base.read(path)
    return path in owner.hashes if content is None else not owner.shipped(path, content)


def _count_skipped(reading: Reading) -> int:
    return sum(len(section.hunks) or 1 for section in reading.replay.skipped)
