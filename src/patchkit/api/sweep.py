"""Measuring the batch size above which speculation slows a running server down."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from patchkit.host.errors import Problem, refusal
from patchkit.host.progress import Progress, Step, silent
from patchkit.tuning.bench import Bench, measure_batches, other_requests, planned_batches, refine
from patchkit.tuning.crossing import Level, Limit, Outcome, advice, finding, judge, listed, warnings
from patchkit.tuning.frameworks import find_server
from patchkit.tuning.http_client import connect
from patchkit.tuning.prompts import as_inputs, builtin_prompts, question, read_prompts
from patchkit.tuning.server import Server, ServerInfo, restoring
from patchkit.tuning.setting import Setting

_DEFAULT_TOKENS = 256
_MIN_TOKENS = 16


@dataclass(frozen=True)
class SweepResult:
    """The result of `sweep`. `threshold` is the recommended setting.

    The server's threshold is back at `original`, unless `not_restored` is set.
    """

    server: ServerInfo
    tokens: int
    levels: Sequence[Level]
    outcome: Outcome
    threshold: Setting | None
    limit: Limit
    finding: str
    advice: str
    original: Setting
    not_restored: Problem | None
    notes: Sequence[str]

    @property
    def worst_share(self) -> float | None:
        """The recommended threshold's lowest throughput, as a fraction of the faster setting's."""
        return min((level.share for level in self.levels if level.share is not None), default=None)


def sweep(
    url: str,
    *,
    prompts: str | os.PathLike[str] | None = None,
    batches: Sequence[int] | None = None,
    max_batch: int | None = None,
    tokens: int | None = None,
    temperature: float = 0.0,
    repeats: int = 3,
    allow_traffic: bool = False,
    progress: Progress = silent,
) -> SweepResult:
    """Measure a running server with speculation on and off, and find where they cross."""
    _check_options(batches, max_batch, tokens, temperature, repeats)
    pool = [*map(question, builtin_prompts())] if prompts is None else read_prompts(Path(prompts))
    notes: list[str] = []
    with connect(url) as connection:
        progress(Step("asking the server"))
        server = find_server(connection)
        server.require_patch()
        info, original = server.info, server.threshold()
        server.require_live_threshold()
        planned = planned_batches(batches, max_batch, info.max_running_requests, notes)
        _check_traffic(server, allow_traffic, notes)
        progress(Step("preparing the prompts"))
        inputs = as_inputs(pool[: planned[-1] * info.ranks * repeats], server, notes)
        tokens = tokens or min(_DEFAULT_TOKENS, (info.max_prompt_tokens or 2**20) // 2)
        bench = Bench(server, inputs, tokens, temperature, repeats, not allow_traffic, progress)
        with restoring(server, original) as not_restored:
            levels, limit = measure_batches(bench, planned, notes)
            if batches is None:
                levels = refine(bench, levels)
            verdict = judge(levels)
            if isinstance(verdict.threshold, int):
                levels = [
                    bench.confirm(level, verdict.threshold) for level in bench.counting(levels)
                ]
    if len(inputs) < levels[-1].batch:
        notes.append(
            f"batches above {len(inputs)} repeat prompts, which makes them cheaper than real ones"
        )
    if bench.disturbed:
        notes.append(f"other traffic may have skewed batch {listed(sorted(bench.disturbed))}")
    return SweepResult(
        server=info,
        tokens=tokens,
        levels=levels,
        outcome=verdict.outcome,
        threshold=verdict.threshold,
        limit=limit,
        finding=finding(levels, verdict),
        advice=advice(levels, verdict, limit, info.url),
        original=original,
        not_restored=not_restored[0] if not_restored else None,
        notes=notes + warnings(levels),
    )


def _check_options(
    batches: Sequence[int] | None,
    max_batch: int | None,
    tokens: int | None,
    temperature: float,
    repeats: int,
) -> None:
    if batches is not None and max_batch is not None:
        raise refusal("--batches cannot be used with --max-batch", "pass only one of them")
    for option, value, minimum in (
        ("--batches", None if batches is None else min(batches, default=0), 1),
        ("--max-batch", max_batch, 1),
        ("--tokens", tokens, _MIN_TOKENS),
        ("--temperature", temperature, 0),
        ("--repeats", repeats, 1),
    ):
        if value is not None and not minimum <= value < math.inf:
            raise refusal(f"{option} cannot be {value}", f"use {minimum} or more")


def _check_traffic(server: Server, allowed: bool, notes: list[str]) -> None:
    if allowed:
        notes.append("other traffic was allowed, so the real batches may be larger than shown")
    elif (count := other_requests(server)) is None:
        notes.append("the server does not report its load, so other traffic would go unnoticed")
    elif count:
        raise refusal(
            f"the server is busy with other requests ({count})",
            "take it out of rotation first, or pass --allow-traffic",
            "A sweep would slow those requests, and they would skew its results.",
            place=server.info.url,
        )
