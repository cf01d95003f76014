"""Where this user's own patch files are, so that a lost patch can be applied again.

Loading a patch runs it, so its path cannot come from a tree's state, which others may write. It
is kept in the user's own folder, under a key that the patch's record gives.
"""

import json
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from patchkit.host import files
from patchkit.host.folders import user_state
from patchkit.host.lock import locked
from patchkit.host.store.ledger import Record
from patchkit.host.store.state_dir import digest
from patchkit.patch.model import Patch
from patchkit.state.ingredients import code_of, data_of


class Whereabouts(NamedTuple):
    file: str
    base: str | None
    """What `--base` said."""
    hashes: dict[str, str | None]
    """Of all the files that the patch was made of."""

    def differences(self) -> list[str]:
        """The files that are gone, or not as they were when the patch was applied."""
        paths = dict.fromkeys([*self.hashes, *map(str, code_of(Path(self.file)))])
        return [it for it in paths if _hash(it) is None or _hash(it) != self.hashes.get(it)]


def remember(record: Record, patch: Patch, file: Path, base: str | None = None) -> list[str]:
    """Gives a note if it cannot."""
    file = file.absolute()
    try:
        hashes = {it: _hash(it) for it in map(str, sorted(code_of(file) | data_of(patch)))}
        content = json.dumps(Whereabouts(str(file), base, hashes)._asdict(), indent=2).encode()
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
