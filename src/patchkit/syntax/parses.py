"""Parsing is most of a run's time, so its results are kept."""

from dataclasses import dataclass, field

from patchkit.syntax.source import Source


@dataclass
class Parses:
    """A file's first and latest versions, or with `keep_all` those between too."""

    keep_all: bool = False
    _versions: dict[str, list[Source]] = field(default_factory=dict)

    def of(self, path: str, content: bytes) -> Source:
        versions = self._versions.setdefault(path, [])
        for source in versions:
            if source.data == content:
                return source
        if not self.keep_all:
            del versions[1:]
        versions.append(Source(content))
        return versions[-1]
