"""Installed distributions and their RECORD files."""

import base64
import csv
import hashlib
import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from patchkit.host import files
from patchkit.host.caching import cached_property


@dataclass(frozen=True)
class Distribution:
    folder: Path
    """The `.dist-info` or `.egg-info` folder."""

    FACTS: ClassVar = ("record",)

    @property
    def name(self) -> str:
        return self.folder.stem.partition("-")[0]

    @property
    def version(self) -> str:
        return self.folder.stem.partition("-")[2]

    @cached_property
    def record(self) -> bytes:
        return files.read(self.folder / "RECORD") or b""

    @cached_property
    def hashes(self) -> dict[str, str]:
        """RECORD's rows. The hash is empty where it has none, as for a file that a patch added."""
        rows = csv.reader(io.StringIO(self.record.decode(errors="surrogateescape"), newline=""))
        return {row[0]: row[1] for row in rows if len(row) > 1}

    @property
    def top_level(self) -> list[str]:
        return (files.read(self.folder / "top_level.txt") or b"").decode(errors="replace").split()

    @cached_property
    def _unquoted(self) -> bytes:
        return b"\n" + self.record.replace(b'"', b"")

    def lists(self, start: str) -> bool:
        """Whether a path in RECORD begins like this."""
        return b"\n" + start.replace('"', "").encode(errors="surrogateescape") in self._unquoted

    def has_file(self, path: str) -> bool:
        """Whether the installer put a file at this path."""
        return bool(self.hash_of(path))

    def hash_of(self, path: str) -> str:
        """Like `hashes.get(path, "")`, without the time that parsing every row takes."""
        row = re.escape(path.replace('"', "").encode(errors="surrogateescape"))
        found = re.search(rb"\n%b,(\w+=[^,\r\n]+)" % row, self._unquoted)
        return found[1].decode(errors="replace") if found else ""

    def shipped(self, path: str, content: bytes) -> bool:
        return has_hash(content, self.hash_of(path))


def record_hash(content: bytes, algorithm: str = "sha256") -> str:
    digest = hashlib.new(algorithm, content, usedforsecurity=False).digest()
    return format_record_hash(digest, algorithm)


def format_record_hash(digest: bytes, algorithm: str = "sha256") -> str:
    """Format a digest as RECORD lists it."""
    return f"{algorithm}={base64.urlsafe_b64encode(digest).decode().rstrip('=')}"


def has_hash(content: bytes, listed: str | None) -> bool:
    """Whether the content has a hash from RECORD, which may use any of Python's algorithms."""
    algorithm, _, digest = (listed or "").partition("=")
    if algorithm not in hashlib.algorithms_guaranteed or algorithm.startswith("shake"):
        return False
    return record_hash(content, algorithm) == f"{algorithm}={digest.rstrip('=')}"


def distributions_of(package: Path) -> list[Distribution]:
    """The distribution that installed a package, or all that share a namespace package."""

    def likeliest_first(distribution: Distribution) -> tuple[bool, bool, Path]:
        name, wanted = canonicalize_name(distribution.name), canonicalize_name(package.name)
        return name != wanted, wanted not in name, distribution.folder

    beside = sorted(map(Distribution, package.parent.glob("*.dist-info")), key=likeliest_first)
    if not package.is_dir() and (
        owners := [one for one in beside if one.lists(f"{package.name}.py,")]
    ):
        return owners[:1]
    if (package / "__init__.py").exists():
        # A plug-in may put files into the package too. The likely names come first, for speed.
        for candidate in beside:
            if candidate.lists(f"{package.name}/__init__.py,"):
                return [candidate]
    return [candidate for candidate in beside if candidate.lists(f"{package.name}/")]


def unlisted_version(package: Path) -> str | None:
    """The version of an install that has no RECORD, as with some conda and system packages."""
    versions = {
        info.version.partition("-")[0]
        for info in map(Distribution, package.parent.glob("*-*.*-info"))
        if not (info.folder / "RECORD").exists()
        and (
            canonicalize_name(info.name) == canonicalize_name(package.name)
            or package.name in info.top_level
        )
    }
    return versions.pop() if len(versions) == 1 else None


def canonicalize_name(name: str) -> str:
    """A distribution's name, normalized as in `packaging`, which a host may not have."""
    return re.sub(r"[-_.]+", "-", name).lower()
