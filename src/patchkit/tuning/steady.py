"""From the timed replies of one batch to its steady decode throughput. Reads no clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Sample(NamedTuple):
    seconds: float
    tokens: int


@dataclass(frozen=True)
class Reply:
    """One request's progress. `steps` is the server's count of verify passes, 0 if it gave none."""

    samples: Sequence[Sample]
    steps: int = 0
    retracted: bool = False


def throughput(replies: Sequence[Reply]) -> float | None:
    """Tokens a second while every request was decoding, or None if they never all were.

    That span runs from the last first token to the first finish, so it holds neither prefill nor
    the smaller batches at either end.
    """
    if any(reply.retracted for reply in replies):
        return None
    start = max(reply.samples[0].seconds for reply in replies)
    end = min(reply.samples[-1].seconds for reply in replies)
    tokens, seconds = 0, 0.0
    for reply in replies:
        # The final step is cut short at the length limit, which would count against speculation.
        if inside := [it for it in reply.samples[:-1] if start <= it.seconds <= end]:
            tokens += inside[-1].tokens - inside[0].tokens
            seconds += inside[-1].seconds - inside[0].seconds
    return len(replies) * tokens / seconds if tokens and seconds else None


def tokens_per_step(replies: Sequence[Reply]) -> float | None:
    """1 without speculation, more with it, and None if the server counted no verify pass."""
    counted = [reply for reply in replies if reply.steps]
    decoded = sum(reply.samples[-1].tokens - 1 for reply in counted)  # prefill gives the first
    return decoded / sum(reply.steps for reply in counted) if counted else None
