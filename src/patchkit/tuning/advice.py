"""What a sweep found, and what to do about it, in words."""

from collections.abc import Sequence
from typing import Literal

from patchkit.tuning.crossing import GOAL, Level, Verdict

# What ended the sweep: the server's request cap, a batch that it could not hold, or the options.
Limit = Literal["cap", "capacity", "options"]

_TO_GO_FURTHER: dict[Limit, str] = {
    "cap": "The server's cap on running requests ended the sweep, not the hardware. If you raise "
    "--max-running-requests, sweep again.",
    "capacity": "The server did not hold the next batch. If it will, sweep again there.",
    "options": "If you serve larger batches, sweep them with --max-batch.",
}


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
    if short := [it.batch for it in levels if it.share is not None and it.share < GOAL]:
        notes.append(
            f"the last pass is below {GOAL:.0%} of the better side at batch {listed(short)}; "
            "if the spread is as large as the gap, raise --repeats and --tokens"
        )
    return notes


def listed(batches: Sequence[int]) -> str:
    return ", ".join(map(str, batches))
