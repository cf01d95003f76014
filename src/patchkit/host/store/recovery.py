"""Undoing a commit that did not end. Any step here can be cut short, and done again.

The caller holds the lock.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from patchkit.host import files
from patchkit.host.errors import PatchkitError, refusal
from patchkit.host.files import Access
from patchkit.host.store.documents import damaged
from patchkit.host.store.journal import Entry, Journal
from patchkit.host.store.state_dir import LEDGER_PATH, Store, digest
from patchkit.host.store.tidying import drop_spares, tidy


def undo_interrupted(store: Store) -> list[str]:
    """Gives what the user should be told."""
    if (data := store.read(store.journal)) is None:
        return []
    try:
        return ["an earlier run was interrupted, and its changes were undone", *_undo(store, data)]
    except OSError as error:
        raise _stuck("an earlier run was interrupted, and undoing it failed", error) from error


def undo_failed(store: Store, cause: BaseException) -> None:
    try:
        data = store.read(store.journal)
        notes = [] if data is None else _undo(store, data)
    except OSError as error:
        raise _stuck("writing failed, and so did putting the old files back", error) from error
    tidy(store)
    if notes and isinstance(cause, Exception):
        reason = getattr(cause, "strerror", None) or str(cause).partition("\n")[0]
        raise refusal(f"the run was undone: {reason}", "run the command again", *notes) from cause


def clear_leftovers(store: Store) -> list[str]:
    """Of a run that ended before it had a journal, or after it was done with it."""
    is_finished = store.finished.exists()
    if not is_finished:
        _require_nothing_missing(store)
    with suppress(OSError):  # they do no harm, and a reader need not be able to write
        if store.has_leftovers():
            tidy(store)
            if not store.has_leftovers():
                when = " after its change was complete" if is_finished else ""
                return [f"an earlier run was interrupted{when}; its temporary files were removed"]
    return []


def remove_folders(store: Store, paths: Iterable[str]) -> None:
    folders = [it for it in map(store.file, paths) if not it.is_symlink()]
    files.remove_empty([*folders, *(it / "__pycache__" for it in folders)])


def _require_nothing_missing(store: Store) -> None:
    """Backups are written after the journal, and the old ledger's goes before the journal does."""
    ledger, backups = store.read(store.ledger), files.names(store.backups)
    if ledger is None and backups:
        raise damaged("there are backups, but the state file or a journal is missing", store.ledger)
    if digest(ledger) in backups:
        raise damaged("a run was interrupted, and its journal is missing", store.journal)


def _undo(store: Store, data: bytes) -> list[str]:
    journal = Journal.decoded(data, str(store.journal))
    # Every path and every backup is checked before the first file changes.
    emptied = {store.file(path): access for path, access in journal.emptied.items()}
    for path in journal.made:
        store.file(path)
    live = {it.path: files.read(store.at(it.path)) for it in journal.entries}
    written = [it for it in journal.entries if _is_written(store, it, live[it.path])]
    old = {it.path: store.backup(it.old) for it in written if it.old}
    since = [it for it in journal.entries if digest(live[it.path]) not in (it.old, it.new)]
    notes = [_spare(store, journal, it, live[it.path], it in written) for it in since]

    for entry in journal.entries:  # first, to make room on a full disk
        files.remove(files.staged(store.at(entry.path)))
    for folder, access in sorted(emptied.items()):
        if not files.names(folder):  # it was removed, or an earlier recovery has just made it
            files.make_folder(folder, _believed(store, folder, access))
    for entry in reversed(written):
        file = store.at(entry.path)
        if entry.old:
            files.make_folder(file.parent)
            files.stage(file, old[entry.path], _believed(store, file, entry.access))
        if entry.old or live[entry.path] is not None:
            journal.put_in_place(file, entry.old is not None)
    remove_folders(store, journal.made)
    journal.sync(store)
    drop_spares(store)
    store.journal.unlink()
    tidy(store)
    kept = [it for it in files.names(store.saved) if it.startswith(f"{journal.run}-")]
    return [*filter(None, notes), *(f"a copy is kept in {store.saved / it}" for it in kept)]


def _is_written(store: Store, entry: Entry, live: bytes | None) -> bool:
    """Whether the file has the run's change. Its new version waits beside one that has not."""
    if digest(live) in (entry.old, entry.new):
        return digest(live) != entry.old
    return entry.path == LEDGER_PATH or (entry.is_in(live) and not _is_waiting(store, entry))


def _is_waiting(store: Store, entry: Entry) -> bool:
    staged = files.staged(store.at(entry.path))
    return entry.new is not None and digest(files.read(staged)) == entry.new


def _spare(
    store: Store, journal: Journal, entry: Entry, live: bytes | None, is_put_back: bool
) -> str | None:
    """Someone has changed the file since. Save whichever of its two versions does not stay."""
    if entry.path == LEDGER_PATH:
        return None
    if is_put_back:
        store.save(f"{journal.run}-{digest(live)!s:.8}", entry.path, live or b"")
        return f"{entry.path} had that run's change and a later edit; it was saved, and put back"
    if _is_waiting(store, entry) or not (entry.old is None or store.has_backup(entry.old)):
        return None  # the run never came to it
    if entry.old:
        store.save(f"{journal.run}-{entry.old:.8}", entry.path, store.backup(entry.old))
    return f"{entry.path} has changed since, and stays as it is"


def _believed(store: Store, path: Path, access: Access) -> Access:
    """A journal gives a file to no one whom its own writer could not have given it to."""
    own = Access.of(store.journal)
    if own.owner == 0 or (own.owner, own.group) == (access.owner, access.group):
        return access
    return Access.of(path if path.exists() else path.parent)._replace(mode=access.mode)


def _stuck(cause: str, error: OSError) -> PatchkitError:
    return refusal(
        f"{cause}: {error.strerror}",
        "the tree may be half changed: remove that cause, and run `patchkit status` as a user who "
        "can write there, which finishes putting the old files back",
        place=str(error.filename2 or error.filename),
    )
