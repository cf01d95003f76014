"""Where this user's own patch files are, so that a lost patch can be applied again.

Loading a patch runs it, so its path cannot come from a tree's state, which others may write. It
is kept in the user's own folder, under a key that the patch's record gives.
"""

import ast
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from patchkit.host import files
from patchkit.host.files import locked
from patchkit.host.folders import user_state
from patchkit.host.store.ledger import Record, Source
from patchkit.host.store.state_dir import digest
from patchkit.linediff import hunks
from patchkit.patch.model import Patch


class PatchLocation(NamedTuple):
    """The file that a patch was applied from, and the options that it needs."""

    file: str
    base: str | None
    """The value of `--base`."""
    hashes: dict[str, str | None]
    """The hashes of all the patch's files, by path."""
    exclude: Sequence[str] = ()
    """The globs given with `--exclude`."""

    def differences(self) -> list[str]:
        """The files that are gone, or not as they were when the patch was applied."""
        paths = dict.fromkeys([*self.hashes, *map(str, _code_of(Path(self.file)))])
        return [
            path for path in paths if _hash(path) is None or _hash(path) != self.hashes.get(path)
        ]


def remember(
    record: Record, patch: Patch, file: Path, base: str | None = None, exclude: Sequence[str] = ()
) -> list[str]:
    """Save the patch's location. Returns a note for the user if that fails."""
    file = file.absolute()
    try:
        hashes = {path: _hash(path) for path in map(str, files_of(patch, file))}
        location = PatchLocation(str(file), base, hashes, exclude)
        content = json.dumps(location._asdict(), indent=2).encode()
        entry = _folder(record) / str(digest(os.fsencode(file)))
        entry.parent.mkdir(parents=True, exist_ok=True)
        with locked(entry.parent):
            files.write(entry, content, files.Access(0o600, os.geteuid(), os.getegid()))
    except OSError as error:
        reason = f"cannot write {error.filename} ({error.strerror})"
        return [f"{reason}, so `apply --lost` will need the path of {record.name}"]
    return []


def recall(record: Record) -> list[PatchLocation]:
    """Each file from which this user has applied this patch, on any tree, latest first."""
    found = []
    for entry in _folder(record).glob("[!.]*"):
        with suppress(OSError, ValueError, TypeError), entry.open("rb") as stream:
            status = os.fstat(stream.fileno())
            if status.st_uid == os.geteuid():  # under sudo, the folder may be someone else's
                location = PatchLocation(**json.load(stream))
                found.append((status.st_mtime, location._replace(hashes=dict(location.hashes))))
    return [location for _, location in sorted(found, key=lambda pair: -pair[0])]


def source_of(file: Path) -> Source:
    return _source(str(file), digest(files.read(file)))


def is_unchanged(file: Path, record: Record) -> bool:
    """Whether the patch was applied from a file with this exact content."""
    return source_of(file).content in {source.content for source in known_sources(record)}


def _folder(record: Record) -> Path:
    """Keyed by the patch's changed lines, which survive a moved tree and other reverts."""
    lines: list[bytes] = []
    for change in record.changes.values():
        old, new = (change.before or b"").splitlines(), (change.after or b"").splitlines()
        changes = hunks(old, new)  # counting every line of a large file is slow
        before = Counter(old[index] for hunk in changes for index in hunk.old)
        after = Counter(new[index] for hunk in changes for index in hunk.new)
        lines += [b"-" + line for line in before - after]
        lines += [b"+" + line for line in after - before]
    key = b"\n".join([ascii(record.name).encode(), *sorted(lines)])
    return user_state() / "patches" / str(digest(key))


def _hash(path: str) -> str | None:
    return digest(files.read(Path(path))) if os.path.isfile(path) else None


def _source(path: str, content: str | None) -> Source:
    """Only the folders are resolved, since a link to a diff names the patch after itself."""
    folder, name = os.path.split(os.path.abspath(path))
    return Source(
        str(digest(os.fsencode(os.path.join(os.path.realpath(folder), name)))), str(content)
    )


def known_sources(record: Record) -> set[Source]:
    """The file that the patch was applied from, and any copies that this user has applied."""
    recalled = {_source(entry.file, entry.hashes.get(entry.file)) for entry in recall(record)}
    return recalled | {record.source} if record.source else recalled


def files_of(patch: Patch, file: Path) -> list[Path]:
    """Return all the files that the patch loaded from `file` is made of."""
    return sorted(_code_of(file) | _data_of(patch))


def _code_of(file: Path) -> set[Path]:
    """A patch's file and the modules that it imports relatively, found without running it."""
    found, waiting = set(), [file]
    while waiting:
        if (current := waiting.pop()) not in found and current.is_file():
            found.add(current)
            if current.suffix.lower() == ".py":
                waiting += _imported(current)
    return found


def _data_of(patch: Patch) -> set[Path]:
    """The files that a patch's edits and checks refer to."""
    parts = (part for variant in patch.variants for part in (*variant.edits, *variant.checks))
    values = (value for part in parts for value in vars(part).values())
    return {value.absolute() for value in values if isinstance(value, Path)}


def _imported(file: Path) -> Iterator[Path]:
    with suppress(SyntaxError, ValueError, RecursionError):  # loading it reports these
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and 0 < node.level <= len(file.parents):
                stems = [file.parents[node.level - 1]]
                for name in node.module.split(".") if node.module else ():
                    stems.append(stems[-1] / name)
                for stem in [*stems[1:], *(stems[-1] / alias.name for alias in node.names)]:
                    yield from (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))
