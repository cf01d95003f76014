"""Which batch sizes a sweep measures: up through the planned ones, then around the crossing."""

from collections.abc import Sequence
from contextlib import suppress

from patchkit.host.errors import refusal
from patchkit.tuning.advice import Limit
from patchkit.tuning.bench import BatchNotHeld, Bench
from patchkit.tuning.crossing import Level, doubling, next_batch

_DEFAULT_MAX_BATCH = 512


def planned_batches(
    batches: Sequence[int] | None, max_batch: int | None, cap: int | None, notes: list[str]
) -> list[int]:
    asked = max(batches) if batches else max_batch
    top = asked or _DEFAULT_MAX_BATCH
    top = min(top, cap or top)
    if asked and asked > top:
        notes.append(f"the server runs at most {cap} requests at once, so the sweep ends there")
    return sorted({min(batch, top) for batch in batches}) if batches else doubling(top)


def climb(bench: Bench, planned: Sequence[int], notes: list[str]) -> tuple[list[Level], Limit]:
    levels: list[Level] = []
    for batch in bench.counting(planned):
        try:
            levels.append(bench.compare(batch))
        except BatchNotHeld:
            cause = f"the server did not keep a batch of {batch} decoding together"
            remedy = (
                "if its KV cache is full, lower --tokens or shorten the prompts; if requests "
                "finish before the last one starts, raise --tokens"
            )
            if not levels:
                raise refusal(cause, remedy) from None
            notes.append(f"{cause}, so the sweep ends at {levels[-1].batch}; {remedy}")
            return levels, "capacity"
    return levels, "cap" if planned[-1] == bench.server.info.max_running_requests else "options"


def refine(bench: Bench, levels: list[Level]) -> list[Level]:
    with suppress(BatchNotHeld):
        while batch := next_batch(levels):
            levels = sorted([*levels, bench.compare(batch)], key=lambda level: level.batch)
    return levels
