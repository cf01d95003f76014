"""The all-or-nothing write.

A synced journal names every file's old and new hash before anything else is written. While it
exists the commit has not happened, and whoever finds it puts the old files back.
"""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from patchkit.agent import files
from patchkit.agent.files import Access
from patchkit.agent.store import Store, digest
from patchkit.errors import refusal

LEDGER_PATH = ""
"""Stands for the ledger in a `Write`, as it does not always lie under the root."""

Stage = Literal["verified", "staged", "written", "closed"]
Reached = Callable[[Stage], None]
"""Told how far a commit has come. It raises to have the commit undone."""


class Write(NamedTuple):
    """None stands for a file that does not exist."""

    path: str
    old: bytes | None
    new: bytes | None
    mode: int | None = None
    """For a file that is moved or put back. Any other keeps its own, or gets its folder's."""


def require_writable(store: Store, paths: Iterable[str]) -> None:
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
    backups: Iterable[tuple[str, bytes]],
    pycache_prefix: str | None,
    emptied: Iterable[str] = (),
    reached: Reached | None = None,
) -> None:
    """Make every write or none, and remove the `emptied` folders.

    `backups` are the contents, by path, that the new ledger names.
    """
    # Modules come before the hooks that import them, and leave after them.
    writes = sorted(writes, key=lambda write: (write.old is not None) + (write.new is None))
    with store.locked():
        recover(store)
        for write in writes:
            if files.read(_file(store, write.path)) != write.old:
                raise refusal(
                    "a file changed while patchkit was working",
                    "run the command again",
                    place=str(_file(store, write.path)),
                )
        try:
            _prepare(store, writes, backups, pycache_prefix)
            if reached:
                reached("staged")
            for write in writes:
                _put_in_place(_file(store, write.path), write.new is not None, pycache_prefix)
            files.remove_empty(map(store.file, emptied))
            if reached:
                reached("written")
            _close_journal(store, [write.path for write in writes])
        except BaseException:
            _undo_now(store)
            raise
        with suppress(OSError):  # the change is made, and a spare backup does no harm
            store.tidy()


def recover(store: Store) -> bool:
    """Undo an interrupted commit, and say whether there was one. The caller holds the lock."""
    journal = files.read(store.journal)
    if journal is None:
        return False
    try:
        document = json.loads(journal)
        prefix = document["pycache_prefix"] and os.fspath(document["pycache_prefix"])
        entries = [
            (os.fspath(it["path"]), it["old"], it["new"], Access(*map(int, it["access"])))
            for it in document["files"]
        ]
        made = [store.file(os.fspath(it)) for it in document.get("folders", ())]
    except (ValueError, LookupError, TypeError) as error:
        raise refusal(
            "a run was interrupted, and its journal is damaged",
            f"restore the package (git checkout, or reinstall), then delete {store.folder}",
            place=str(store.journal),
        ) from error
    for path, old, new, access in reversed(entries):
        file = _file(store, path)
        files.staged(file).unlink(missing_ok=True)
        if digest(files.read(file)) == new:
            if old is not None:
                files.make_folder(file.parent)
                files.stage(file, store.backup(str(old)), access)
            _put_in_place(file, old is not None, prefix)
    files.remove_empty(made)
    _close_journal(store, [path for path, *_ in entries])
    store.tidy()
    return True


def save(store: Store, folder: Path, path: str, content: bytes) -> None:
    """Keep a copy of a file of the tree under `folder`, which no command ever removes."""
    store.create()
    files.make_folder((folder / path).parent)
    files.write(folder / path, content, Access.of(store.file(path)))
    files.sync_folder((folder / path).parent)


def _prepare(
    store: Store,
    writes: Sequence[Write],
    backups: Iterable[tuple[str, bytes]],
    pycache_prefix: str | None,
) -> None:
    """Everything that needs disk space, before the first file of the tree changes."""
    store.create()
    access = {write.path: _access(store, write) for write in writes}
    entries = [
        {"path": path, "old": digest(old), "new": digest(new), "access": access[path]}
        for path, old, new, _ in writes
    ]
    needed = {it for write in writes if write.new is not None for it in Path(write.path).parents}
    missing = sorted(str(it) for it in needed if not (store.root / it).exists())
    document = {"files": entries, "folders": missing, "pycache_prefix": pycache_prefix}
    journal = json.dumps(document, indent=2)
    files.write(store.journal, journal.encode(), Access.of(store.journal))
    files.sync_folder(store.folder)
    for path, content in (*backups, *((it.path, it.old) for it in writes if it.old is not None)):
        store.back_up(content, access.get(path) or Access.of(store.ledger))
    files.sync_folder(store.backups)
    for folder in missing:
        files.make_folder(store.file(folder))
    for write in writes:
        if write.new is not None:
            files.stage(_file(store, write.path), write.new, access[write.path])


def _access(store: Store, write: Write) -> Access:
    access = Access.of(_file(store, write.path))
    return access if write.mode is None else access._replace(mode=write.mode)


def _put_in_place(file: Path, exists: bool, pycache_prefix: str | None) -> None:
    # Before, so that bytecode which cannot be removed stops the change; after, in case a worker
    # started in between.
    files.drop_bytecode(file, pycache_prefix)
    if exists:
        os.replace(files.staged(file), file)
    else:
        file.unlink()
    files.drop_bytecode(file, pycache_prefix)


def _close_journal(store: Store, paths: list[str]) -> None:
    for folder in {_file(store, path).parent for path in paths}:
        if folder.is_dir():
            files.sync_folder(folder)
    store.journal.unlink()
    with suppress(OSError):  # nothing can be undone now, so this is no failure
        files.sync_folder(store.folder)


def _undo_now(store: Store) -> None:
    try:
        if not recover(store):
            store.tidy()
    except OSError as error:
        raise refusal(
            f"writing failed, and so did putting the old files back: {error.strerror}",
            "remove that cause and run `patchkit status`, which finishes putting them back",
            place=error.filename,
        ) from error


def _file(store: Store, path: str) -> Path:
    return store.ledger if path == LEDGER_PATH else store.file(path)
