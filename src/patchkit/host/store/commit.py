"""The all-or-nothing write.

A synced journal names every file's old and new hash before anything else is written. While it
exists the commit has not happened, and whoever finds it puts the old files back. Renaming it ends
the commit; under its new name it says that there is still tidying to do.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from patchkit.host import files
from patchkit.host.dispatch import Reached
from patchkit.host.errors import refusal
from patchkit.host.files import Access
from patchkit.host.store.journal import (
    Entry,
    Journal,
    line_marks,
    remove_folders,
    tidy,
    undo_failed,
)
from patchkit.host.store.state_dir import LEDGER_PATH, Store, Write, digest


def require_writable(store: Store, paths: Collection[str]) -> None:
    folders = (*(store.file(path).parent for path in paths), store.folder)
    for folder in map(files.nearest_existing, folders):
        # root can write anywhere, but a folder with no write bit at all is meant to be read-only.
        if not os.access(folder, os.W_OK) or not folder.stat().st_mode & 0o222:
            mounted = os.statvfs(folder).f_flag & os.ST_RDONLY
            raise refusal(
                "the tree is read-only: "
                + ("its file system is mounted so" if mounted else "no permission to write here"),
                "remount it read-write, or patch the image when it is built"
                if mounted
                else "run as the tree's owner or with sudo, or make the folder writable",
                place=str(folder),
            )


def commit(
    store: Store,
    writes: Sequence[Write],
    backups: Sequence[tuple[str, bytes]],
    pycache_prefix: str | None,
    emptied: Collection[str],
    keep: Mapping[str, bytes],
    reached: Reached | None = None,
) -> Path | None:
    """Make every write or none, and remove the `emptied` folders. The caller holds the lock.

    `backups` are the contents, by path and the oldest first, that the new ledger names. Copies of
    the files in `keep` are saved in the folder that is returned.
    """
    # Modules come before the hooks that import them, and leave after them. The ledger is last.
    writes = sorted(
        writes, key=lambda it: (it.path == LEDGER_PATH, (it.old is not None) + (it.new is None))
    )
    for write in reversed(writes):
        _require_unchanged(store, write)
    writes = [it for it in writes if it.old != it.new]
    journal = _journal(store, writes, backups, pycache_prefix, emptied)
    try:
        _prepare(store, journal, writes, backups, keep)
        if reached:
            reached("staged")
        for write in writes:
            _require_unchanged(store, write)  # the disk, or another host, may have been slow
            journal.put_in_place(store.at(write.path), write.new is not None)
        remove_folders(store, emptied)
        journal.sync(store)
        if reached:
            reached("written")
        os.replace(store.journal, store.finished)
    except BaseException as error:
        undo_failed(store, error)
        raise
    tidy(store)
    return store.saved / journal.run if keep else None


def _require_unchanged(store: Store, write: Write) -> None:
    if files.read(store.at(write.path)) != write.old:
        raise refusal(
            "a file changed while patchkit was working",
            "run the command again",
            place=str(store.at(write.path)),
        )


def _marks_only_in(content: bytes | None, others: set[bytes | None]) -> set[int]:
    return set() if content in others else line_marks(content).difference(*map(line_marks, others))


def _journal(
    store: Store,
    writes: Sequence[Write],
    backups: Sequence[tuple[str, bytes]],
    pycache_prefix: str | None,
    emptied: Collection[str],
) -> Journal:
    pristine = dict(reversed(backups))
    entries = [
        Entry(
            path,
            digest(old),
            digest(new),
            Access.of(store.at(path)),
            _marks_only_in(new, {old, pristine.get(path, new)}),
        )
        for path, old, new, _ in writes
    ]
    needed = {it for write in writes if write.new is not None for it in Path(write.path).parents}
    return Journal(
        datetime.now().strftime("%Y%m%d-%H%M%S.%f"),
        entries,
        sorted(str(it) for it in needed if not (store.root / it).exists()),
        {it: Access.of(store.file(it)) for it in sorted(emptied) if store.file(it).is_dir()},
        pycache_prefix,
    )


def _prepare(
    store: Store,
    journal: Journal,
    writes: Sequence[Write],
    backups: Sequence[tuple[str, bytes]],
    keep: Mapping[str, bytes],
) -> None:
    """Everything that needs disk space, before the first file of the tree changes."""
    store.create()
    files.write(store.journal, journal.encoded(), Access.of(store.journal))
    files.sync_folder(store.folder)
    # A copy is no more readable than its file.
    live = {entry.path: entry.access for entry in journal.entries}
    for write in reversed(writes):
        if write.old is not None:
            store.back_up(write.old, live[write.path])
    access = {it.path: _access(store, it, live[it.path]) for it in writes}
    for path, content in backups:
        store.back_up(content, access.get(path) or Access.of(store.file(path)))
    files.sync_folder(store.backups)
    for path, content in keep.items():
        store.save(journal.run, path, content)
    for folder in journal.made:
        files.make_folder(store.file(folder))
    for write in writes:
        if write.new is not None:
            files.stage(store.at(write.path), write.new, access[write.path])


def _access(store: Store, write: Write, live: Access) -> Access:
    is_own = write.mode is None or store.at(write.path).is_symlink()
    return live if is_own else live._replace(mode=write.mode or 0)
