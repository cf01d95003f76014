"""A tree's files in memory, both as they are on disk and with the planned changes."""

import ast
import gc
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal, NamedTuple, Protocol

from patchkit.host.tree.mentions import Use
from patchkit.syntax.outline import Outline
from patchkit.syntax.source import (
    Source,
    decode,
    parse_newer,
    refusing_exceeded_limits,
    split_lines,
)
from patchkit.syntax.versions import Versions

ChangeKind = Literal["added", "changed", "removed"]

_MAX_CACHED_BYTES = 3 * 2**20  # of source; the syntax trees take about 30 times as much
_MAX_UNCOLLECTED = 100_000  # objects, or about 12 MiB
_OUTLINES_PER_TREE = 3  # that fit in the same memory, while few functions are parsed


@dataclass
class ParseCache:
    """A cache of parsed files, since parsing is most of a run's time.

    It keeps a file's first and latest versions while memory allows, or with `keep_all` every one.
    """

    keep_all: bool = False
    max_bytes: int = _MAX_CACHED_BYTES
    _versions: dict[str, Versions] = field(default_factory=dict)
    _outlines: dict[bytes, Outline] = field(default_factory=dict)

    def of(self, path: str, content: bytes) -> Source:
        return self.versions(path, content).parse(content)

    def versions(self, path: str, content: bytes) -> Versions:
        """Return a file's versions, with room for this one."""
        if not self.keep_all and content not in self._versions.get(path, ()):
            self._make_room(len(content))
        return self._versions.setdefault(path, Versions(self.keep_all))

    def outline(self, path: str, content: bytes) -> Outline | None:
        """Return None if the file must be parsed whole. An outline may displace whole trees."""
        if outline := self._outlines.get(content):
            return outline
        if content in self._versions.get(path, ()):
            source = self.of(path, content)
            return Outline(content, source.lines, source.tree)
        if outline := Outline.parse(content):
            outlined = sum(map(len, self._outlines)) + len(content)
            if outlined > self.max_bytes * _OUTLINES_PER_TREE:
                self._outlines.clear()
            elif self._size() + outlined > self.max_bytes and not self.keep_all:
                self._versions.clear()
            self._outlines[content] = outline
        return outline

    def drop_trees(self, keep: str) -> None:
        self._versions = {path: kept for path, kept in self._versions.items() if path == keep}

    def clear(self) -> None:
        self._versions.clear()
        self._outlines.clear()

    def _size(self) -> int:
        return sum(versions.size for versions in self._versions.values())

    def _make_room(self, size: int) -> None:
        if (kept := self._size()) and kept + size > self.max_bytes:
            self.clear()
            gc.collect()  # pyflakes links each node to its parent, and commands pause the collector


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pause garbage collection, which would spend a sixth of a run scanning syntax trees."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def collect_if_grown() -> None:
    """Free the syntax trees that errors and pyflakes hold in cycles, while collection is paused."""
    if gc.get_count()[0] > _MAX_UNCOLLECTED:
        gc.collect(0)


class Files(Protocol):
    """What planning needs of a tree. Paths are relative to its root."""

    @property
    def package(self) -> str: ...
    @property
    def kind(self) -> str: ...
    def locate(self, path: str) -> str | None: ...
    def is_module(self, path: str) -> bool: ...
    def is_link(self, path: str) -> bool: ...
    def is_missing_from_copy(self, path: str) -> bool: ...
    def may_be_missing_from_copy(self, path: str) -> bool: ...
    def path_of(self, module: str) -> str: ...
    def module_of(self, path: str) -> str: ...
    def place(self, path: str, line: int | None = None) -> str: ...
    def prefetch(self, modules: Iterable[str] = (), paths: Iterable[str] = ()) -> None: ...
    def read(self, path: str) -> bytes | None: ...
    def mode(self, path: str) -> int | None: ...
    def cache(self, factory: Callable[[], ParseCache]) -> ParseCache: ...
    def is_folder(self, path: str) -> bool: ...
    def modules_mentioning(self, names: set[str]) -> list[str]: ...
    def defined_names(self) -> dict[str, bytes]: ...
    def lines_using(self, names: dict[str, Use]) -> dict[str, list[int]]: ...
    def is_compiled(self, module: str) -> bool: ...


class Origin(NamedTuple):
    """The file that a planned file comes from. Its mode is kept, and its errors are not new."""

    path: str
    content: bytes | None
    mode: int | None = None
    """None to take the mode of the file at `path`."""


