"""Running the sweep: choosing batch sizes and prompts, and sanity-checking the replies.

A run starts its whole batch at once. Each size is warmed up, and each repeat takes other prompts.
The sweep stops if the server's count of steps disagrees with the setting, and ends at the previous
size if the server queues or retracts part of a batch. It looks for other requests before it starts
and after each run, so short ones can go unseen.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from statistics import mean
from typing import TypeVar

from patchkit.host.errors import refusal
from patchkit.host.progress import Progress, Step
from patchkit.tuning.crossing import Level, Limit, Rate, doubling, next_batch
from patchkit.tuning.http_client import Json
from patchkit.tuning.server import Reply, Server, throughput, tokens_per_step
from patchkit.tuning.setting import Setting

_WARM_UP_TOKENS = 16
_SETTLE_TRIES, _SETTLE_SECONDS = 12, 0.25
_LABELS: dict[Setting, str] = {"always": "speculation on", "never": "speculation off"}
T = TypeVar("T")

_DEFAULT_MAX_BATCH = 512


class BatchNotHeld(Exception):
    """The server never decoded all the requests together."""


@dataclass
class Bench:
    """Measures a server's throughput at given batch sizes."""

    server: Server
    inputs: Sequence[Json]
    tokens: int
    temperature: float
    repeats: int
    watch_traffic: bool
    progress: Progress
    disturbed: set[int] = field(default_factory=set)  # batch sizes that met other traffic
    _position: tuple[int, int | None] = (0, None)

    def counting(self, items: Sequence[T]) -> Iterator[T]:
        """Yield the items, one per batch size, and track the position for progress reports."""
        for done, item in enumerate(items):
            self._position = done, len(items)
            yield item
        self._position = 0, None

    def compare(self, batch: int) -> Level:
        """Measure speculation on and off with the same prompts, alternating which goes first."""
        settings = list(_LABELS)
        for setting in settings:  # a new shape can compile kernels
            self._generate(batch, setting, 0, min(self.tokens, _WARM_UP_TOKENS), "warming up")
        runs: dict[Setting, list[Rate]] = {setting: [] for setting in settings}
        for repeat in range(self.repeats):
            for setting in settings[::-1] if repeat % 2 else settings:
                runs[setting].append(self._run(batch, setting, repeat))
        return Level(batch, on=_combine(runs["always"]), off=_combine(runs["never"]))

    def confirm(self, level: Level, threshold: int) -> Level:
        """Measure the level again, with the server set to the recommended threshold."""
        try:
            runs = [self._run(level.batch, threshold, repeat) for repeat in range(self.repeats)]
        except BatchNotHeld:
            return level
        return replace(level, tuned=_combine(runs))

    def _run(self, batch: int, setting: Setting, repeat: int) -> Rate:
        what = f"run {repeat + 1} of {self.repeats}"
        replies = self._generate(batch, setting, repeat, self.tokens, what)
        if self.watch_traffic and other_requests(self.server):
            self.disturbed.add(batch)
        if (rate := throughput(replies)) is None:
            raise BatchNotHeld
        return Rate([rate], tokens_per_step(replies) or 1.0)

    def _generate(
        self, batch: int, setting: Setting, repeat: int, tokens: int, what: str
    ) -> list[Reply]:
        side = _LABELS.get(setting, f"N = {setting}")
        self.progress(Step(f"batch {batch}, {side}: {what}", *self._position, unit="sizes"))
        self.server.set_threshold(setting)
        count = batch * self.server.info.ranks
        inputs = [self.inputs[(repeat * count + n) % len(self.inputs)] for n in range(count)]
        replies = self.server.generate(inputs, tokens, self.temperature)
        _check_setting_took_effect(setting, tokens_per_step(replies))
        return replies


def other_requests(server: Server) -> int | None:
    """Count other requests in flight. Retry briefly, because the server's count lags."""
    for _ in range(_SETTLE_TRIES):
        if not (count := server.requests_in_flight()):
            break
        time.sleep(_SETTLE_SECONDS)
    return count


def planned_batches(
    batches: Sequence[int] | None, max_batch: int | None, cap: int | None, notes: list[str]
) -> list[int]:
    """Return the batch sizes to measure, up to the server's `cap` on running requests."""
    asked = max(batches) if batches else max_batch
    top = asked or _DEFAULT_MAX_BATCH
    top = min(top, cap or top)
    if asked and asked > top:
        notes.append(f"the server runs at most {cap} requests at once, so the sweep ends there")
    return sorted({min(batch, top) for batch in batches}) if batches else doubling(top)


def measure_batches(
    bench: Bench, planned: Sequence[int], notes: list[str]
) -> tuple[list[Level], Limit]:
    """Measure each planned batch size. Return the levels, and what ended the sweep."""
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
    """Measure more batch sizes around the crossing, by bisection."""
    with suppress(BatchNotHeld):
        while batch := next_batch(levels):
            levels = sorted([*levels, bench.compare(batch)], key=lambda level: level.batch)
    return levels


def _check_setting_took_effect(setting: Setting, per_step: float | None) -> None:
    """Raise unless the replies show that speculation was really on or off."""
    if setting == "always" and per_step is None:
        cause = "speculation was switched on, but the replies count no verify step"
    elif setting == "never" and per_step is not None and per_step > 1.01:
        cause = f"speculation was switched off, but a step still gave {per_step:.2f} tokens"
    else:
        return
    raise refusal(
        cause, "check that nobody else changes the threshold, and that the URL leads to one server"
    )


def _combine(rates: Sequence[Rate]) -> Rate:
    return Rate([rate.median for rate in rates], mean(rate.tokens_per_step for rate in rates))
