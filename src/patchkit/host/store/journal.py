"""`journal.json`, which says what a commit is about to do, and recovering from an unfinished one.

A commit to several packages has a journal in each. It has taken effect if any of them has been
renamed to `journal.done`, so none of those is removed until all are renamed.

Any step of a recovery can be interrupted and run again. The caller holds the locks.
"""

import os
import re
import stat
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from patchkit.host import files
from patchkit.host.errors import PatchkitError, refusal, suggest_command
from patchkit.host.files import Access
from patchkit.host.store.state_dir import (
    IGNORE,
    LEDGER_PATH,
    Store,
    checked_name,
    damaged,
    digest,
    hash_or_none,
    reading_document,
    tree_path,
    with_checksum,
)

FORMAT = 2
"""Only a commit to several packages uses format 2, so that older releases undo no half of it."""
_MAX_MARKS = 32


def line_checksums(content: bytes | None) -> set[int]:
    lines = map(bytes.strip, (content or b"").splitlines())
    return set(map(zlib.crc32, filter(None, lines)))


class Entry(NamedTuple):
    """One file of a commit. `old` and `new` are hashes, or None if the file does not exist."""

    path: str
    old: str | None
    new: str | None
    access: Access
    """The old file's mode and owner."""
    marks: set[int]
    """Checksums of lines that only the patched file has, to recognise it after a hand edit."""

    def has_added_lines(self, content: bytes | None) -> bool:
        """Whether the content has most of the lines that the commit added."""
        return 2 * len(self.marks & line_checksums(content)) > len(self.marks)


class Journal(NamedTuple):
    run: str
    """Identifies the commit, and names its folders under `saved/`."""
    entries: Sequence[Entry]
    new_folders: Sequence[str]
    """The folders that the commit creates."""
    emptied: Mapping[str, Access]
    """The folders that it removes."""
    pycache_prefix: str | None
    packages: Sequence[str] = ()
    """The folders of the commit's other packages, relative to the root."""

    def encoded(self) -> bytes:
        entries = [
            {**entry._asdict(), "marks": sorted(entry.marks)[:_MAX_MARKS]} for entry in self.entries
        ]
        document = {
            "format": 1,
            "run": self.run,
            "files": entries,
            "folders": self.new_folders,
            "emptied": self.emptied,
            "pycache_prefix": self.pycache_prefix,
        }
        if self.packages:
            document |= {"format": FORMAT, "packages": self.packages}
        return with_checksum(document)

    @classmethod
    def decoded(cls, data: bytes, place: str) -> "Journal":
        what = "the journal of an interrupted run"
        with reading_document(data, what, FORMAT, place) as document:
            if not re.fullmatch(r"\w[\w.-]*", run := document.get("run", "interrupted")):
                raise ValueError(f"{run!r} is not a run's name")
            prefix, emptied = document["pycache_prefix"], document.get("emptied", {})
            return cls(
                run,
                [_entry(entry) for entry in document["files"]],
                [tree_path(path) for path in document.get("folders", ())],
                {tree_path(path): _access(numbers) for path, numbers in emptied.items()},
                checked_name(prefix) if prefix else None,
                tuple(map(checked_name, document.get("packages", ()))),
            )

    def put_in_place(self, file: Path, is_staged: bool) -> None:
        """Rename the staged version over the file, or remove the file."""
        # Bytecode is removed before, so that a failure stops the change, and again after, in case
        # a worker started in between.
        _drop_bytecode(file, self.pycache_prefix)
        if is_staged:
            os.replace(files.staged(file), file)
        else:
            file.unlink()
        _drop_bytecode(file, self.pycache_prefix)

    def sync(self, store: Store) -> None:
        paths = (*(entry.path for entry in self.entries), *self.new_folders, *self.emptied)
        for folder in sorted({store.at(path).parent for path in paths}):
            if folder.is_dir():
                files.sync_folder(folder)


def last_journal(store: Store) -> Journal | None:
    """The journal of a run that is unfinished, or that has yet to clean up."""
    if (data := store.read(store.journal)) is not None:
        return Journal.decoded(data, str(store.journal))
    with suppress(PatchkitError):  # a damaged one is only removed
        if (data := store.read(store.finished)) is not None:
            return Journal.decoded(data, str(store.finished))
    return None


def recover(stores: Sequence[Store]) -> list[str]:
    """Undo or complete the interrupted run that these stores share. Returns notes for the user."""
    unfinished = [store for store in stores if os.path.lexists(store.journal)]
    if not unfinished:
        return []
    try:
        if len(unfinished) < len(stores):  # the others have `journal.done`
            _close_journals(stores)
            return []
        return ["an earlier run was interrupted, and its changes were undone", *_undo(stores)]
    except OSError as error:
        raise _recovery_error(
            "an earlier run was interrupted, and undoing it failed", error
        ) from error


