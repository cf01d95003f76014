"""From measured throughputs to a threshold, and to advice in words. Nothing here measures."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import median
from typing import Literal

from patchkit.tuning.setting import Setting

_GOAL = 0.95
_LEAST_LEAD = 1.02
_RESOLUTION = 16  # refinement ends within a sixteenth of N
Side = Literal["on", "off", "tie"]
Outcome = Literal["crossing", "always", "never", "irregular", "unclear"]

# What ended the sweep: the server's request cap, a batch that it could not hold, or the options.
Limit = Literal["cap", "capacity", "options"]
_TO_GO_FURTHER: dict[Limit, str] = {
    "cap": "The server's cap on running requests ended the sweep, not the hardware. If you raise "
    "--max-running-requests, sweep again.",
    "capacity": "The server did not hold the next batch. If it will, sweep again there.",
    "options": "If you serve larger batches, sweep them with --max-batch.",
}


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


def finding(levels: Sequence[Level], verdict: Verdict) -> str:
    first, last = levels[0].batch, levels[-1].batch
    span = f"from batch {first} to {last}" if first < last else f"at batch {first}"
    on, off = ([it.batch for it in levels if it.faster == side] for side in ("on", "off"))
    match verdict.outcome:
        case "crossing":
            return f"Speculation is faster up to batch {on[-1]}, and slower from {off[0]}."
        case "always":
            return f"No crossing: {span}, speculation is never clearly slower."
        case "never":
            return f"No crossing: {span}, speculation is never clearly faster."
        case "irregular":
            return (
                f"No single crossing: speculation is faster at {listed(on)}, and slower at "
                f"{listed(off)}."
            )
        case "unclear":
            return f"No winner: {span}, on and off are within the noise, or 2%, of each other."


def advice(levels: Sequence[Level], verdict: Verdict, limit: Limit, url: str) -> str:
    now = f"`patchkit threshold {url} {verdict.threshold}`"
    match verdict.outcome:
        case "crossing":
            return (
                f"Run {now}, and launch with --speculative-disable-batch-threshold "
                f"{verdict.threshold} from now on."
            )
        case "always":
            return f"Keep it on at these sizes: {now}. {_TO_GO_FURTHER[limit]}"
        case "never" if levels[0].batch > 1:
            return f"Any crossing lies below {levels[0].batch}: sweep smaller batches."
        case "never":
            return (
                f"Run {now}. If these prompts are like your traffic, launch without speculation "
                "next time: that also drops the draft model's remaining work and its memory."
            )
        case "irregular":
            return f"The smallest worst loss is with {now}. To rule out noise, raise --repeats."
        case "unclear":
            return "Raise --repeats and --tokens, on a server and a host that are otherwise idle."


def doubts(levels: Sequence[Level]) -> list[str]:
    """Reasons to trust the figures less."""
    notes = []
    if len(levels[0].on.runs) == 1:
        notes.append("with one repeat the noise is unknown, so a narrow win may be chance")
    if all(level.on.tokens_per_step <= 1.01 for level in levels):
        notes.append(
            "almost no draft token was accepted, so the replies cannot show that drafting was on; "
            "check that the draft model suits the target and the prompts"
        )
    if any(it.tuned for it in levels) and (missed := [it.batch for it in levels if not it.tuned]):
        notes.append(f"in the last pass the server did not hold batch {listed(missed)}")
    if short := [it.batch for it in levels if it.share is not None and it.share < _GOAL]:
        notes.append(
            f"the last pass is below {_GOAL:.0%} of the better side at batch {listed(short)}; "
            "if the spread is as large as the gap, raise --repeats and --tokens"
        )
    return notes


def listed(batches: Sequence[int]) -> str:
    return ", ".join(map(str, batches))


def _losses(levels: Sequence[Level], threshold: int) -> list[float]:
    """The share of the better side that a threshold gives up at each level, worst first."""
    losses = (1 - (it.on if it.batch <= threshold else it.off).median / it.best for it in levels)
    return sorted(losses, reverse=True)
