"""Parsing is most of a run's time, so its results are kept."""

import gc
from dataclasses import dataclass, field

from patchkit.syntax.source import Source

_MOST_KEPT = 2 * 2**20  # of source; its trees take some 30 times as much


@dataclass
class Parses:
    """A file's first and latest versions, while memory allows, or with `keep_all` every one."""

    keep_all: bool = False
    _versions: dict[str, list[Source]] = field(default_factory=dict)

    def of(self, path: str, content: bytes) -> Source:
        if known := next((it for it in self._versions.get(path, ()) if it.data == content), None):
            return known
        if not self.keep_all:
            self._make_room(path, len(content))
        self._versions.setdefault(path, []).append(source := Source(content))
        return source

    def clear(self) -> None:
        self._versions.clear()

    def _make_room(self, path: str, size: int) -> None:
        del self._versions.get(path, [])[1:]
        kept = sum(len(it.data) for versions in self._versions.values() for it in versions)
        if kept and kept + size > _MOST_KEPT:
            self.clear()
            gc.collect()  # pyflakes links each node to its parent, and commands pause the collector