def undo_failed(stores: Sequence[Store], run: str, cause: BaseException) -> None:
    """Undo this process's own commit, unless it had just taken effect."""
    try:
        notes = []
        if not _has_taken_effect(stores[0], run):
            notes = _undo(stores)
    except OSError as error:
        raise _recovery_error(
            "writing failed, and so did putting the old files back", error
        ) from error
    finish(stores)
    if notes and isinstance(cause, Exception):
        reason = getattr(cause, "strerror", None) or str(cause).partition("\n")[0]
        raise refusal(f"the run was undone: {reason}", "run the command again", *notes) from cause


def finish(stores: Sequence[Store]) -> None:
    """Clean up after a commit. After a failure here, the next command does the rest."""
    with suppress(OSError):
        _close_journals(stores)
        for store in stores:
            _clean_up(store)


def clear_leftovers(store: Store) -> list[str]:
    """Clean up after a run that ended before it had a journal, or after its commit."""
    is_finished = store.finished.exists()
    if not is_finished:
        _require_nothing_missing(store)
    with suppress(OSError):  # leftovers do no harm, and a reader need not be able to write
        if store.has_leftovers():
            _clean_up(store)
            if not store.has_leftovers():
                when = " after its change was complete" if is_finished else ""
                return [f"an earlier run was interrupted{when}; its temporary files were removed"]
    return []


def remove_folders(store: Store, paths: Iterable[str]) -> None:
    folders = [folder for folder in map(store.file, paths) if not folder.is_symlink()]
    files.remove_empty([*folders, *(folder / "__pycache__" for folder in folders)])


def _has_taken_effect(store: Store, run: str) -> bool:
    journal = None if store.journal.exists() else last_journal(store)
    return journal is not None and journal.run == run


def _close_journals(stores: Sequence[Store]) -> None:
    """Rename the remaining journals of a commit that has taken effect."""
    if len(stores) == 1:
        return
    # Those that are renamed already are synced first, so that a power cut keeps the order.
    for store in sorted(stores, key=lambda store: store.journal.exists()):
        if store.journal.exists():
            os.replace(store.journal, store.finished)
        if store.finished.exists():
            files.sync_folder(store.folder)


def _clean_up(store: Store) -> None:
    """Remove temporary files, and the state folder if nothing else is left in it."""
    with suppress(OSError):
        if store.finished.exists():
            files.sync_folder(store.folder)  # else a power cut could undo the rename alone
            _drop_unused_backups(store)
        for name in files.names(store.folder):
            if name == store.finished.name or name.endswith(files.STAGED_SUFFIX):
                (store.folder / name).unlink(missing_ok=True)
        if not store.ledger.exists():
            files.remove_empty([store.backups])
        if files.names(store.folder) == [IGNORE]:
            (store.folder / IGNORE).unlink()
        files.remove_empty([store.folder, store.folder.parent])


def _drop_bytecode(source: Path, prefix: str | None) -> None:
    """Remove all of a module's cached files, since Python does not always notice stale ones."""
    if source.suffix != ".py":
        return
    folders = [source.parent / "__pycache__"]
    if prefix:
        folders += _cache_folders(os.path.realpath(source.parent), prefix)
    for folder in folders:
        for name in files.names(folder):
            if name.startswith(f"{source.stem}.") and name.endswith(".pyc"):
                (folder / name).unlink(missing_ok=True)


def _cache_folders(folder: str, prefix: str) -> Iterator[Path]:
    """A folder's bytecode under PYTHONPYCACHEPREFIX: one for each path it was imported by."""
    for mirror, children, _ in os.walk(prefix):
        original = os.path.realpath(os.path.join(os.sep, os.path.relpath(mirror, prefix)))
        if original == folder:
            yield Path(mirror)
        if os.path.exists(f"{original}/__init__.py") and not folder.startswith(f"{original}/"):
            children.clear()  # skip other packages, which are nearly all of the folders


def _entry(entry: dict[str, Any]) -> Entry:
    return Entry(
        LEDGER_PATH if entry["path"] == LEDGER_PATH else tree_path(entry["path"]),
        hash_or_none(entry["old"]),
        hash_or_none(entry["new"]),
        _access(entry["access"]),
        set(map(int, entry.get("marks", ()))),
    )


def _access(numbers: Sequence[int]) -> Access:
    if not all(isinstance(number, int) and 0 <= number < 2**32 - 1 for number in numbers):
        raise ValueError(f"{numbers} is not a mode, an owner and a group")
    mode, owner, group = numbers
    return Access(mode & 0o7777, owner, group)


def _require_nothing_missing(store: Store) -> None:
    """Refuse backups that cannot exist without a ledger or a journal, if that file is gone."""
    ledger, backups = store.read(store.ledger), files.names(store.backups)
    if ledger is None and backups:
        raise damaged("there are backups, but the state file or a journal is missing", store.ledger)
    if digest(ledger) in backups:
        raise damaged("a run was interrupted, and its journal is missing", store.journal)


