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
from patchkit.patch.model import Patch


class Whereabouts(NamedTuple):
    file: str
    base: str | None
    """What `--base` said."""
    hashes: dict[str, str | None]
    """Of all the files that the patch was made of."""
    exclude: Sequence[str] = ()
    """The globs given with `--exclude`."""

    def differences(self) -> list[str]:
        """The files that are gone, or not as they were when the patch was applied."""
        paths = dict.fromkeys([*self.hashes, *map(str, _code_of(Path(self.file)))])
        return [it for it in paths if _hash(it) is None or _hash(it) != self.hashes.get(it)]


def remember(
    record: Record, patch: Patch, file: Path, base: str | None = None, exclude: Sequence[str] = ()
) -> list[str]:
    """Gives a note if it cannot."""
    file = file.absolute()
    try:
        hashes = {it: _hash(it) for it in map(str, files_of(patch, file))}
        content = json.dumps(
            Whereabouts(str(file), base, hashes, exclude)._asdict(), indent=2
        ).encode()
        entry = _folder(record) / str(digest(os.fsencode(file)))
        entry.parent.mkdir(parents=True, exist_ok=True)
        with locked(entry.parent):
            files.write(entry, content, files.Access(0o600, os.geteuid(), os.getegid()))
    except OSError as error:
        reason = f"cannot write {error.filename} ({error.strerror})"
        return [f"{reason}, so `apply --lost` will need the path of {record.name}"]
    return []


def recall(record: Record) -> list[Whereabouts]:
    """Each file from which this user has applied that very patch, on any tree. Latest first."""
    found = []
    for entry in _folder(record).glob("[!.]*"):
        with suppress(OSError, ValueError, TypeError), entry.open("rb") as stream:
            status = os.fstat(stream.fileno())
            if status.st_uid == os.geteuid():  # under sudo, the folder may be someone else's
                it = Whereabouts(**json.load(stream))
                found.append((status.st_mtime, it._replace(hashes=dict(it.hashes))))
    return [it for _, it in sorted(found, key=lambda it: -it[0])]


def source_of(file: Path) -> Source:
    return _source(str(file), digest(files.read(file)))


def is_unchanged(file: Path, record: Record) -> bool:
    """Whether the patch was applied from a file with just this content."""
    return source_of(file).content in {source.content for source in _sources(record)}


def _folder(record: Record) -> Path:
    """Named after the patch's own lines, which stay as the tree moves and other patches go."""
    lines: list[bytes] = []
    for change in record.changes.values():
        before, after = (Counter((it or b"").splitlines()) for it in (change.before, change.after))
        lines += [*(b"-" + it for it in before - after), *(b"+" + it for it in after - before)]
    key = b"\n".join([ascii(record.name).encode(), *sorted(lines)])
    return user_state() / "patches" / str(digest(key))


def _hash(path: str) -> str | None:
    return digest(files.read(Path(path))) if os.path.isfile(path) else None


def _source(path: str, content: str | None) -> Source:
    """A link to a diff is a patch of its own name, so only the folders are resolved."""
    folder, name = os.path.split(os.path.abspath(path))
    return Source(
        str(digest(os.fsencode(os.path.join(os.path.realpath(folder), name)))), str(content)
    )


def _sources(record: Record) -> set[Source]:
    """The tree knows the file that was applied, and this user's own list any copies of it."""
    recalled = {_source(entry.file, entry.hashes.get(entry.file)) for entry in recall(record)}
    return recalled | {record.source} if record.source else recalled


def files_of(patch: Patch, file: Path) -> list[Path]:
    """Return all the files that the patch loaded from `file` is made of."""
    return sorted(_code_of(file) | _data_of(patch))


def _code_of(file: Path) -> set[Path]:
    """A patch's file, and the neighbours that loading it would run. Nothing runs here."""
    found, waiting = set(), [file]
    while waiting:
        if (one := waiting.pop()) not in found and one.is_file():
            found.add(one)
            waiting += _imported(one) if one.suffix.lower() == ".py" else ()
    return found


def _data_of(patch: Patch) -> set[Path]:
    """The files that its edits and checks name."""
    parts = (it for variant in patch.variants for it in (*variant.edits, *variant.checks))
    return {it.absolute() for part in parts for it in vars(part).values() if isinstance(it, Path)}


def _imported(file: Path) -> Iterator[Path]:
    with suppress(SyntaxError, ValueError, RecursionError):  # loading it will say so
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and 0 < node.level <= len(file.parents):
                stems = [file.parents[node.level - 1]]
                for name in node.module.split(".") if node.module else ():
                    stems.append(stems[-1] / name)
                for stem in [*stems[1:], *(stems[-1] / it.name for it in node.names)]:
                    yield from (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))
