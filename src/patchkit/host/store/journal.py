"""`journal.json`: what a commit is about to do, in enough detail to undo it."""

import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from patchkit.host import files
from patchkit.host.files import Access
from patchkit.host.store import documents
from patchkit.host.store.documents import hash_or_none, tree_path
from patchkit.host.store.state_dir import LEDGER_PATH, Store

FORMAT = 1
_MOST_MARKS = 32


def line_marks(content: bytes | None) -> set[int]:
    return set(map(zlib.crc32, filter(None, map(bytes.strip, (content or b"").splitlines()))))


class Entry(NamedTuple):
    path: str
    old: str | None
    new: str | None
    access: Access
    """The old file's."""
    marks: set[int]
    """Of lines that only the patched file has. They tell it, once edited, from an upgraded one."""

    def is_in(self, content: bytes | None) -> bool:
        return 2 * len(self.marks & line_marks(content)) > len(self.marks)


class Journal(NamedTuple):
    run: str
    """Names the run's folders under `saved/`."""
    entries: Sequence[Entry]
    made: Sequence[str]
    emptied: Mapping[str, Access]
    pycache_prefix: str | None

    def encoded(self) -> bytes:
        entries = [{**it._asdict(), "marks": sorted(it.marks)[:_MOST_MARKS]} for it in self.entries]
        return documents.sealed(
            {
                "format": FORMAT,
                "run": self.run,
                "files": entries,
                "folders": self.made,
                "emptied": self.emptied,
                "pycache_prefix": self.pycache_prefix,
            }
        )

    @classmethod
    def decoded(cls, data: bytes, place: str) -> "Journal":
        what = "the journal of an interrupted run"
        with documents.reading(data, what, FORMAT, place) as document:
            if not re.fullmatch(r"\w[\w.-]*", run := document.get("run", "interrupted")):
                raise ValueError(f"{run!r} is not a run's name")
            prefix = document["pycache_prefix"]
            return cls(
                run,
                [_entry(it) for it in document["files"]],
                [tree_path(it) for it in document.get("folders", ())],
                {tree_path(path): _access(it) for path, it in document.get("emptied", {}).items()},
                documents.name(prefix) if prefix else None,
            )

    def put_in_place(self, file: Path, is_staged: bool) -> None:
        # Before, so that bytecode which cannot be removed stops the change; after, in case a worker
        # started in between.
        _drop_bytecode(file, self.pycache_prefix)
        if is_staged:
            os.replace(files.staged(file), file)
        else:
            file.unlink()
        _drop_bytecode(file, self.pycache_prefix)

    def sync(self, store: Store) -> None:
        paths = (*(it.path for it in self.entries), *self.made, *self.emptied)
        for folder in sorted({store.at(path).parent for path in paths}):
            if folder.is_dir():
                files.sync_folder(folder)


def _drop_bytecode(source: Path, prefix: str | None) -> None:
    """Python may trust a cached file whatever happened to its source, so remove them all."""
    if source.suffix != ".py":
        return
    folders = [source.parent / "__pycache__"]
    if prefix:
        folders += _mirrors(os.path.realpath(source.parent), prefix)
    for folder in folders:
        for name in files.names(folder):
            if name.startswith(f"{source.stem}.") and name.endswith(".pyc"):
                (folder / name).unlink(missing_ok=True)


def _mirrors(folder: str, prefix: str) -> Iterator[Path]:
    """Where PYTHONPYCACHEPREFIX has a folder's bytecode: under each path it was imported by."""
    for mirror, children, _ in os.walk(prefix):
        original = os.path.realpath(os.path.join(os.sep, os.path.relpath(mirror, prefix)))
        if original == folder:
            yield Path(mirror)
        if os.path.exists(f"{original}/__init__.py") and not folder.startswith(f"{original}/"):
            children.clear()  # another package, and those are nearly all of the folders


def _entry(entry: dict[str, Any]) -> Entry:
    return Entry(
        LEDGER_PATH if entry["path"] == LEDGER_PATH else tree_path(entry["path"]),
        hash_or_none(entry["old"]),
        hash_or_none(entry["new"]),
        _access(entry["access"]),
        set(map(int, entry.get("marks", ()))),
    )


def _access(numbers: Sequence[int]) -> Access:
    if not all(isinstance(it, int) and 0 <= it < 2**32 - 1 for it in numbers):
        raise ValueError(f"{numbers} is not a mode, an owner and a group")
    mode, owner, group = numbers
    return Access(mode & 0o7777, owner, group)
