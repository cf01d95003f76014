"""Which of a patch's added files is one of its removed files, moved."""

from pathlib import PurePosixPath

from patchkit.host.store.ledger import Record


def former_path(record: Record, path: str) -> str | None:
    """As for git, most of its lines are the same. A tie goes to the same name, or to neither."""
    added = record.changes[path]
    if added.before is not None or added.after is None:
        return None
    lines, name = set(added.after.splitlines()), PurePosixPath(path).name
    ranked = sorted(
        (share, PurePosixPath(other).name == name, other)
        for other, it in record.changes.items()
        if it.after is None and (share := _share(lines, set((it.before or b"").splitlines()))) > 0.5
    )
    is_clear = len(ranked) == 1 or (ranked and ranked[-1][:2] != ranked[-2][:2])
    return ranked[-1][2] if is_clear else None


def _share(one: set[bytes], other: set[bytes]) -> float:
    return 1.0 if one == other else len(one & other) / max(len(one), len(other))
