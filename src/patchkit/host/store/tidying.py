"""Removing from the state folder all that only a commit needs. The caller holds the lock."""

import stat
from contextlib import suppress
from pathlib import Path

from patchkit.host import files
from patchkit.host.store.state_dir import IGNORE, Store


def tidy(store: Store) -> None:
    """The folder goes when nothing is left. A failure does no harm: the next command tidies too."""
    with suppress(OSError):
        if store.finished.exists():
            files.sync_folder(store.folder)  # or a power cut could bring back the journal alone
            drop_spares(store)
        for name in files.names(store.folder):
            if name == store.finished.name or name.endswith(files.STAGED):
                (store.folder / name).unlink(missing_ok=True)
        if not store.ledger.exists():
            files.remove_empty([store.backups])
        if files.names(store.folder) == [IGNORE]:
            (store.folder / IGNORE).unlink()
        files.remove_empty([store.folder, store.folder.parent])


def drop_spares(store: Store) -> None:
    """The backups that the ledger does not name, and what was being saved."""
    ledger = store.read(store.ledger) or b""
    spares = [it for it in files.names(store.backups) if it.encode(errors="replace") not in ledger]
    for name in spares:
        (store.backups / name).unlink()
    if spares:
        files.sync_folder(store.backups)
    if store.saved.exists():
        _drop_staged(store.saved)


def _drop_staged(top: Path) -> None:
    folders = [top]
    for folder in folders:
        for path in map(folder.joinpath, files.names(folder)):
            if stat.S_ISDIR(path.lstat().st_mode):
                folders.append(path)
            elif path.name.endswith(files.STAGED):
                path.unlink()
    files.remove_empty(folders)
