"""Saying why a diff does not fit its base, and what it does fit."""

from collections.abc import Sequence
from dataclasses import dataclass

from patchkit.authoring.diffs.reading import DiffFile, Reading
from patchkit.host.errors import PatchkitError, first_few, refusal

_MOST_FILES = 8


@dataclass(frozen=True)
class Elsewhere:
    """The pinned releases that a diff fits, and how many could not be tried."""

    fitting: Sequence[str] = ()
    tried: int = 0
    untried: int = 0


def misfit(
    diff: DiffFile, reading: Reading, elsewhere: Elsewhere | None = None, option: str = "--target"
) -> PatchkitError:
    """`option` is the one with which the user names the base."""
    base, misfits, elsewhere = reading.base, reading.replay.misfits, elsewhere or Elsewhere()
    undoing = reading.backwards()
    details = [
        f"{path}: has the change already"
        if path in undoing.contents and path not in undoing.misfits
        else f"{path}: {it.reason} (line {it.number} of the diff)"
        for path, it in misfits.items()
    ]
    details = [*first_few(details, _MOST_FILES, "files")]
    cause = f"the diff does not fit {base}"
    next_step = f"give {option} the tree or the commit that the diff was made against"
    if not undoing.misfits:
        cause, details = f"the diff is reversed, or is already applied in {base}", []
        next_step = f"if it is reversed, make it again with its sides swapped; else {next_step}"
    elif elsewhere.fitting:
        cause = f"the diff is for another release: it does not fit {base}"
    if elsewhere.fitting:
        details.append(f"it fits: {', '.join(elsewhere.fitting)}")
        next_step = (
            f"use {option} {elsewhere.fitting[-1]}; the patch can then go onto other releases"
        )
    elif elsewhere.tried:
        details.append(f"it fits none of {elsewhere.tried} pinned releases")
    if elsewhere.untried and not elsewhere.fitting:
        details.append(
            f"it may be for another release: {elsewhere.untried} that are pinned could not be "
            f"tried; `patchkit snapshot fetch {base.package}` gets them"
        )
    return refusal(cause, next_step, *details, place=diff.label)
