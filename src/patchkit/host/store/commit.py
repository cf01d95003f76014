"""The all-or-nothing write, to one package or several.

First each package gets a synced journal with every file's old and new hash. Whoever finds such
journals puts the old files back. The commit takes effect when the first of them is renamed to
`journal.done`, which means that only cleanup is left.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from patchkit.host import files
from patchkit.host.dispatch import Reached
from patchkit.host.errors import refusal
from patchkit.host.files import Access
from patchkit.host.store.journal import (
    Entry,
    Journal,
    finish,
    line_checksums,
    remove_folders,
    undo_failed,
)
from patchkit.host.store.state_dir import LEDGER_PATH, Store, Write, digest, folders_above


class Part(NamedTuple):
    """One package's part of a commit. `store_io.CommitRequest` describes the fields."""

    store: Store
    package_folder: Path
    writes: Sequence[Write]
    backups: Sequence[tuple[str, bytes]]
    emptied: Collection[str]
    to_save: Mapping[str, bytes]
    pycache_prefix: str | None


def require_writable(store: Store, paths: Collection[str]) -> None:
    folders = (*(store.file(path).parent for path in paths), store.folder)
    for folder in map(files.nearest_existing, folders):
        # root can write anywhere, but a folder with no write bit at all is meant to be read-only.
        if os.access(folder, os.W_OK) and folder.stat().st_mode & 0o222:
            continue
        if os.statvfs(folder).f_flag & os.ST_RDONLY:
            raise refusal(
                "the tree is read-only: its file system is mounted read-only",
                "remount it read-write, or patch the image when it is built",
                place=str(folder),
            )
        raise refusal(
            "the tree is read-only: no permission to write here",
            "run as the tree's owner or with sudo, or make the folder writable",
            place=str(folder),
        )


def commit(parts: Sequence[Part], reached: Reached | None = None) -> list[Path | None]:
    """Make every write or none. The caller holds the locks.

    Returns, for each part, the folder with the copies of its `to_save` files.
    """
    if not parts:
        return []
    run = datetime.now().strftime("%Y%m%d-%H%M%S.%f")
    stores = [part.store for part in parts]
    parts = [part._replace(writes=_checked_writes(part)) for part in parts]
    journals = [(part, _journal(part, run, parts)) for part in parts]
    try:
        for part, journal in journals:
            _prepare(part, journal)
        if reached:
            reached("staged")
        for part, journal in journals:
            _replace_files(part, journal)
        if reached:
            reached("written")
        os.replace(stores[0].journal, stores[0].finished)
    except BaseException as error:
        undo_failed(stores, run, error)
        raise
    finish(stores)
    return [part.store.saved / run if part.to_save else None for part in parts]


def _checked_writes(part: Part) -> list[Write]:
    """Check that no file has changed since it was read. Returns the real writes, in order."""

    def turn(write: Write) -> tuple[bool, bool, bool]:
        # Add modules before the code that imports them, and remove them after it.
        return write.path == LEDGER_PATH, write.new is None, write.old is not None

    writes = sorted(part.writes, key=turn)
    for write in reversed(writes):
        _require_unchanged(part.store, write)
    return [write for write in writes if write.old != write.new or write.mode]


def _require_unchanged(store: Store, write: Write) -> None:
    if files.read(store.at(write.path)) != write.old:
        raise refusal(
            "a file changed while patchkit was working",
            "run the command again",
            place=str(store.at(write.path)),
        )


def _journal(part: Part, run: str, parts: Sequence[Part]) -> Journal:
    store, pristine = part.store, dict(reversed(part.backups))
    entries = []
    for path, old, new, _ in part.writes:
        marks = _lines_only_in(new, {old, pristine.get(path, new)})
        entries.append(Entry(path, digest(old), digest(new), Access.of(store.at(path)), marks))
    needed = folders_above(write.path for write in part.writes if write.new is not None)
    emptied = [path for path in sorted(part.emptied) if store.file(path).is_dir()]
    others = [other.package_folder for other in parts if other is not part]
    return Journal(
        run,
        entries,
        sorted(folder for folder in needed if not (store.root / folder).exists()),
        {path: Access.of(store.file(path)) for path in emptied},
        part.pycache_prefix,
        tuple(os.path.relpath(folder, store.root) for folder in others),
    )


def _lines_only_in(content: bytes | None, others: set[bytes | None]) -> set[int]:
    if content in others:
        return set()
    return line_checksums(content).difference(*map(line_checksums, others))


def _prepare(part: Part, journal: Journal) -> None:
    """Do everything that needs disk space, before the first file of a tree changes."""
    store = part.store
    store.create()
    files.write(store.journal, journal.encoded(), Access.of(store.journal))
    files.sync_folder(store.folder)
    # A backup gets its file's permissions, so that nobody else can read it.
    old_access = {entry.path: entry.access for entry in journal.entries}
    for write in reversed(part.writes):
        if write.old is not None:
            store.back_up(write.old, old_access[write.path])
    new_access = {
        write.path: _new_access(store, write, old_access[write.path]) for write in part.writes
    }
    for path, content in part.backups:
        store.back_up(content, new_access.get(path) or Access.of(store.file(path)))
    files.sync_folder(store.backups)
    for path, content in part.to_save.items():
        store.save(journal.run, path, content)
    for folder in journal.new_folders:
        files.make_folder(store.file(folder))
    for write in part.writes:
        if write.new is not None:
            files.stage(store.at(write.path), write.new, new_access[write.path])


def _replace_files(part: Part, journal: Journal) -> None:
    for write in part.writes:
        _require_unchanged(part.store, write)  # the disk, or another host, may have been slow
        journal.put_in_place(part.store.at(write.path), write.new is not None)
    remove_folders(part.store, part.emptied)
    journal.sync(part.store)


def _new_access(store: Store, write: Write, old: Access) -> Access:
    if write.mode is None:
        return old
    return old._replace(mode=write.mode)
