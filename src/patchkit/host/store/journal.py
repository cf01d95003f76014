"""`journal.json`, which says what a commit is about to do, and undoing an unfinished commit.

Any step of a recovery can be interrupted and run again. The caller holds the lock.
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
        return with_checksum(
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
        with reading_document(data, what, FORMAT, place) as document:
            if not re.fullmatch(r"\w[\w.-]*", run := document.get("run", "interrupted")):
                raise ValueError(f"{run!r} is not a run's name")
            prefix = document["pycache_prefix"]
            return cls(
                run,
                [_entry(it) for it in document["files"]],
                [tree_path(it) for it in document.get("folders", ())],
                {tree_path(path): _access(it) for path, it in document.get("emptied", {}).items()},
                checked_name(prefix) if prefix else None,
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


def tidy(store: Store) -> None:
    """The folder goes when nothing is left. A failure does no harm: the next command tidies too."""
    with suppress(OSError):
        if store.finished.exists():
            files.sync_folder(store.folder)  # or a power cut could bring back the journal alone
            _drop_spares(store)
        for name in files.names(store.folder):
            if name == store.finished.name or name.endswith(files.STAGED):
                (store.folder / name).unlink(missing_ok=True)
        if not store.ledger.exists():
            files.remove_empty([store.backups])
        if files.names(store.folder) == [IGNORE]:
            (store.folder / IGNORE).unlink()
        files.remove_empty([store.folder, store.folder.parent])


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
    _drop_spares(store)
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
        f"the tree may be half changed: remove that cause, and run {suggest_command('status')} "
        "as a user who can write there, which finishes putting the old files back",
        place=str(error.filename2 or error.filename),
    )


def _drop_spares(store: Store) -> None:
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
