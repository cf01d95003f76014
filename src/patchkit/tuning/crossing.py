"""From measured levels to a threshold. Pure arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import median
from typing import Literal

from patchkit.tuning.setting import Setting

GOAL = 0.95
_LEAST_LEAD = 1.02
_RESOLUTION = 16  # refinement ends within a sixteenth of N

Side = Literal["on", "off", "tie"]
Outcome = Literal["crossing", "always", "never", "irregular", "unclear"]


@dataclass(frozen=True)
class Rate:
    """The whole server's decode tokens a second in each repeat, at one batch size and setting."""

    runs: Sequence[float]
    tokens_per_step: float = 1.0

    @property
    def median(self) -> float:
        return median(self.runs)

    @property
    def spread(self) -> float:
        """Half the range of the runs, as a share of their median."""
        return (max(self.runs) - min(self.runs)) / 2 / self.median


@dataclass(frozen=True)
class Level:
    """One batch size. `tuned` is the last pass, at the recommended threshold."""

    batch: int
    on: Rate
    off: Rate
    tuned: Rate | None = None

    @property
    def speedup(self) -> float:
        return self.on.median / self.off.median

    @property
    def faster(self) -> Side:
        """A side wins if it leads by 2%, and in every repeat. A repeat's runs share prompts."""
        pairs = list(zip(self.on.runs, self.off.runs, strict=True))
        if self.speedup >= _LEAST_LEAD and all(on > off for on, off in pairs):
            return "on"
        if self.speedup <= 1 / _LEAST_LEAD and all(on < off for on, off in pairs):
            return "off"
        return "tie"

    @property
    def best(self) -> float:
        return max(self.on.median, self.off.median)

    @property
    def share(self) -> float | None:
        """What the recommended threshold gave, as a share of the better side."""
        return self.tuned.median / self.best if self.tuned else None


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    threshold: Setting | None


def doubling(top: int) -> list[int]:
    """1, 2, 4 and so on, and then `top` itself."""
    return sorted({2**power for power in range(top.bit_length())} | {top})


def judge(levels: Sequence[Level]) -> Verdict:
    """`levels` are in order of batch size."""
    winners = [level for level in levels if level.faster != "tie"]
    match [side for side, _ in groupby(level.faster for level in winners)]:
        case []:
            return Verdict("unclear", None)
        case ["on"]:
            return Verdict("always", "always")
        case ["off"]:
            return Verdict("never", "never")
        case ["on", "off"]:
            low = max(level.batch for level in winners if level.faster == "on")
            high = min(level.batch for level in winners if level.faster == "off")
            between = [level.batch for level in levels if low <= level.batch < high]
            return Verdict("crossing", min(between, key=lambda it: _losses(levels, it)))
    batches = [level.batch for level in levels]
    best = min([0, *batches], key=lambda it: _losses(levels, it))
    return Verdict("irregular", "never" if best == 0 else "always" if best == batches[-1] else best)


def next_batch(levels: Sequence[Level]) -> int | None:
    """The batch size that would halve the gap above the threshold, while that gap matters."""
    threshold = judge(levels).threshold
    if not isinstance(threshold, int):
        return None
    gap = min(level.batch for level in levels if level.batch > threshold) - threshold
    return threshold + gap // 2 if gap > max(1, threshold // _RESOLUTION) else None


def _losses(levels: Sequence[Level], threshold: int) -> list[float]:
    """The share of the better side that a threshold gives up at each level, worst first."""
    losses = (1 - (it.on if it.batch <= threshold else it.off).median / it.best for it in levels)
    return sorted(losses, reverse=True)
