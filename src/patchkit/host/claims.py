"""Having a tree to oneself, also among hosts that mount the same one."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from patchkit.host import files
from patchkit.host.lock import locked
from patchkit.host.progress import Progress
from patchkit.host.store.state_dir import Store


@contextmanager
def claimed(store: Store, progress: Progress, rollout: str | None = None) -> Iterator[bool]:
    """Lock the tree. Gives False if another host of the rollout is at it.

    A lock may not reach across a network mount, so the first of a rollout also leaves a file.
    """
    claim = files.staged(store.folder / rollout) if rollout else None
    with locked(store.root, progress, unless=claim.exists if claim else bool) as is_held:
        store.require_sound()
        if not (is_held and claim):
            yield is_held
        elif not _create(claim):
            yield False
        else:
            try:
                yield True
            finally:
                with suppress(OSError):
                    files.remove(claim)
                    files.remove_empty([store.folder, store.folder.parent])


def _create(claim: Path) -> bool:
    files.make_folder(claim.parent)
    try:
        claim.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