def _undo(stores: Sequence[Store]) -> list[str]:
    """Restore every package before removing any journal, in case this is interrupted too."""
    journals = {
        store: Journal.decoded(data, str(store.journal))
        for store in stores
        if (data := store.read(store.journal)) is not None
    }
    notes = []
    for store, journal in journals.items():
        notes += _restore_files(store, journal)
    for store, journal in journals.items():
        _drop_unused_backups(store)
        store.journal.unlink()
        _clean_up(store)
        saved = [name for name in files.names(store.saved) if name.startswith(f"{journal.run}-")]
        notes += [f"a copy is kept in {store.saved / name}" for name in saved]
    return notes


def _restore_files(store: Store, journal: Journal) -> list[str]:
    # Every path and every backup is checked before the first file changes.
    emptied = {store.file(path): access for path, access in journal.emptied.items()}
    for path in journal.new_folders:
        store.file(path)  # raises if the path leaves the tree
    live = {entry.path: files.read(store.at(entry.path)) for entry in journal.entries}
    written = [entry for entry in journal.entries if _is_written(store, entry, live[entry.path])]
    old = {entry.path: store.backup(entry.old) for entry in written if entry.old}
    notes = [
        _save_edited_file(store, journal, entry, live[entry.path], entry in written)
        for entry in journal.entries
        if digest(live[entry.path]) not in (entry.old, entry.new)
    ]

    for entry in journal.entries:  # first, to make room on a full disk
        files.remove(files.staged(store.at(entry.path)))
    for folder, access in sorted(emptied.items()):
        if not files.names(folder):  # it was removed, or an earlier recovery has just made it
            files.make_folder(folder, _safe_access(store, folder, access))
    for entry in reversed(written):
        file = store.at(entry.path)
        if entry.old:
            files.make_folder(file.parent)
            files.stage(file, old[entry.path], _safe_access(store, file, entry.access))
        if entry.old or live[entry.path] is not None:
            journal.put_in_place(file, entry.old is not None)
    remove_folders(store, journal.new_folders)
    journal.sync(store)
    return [note for note in notes if note]


def _is_written(store: Store, entry: Entry, live: bytes | None) -> bool:
    """Whether the file has the run's change. If not, its new version is still staged."""
    if digest(live) == entry.old == entry.new:  # the run changes only its mode
        return Access.of(store.at(entry.path)).mode != entry.access.mode
    if digest(live) in (entry.old, entry.new):
        return digest(live) != entry.old
    return entry.path == LEDGER_PATH or (
        entry.has_added_lines(live) and not _is_staged(store, entry)
    )


def _is_staged(store: Store, entry: Entry) -> bool:
    staged = files.staged(store.at(entry.path))
    return entry.new is not None and digest(files.read(staged)) == entry.new


def _save_edited_file(
    store: Store, journal: Journal, entry: Entry, live: bytes | None, is_put_back: bool
) -> str | None:
    """For a file that was edited after the run, save whichever version will not stay."""
    if entry.path == LEDGER_PATH:
        return None
    if is_put_back:
        store.save(f"{journal.run}-{digest(live)!s:.8}", entry.path, live or b"")
        return f"{entry.path} had that run's change and a later edit; it was saved, and put back"
    if _is_staged(store, entry) or not (entry.old is None or store.has_backup(entry.old)):
        return None  # the run did not reach this file
    if entry.old:
        store.save(f"{journal.run}-{entry.old:.8}", entry.path, store.backup(entry.old))
    return f"{entry.path} has changed since, and stays as it is"


def _safe_access(store: Store, path: Path, access: Access) -> Access:
    """Take a file's owner from the journal only if the journal's owner could have set it."""
    journal_access = Access.of(store.journal)
    if journal_access.owner == 0 or (journal_access.owner, journal_access.group) == (
        access.owner,
        access.group,
    ):
        return access
    return Access.of(path if path.exists() else path.parent)._replace(mode=access.mode)


def _recovery_error(cause: str, error: OSError) -> PatchkitError:
    return refusal(
        f"{cause}: {error.strerror}",
        f"the tree may be half changed: fix that error, and run {suggest_command('status')} "
        "as a user who can write there, which finishes putting the old files back",
        place=str(error.filename2 or error.filename),
    )


def _drop_unused_backups(store: Store) -> None:
    """Remove the backups that the ledger does not name, and half-written saved copies."""
    ledger = store.read(store.ledger) or b""
    names = files.names(store.backups)
    unused = [name for name in names if name.encode(errors="replace") not in ledger]
    for name in unused:
        (store.backups / name).unlink()
    if unused:
        files.sync_folder(store.backups)
    if store.saved.exists():
        _drop_staged(store.saved)


def _drop_staged(top: Path) -> None:
    folders = [top]
    for folder in folders:
        for path in map(folder.joinpath, files.names(folder)):
            if stat.S_ISDIR(path.lstat().st_mode):
                folders.append(path)
            elif path.name.endswith(files.STAGED_SUFFIX):
                path.unlink()
    files.remove_empty(folders)