class Workspace:
    """Maps each path to its planned content, or to None if the file will not exist.

    The "live" content is what is on disk. Nothing here writes to the tree.
    """

    def __init__(self, tree: Files, live: Mapping[str, bytes | None] | None = None) -> None:
        self.tree = tree
        self._live = dict(live or {})
        self._planned: dict[str, bytes | None] = {}
        self._parsed = tree.cache(ParseCache)
        self._defined_names: dict[str, bytes] = {}
        self.origins: dict[str, Origin] = {}
        """The origin of each file that is moved or restored."""
        self.modes: dict[str, int] = {}
        """The planned modes of files that already exist."""

    def branch(self) -> "Workspace":
        """Return a copy, to try changes without affecting this workspace."""
        other = self.without_changes()
        other.adopt(self)
        return other

    def adopt(self, branch: "Workspace") -> None:
        """Take over the planned changes of a branch."""
        self._planned, self.origins = dict(branch._planned), dict(branch.origins)
        self.modes = dict(branch.modes)

    def as_baseline(self) -> "Workspace":
        """Return a copy that treats the changes planned so far as if they were on disk."""
        other = self.without_changes()
        other._live = self._live | self._planned
        return other

    def for_searching(self) -> "Workspace":
        """Return a copy for wide searches, whose reads are not checked again before the commit."""
        other = self.branch()
        other._live = dict(self._live)
        return other

    def without_changes(self) -> "Workspace":
        """Return a copy without the planned changes."""
        other = Workspace(self.tree)
        other._live, other._parsed = self._live, self._parsed
        other._defined_names = self._defined_names
        return other

    def live(self, path: str) -> bytes | None:
        if path not in self._live:
            self._live[path] = self.tree.read(path)
        return self._live[path]

    def __getitem__(self, path: str) -> bytes | None:
        return self._planned[path] if path in self._planned else self.live(path)

    def __setitem__(self, path: str, content: bytes | None) -> None:
        self._planned[path] = content

    def changed(self) -> list[str]:
        paths = {path for path, content in self._planned.items() if content != self.live(path)}
        with_new_mode = {
            path
            for path, mode in self.modes.items()
            if self[path] is not None and mode != self.tree.mode(path)
        }
        return sorted(paths | with_new_mode)

    def mode(self, path: str) -> int | None:
        """The mode that a file will have. None for a new file with no mode of its own."""
        origin = self.origin(path)
        return self.modes.get(path) or origin.mode or self.tree.mode(origin.path)

    def only_read(self) -> dict[str, bytes | None]:
        """The files that the plan has looked at, and leaves as they are."""
        return {path: content for path, content in self._live.items() if self[path] == content}

    def modules(self) -> list[str]:
        """The changed files that are modules of the package."""
        return [path for path in self.changed() if self.tree.is_module(path)]

    def is_planned(self, path: str) -> bool:
        return path in self._planned

    def origin(self, path: str) -> Origin:
        return self.origins.get(path) or Origin(path, self.live(path))

    def is_folder(self, path: str) -> bool:
        inside, known = f"{path}/", chain(self._planned, self._live)
        return self.tree.is_folder(path) or any(
            self[other] is not None for other in known if other.startswith(inside)
        )

    def change_kind(self, path: str) -> ChangeKind:
        if self.live(path) is None:
            return "added"
        return "removed" if self[path] is None else "changed"

    def drop_trees(self, keep: str) -> None:
        """Free the whole syntax trees, here and in all copies, except those of one file."""
        self._parsed.drop_trees(keep)

    def drop_parses(self) -> None:
        """Free all that was parsed, here and in all copies."""
        self._parsed.clear()

    def parse(self, path: str, content: bytes) -> Source:
        # Unlike a broken file, one that exceeds a limit is refused and never just skipped.
        with refusing_exceeded_limits(self.tree.place(path)):
            return self._parsed.of(path, content)

    def borrow(self, path: str, content: bytes) -> Source:
        """Like `parse`, but the next version may reuse the nodes once the `Source` is dropped."""
        with refusing_exceeded_limits(self.tree.place(path)):
            return self._parsed.versions(path, content).borrow(content)

    def syntax(self, path: str, content: bytes, *, cached: bool = True) -> ast.Module:
        """Parse a module for reading only. Its syntax may be newer than the running Python's."""
        try:
            with refusing_exceeded_limits(self.tree.place(path)):
                return (self._parsed.of(path, content) if cached else Source(content)).tree
        except SyntaxError:
            if (tree := parse_newer(content)) is None:
                raise
            return tree

    def modules_defining(self, name: str) -> list[str]:
        """The paths of the modules on disk that may have a class or function of this name."""
        if not self._defined_names:  # the package is read once, for all copies
            self._defined_names.update(self.tree.defined_names())
        word = f" {name} ".encode()
        return [path for path, names in self._defined_names.items() if word in names]

    def outline(self, path: str, content: bytes) -> Outline:
        """Like `syntax`, but functions are parsed when read, so a broken one may go unnoticed."""
        if outline := self._parsed.outline(path, content):
            return outline
        tree = self.syntax(path, content)
        return Outline(content, split_lines(decode(content)[0]), tree)

    def module_file(self, module: str) -> str | None:
        stem = self.tree.path_of(module)
        paths = (f"{stem}/__init__.py", f"{stem}.py")
        return next((path for path in paths if self[path] is not None), None)
