"""Choosing a threshold from measured throughputs, and explaining the choice."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import median
from typing import Literal

from patchkit.tuning.setting import Setting

_GOAL = 0.95
_MIN_SPEEDUP = 1.02
_RESOLUTION = 16  # refinement ends within a sixteenth of N
Side = Literal["on", "off", "tie"]
Outcome = Literal["crossing", "always", "never", "irregular", "unclear"]

# What ended the sweep: the server's request cap, a batch that it could not hold, or the options.
Limit = Literal["cap", "capacity", "options"]
_ADVICE_BY_LIMIT: dict[Limit, str] = {
    "cap": "The server's cap on running requests ended the sweep, not the hardware. If you raise "
    "--max-running-requests (--max-num-seqs on vLLM), sweep again.",
    "capacity": "The server could not run the next batch size. If you fix that, sweep again.",
    "options": "If you serve larger batches, sweep them with --max-batch.",
}


@dataclass(frozen=True)
class Rate:
    """The server's decode tokens per second in each run, at one batch size and setting."""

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
    """The results at one batch size. `tuned` was measured with the recommended threshold."""

    batch: int
    on: Rate
    off: Rate
    tuned: Rate | None = None

    @property
    def speedup(self) -> float:
        return self.on.median / self.off.median

    @property
    def faster(self) -> Side:
        """The setting that is at least 2% faster in the median and faster in every run."""
        pairs = list(zip(self.on.runs, self.off.runs, strict=True))
        if self.speedup >= _MIN_SPEEDUP and all(on > off for on, off in pairs):
            return "on"
        if self.speedup <= 1 / _MIN_SPEEDUP and all(on < off for on, off in pairs):
            return "off"
        return "tie"

    @property
    def best(self) -> float:
        return max(self.on.median, self.off.median)

    @property
    def share(self) -> float | None:
        """The recommended threshold's throughput, as a fraction of the faster setting's."""
        return self.tuned.median / self.best if self.tuned else None


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    threshold: Setting | None


def doubling(top: int) -> list[int]:
    """Return the powers of two up to `top`, and `top` itself."""
    return sorted({2**power for power in range(top.bit_length())} | {top})


def judge(levels: Sequence[Level]) -> Verdict:
    """Choose the threshold with the smallest worst-case loss. `levels` are sorted by batch size."""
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
            return Verdict("crossing", min(between, key=lambda batch: _losses(levels, batch)))
    batches = [level.batch for level in levels]
    best = min([0, *batches], key=lambda batch: _losses(levels, batch))
    if best == 0:
        return Verdict("irregular", "never")
    return Verdict("irregular", "always" if best == batches[-1] else best)


def next_batch(levels: Sequence[Level]) -> int | None:
    """Return the batch size that halves the gap above the threshold, or None if it is small."""
    threshold = judge(levels).threshold
    if not isinstance(threshold, int):
        return None
    gap = min(level.batch for level in levels if level.batch > threshold) - threshold
    return threshold + gap // 2 if gap > max(1, threshold // _RESOLUTION) else None


def finding(levels: Sequence[Level], verdict: Verdict) -> str:
    first, last = levels[0].batch, levels[-1].batch
    span = f"from batch {first} to {last}" if first < last else f"at batch {first}"
    on = [level.batch for level in levels if level.faster == "on"]
    off = [level.batch for level in levels if level.faster == "off"]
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
            return f"No winner: {span}, on and off differ by less than 2% or the noise."


def advice(levels: Sequence[Level], verdict: Verdict, limit: Limit, url: str) -> str:
    command = f"`patchkit threshold {url} {verdict.threshold}`"
    match verdict.outcome:
        case "crossing":
            return (
                f"Run {command}, and launch with --speculative-disable-batch-threshold "
                f"{verdict.threshold} from now on."
            )
        case "always":
            return f"Keep it on at these sizes: {command}. {_ADVICE_BY_LIMIT[limit]}"
        case "never" if levels[0].batch > 1:
            return f"Any crossing lies below {levels[0].batch}: sweep smaller batches."
        case "never":
            return (
                f"Run {command}. If these prompts match your traffic, launch without speculation "
                "next time: that also drops the drafter's remaining work and its memory."
            )
        case "irregular":
            return (
                f"{command} has the smallest worst-case loss. To rule out noise, raise --repeats."
            )
        case "unclear":
            return "Raise --repeats and --tokens, on a server and a host that are otherwise idle."


def warnings(levels: Sequence[Level]) -> list[str]:
    """Return the reasons to distrust the measurements."""
    notes = []
    if len(levels[0].on.runs) == 1:
        notes.append("with one repeat the noise is unknown, so a narrow win may be chance")
    if all(level.on.tokens_per_step <= 1.01 for level in levels):
        notes.append(
            "almost no draft token was accepted, so the replies cannot show that drafting was on; "
            "check that the draft model suits the target and the prompts"
        )
    if any(level.tuned for level in levels) and (
        missed := [level.batch for level in levels if not level.tuned]
    ):
        notes.append(f"in the last pass the server could not run batch {listed(missed)}")
    if short := [
        level.batch for level in levels if level.share is not None and level.share < _GOAL
    ]:
        notes.append(
            f"the last pass is below {_GOAL:.0%} of the faster setting at batch {listed(short)}; "
            "if the spread is as large as the gap, raise --repeats and --tokens"
        )
    return notes


def listed(batches: Sequence[int]) -> str:
    return ", ".join(map(str, batches))


def _losses(levels: Sequence[Level], threshold: int) -> list[float]:
    """Return the fraction of throughput that a threshold loses at each level, worst first."""
    losses = (
        1 - (level.on if level.batch <= threshold else level.off).median / level.best
        for level in levels
    )
    return sorted(losses, reverse=True)
