"""auto [SEEDS]: the threshold `auto` in simulated engines, against the best fixed threshold.

Only the policy and the controller are real. Step times come from the curves below, with noise.
The noise misleads the controller, but is left out of the score, as is the time of prefills.
"""

import logging
import random
import runpy
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate
from math import ceil, exp, log, sin, sqrt, tau
from pathlib import Path
from statistics import median
from typing import Any

SHARED = Path(__file__).parents[1] / "patches/spec_disable/shared"
Controller = runpy.run_path(str(SHARED / "controller.py"))["Controller"]
Policy = runpy.run_path(str(SHARED / "policy.py"))["Policy"]
SIZES = [1, 2, 4, 8, 16, 32, 64, 128, 256]
FIRST_SEED = 9000  # the controller's constants were chosen on lower ones
SWITCH_SECONDS = 0.001
ANSWER_TOKENS = 256
DRAFTER_SHARE = 0.3  # of what drafts add to a step; the rest is their verification
SILENT = logging.Logger("silent", logging.ERROR)
Traffic = Callable[[float], tuple[int, float]]
"""At each time: the batch size, and the chance that a draft is accepted if those before it were."""


@dataclass(frozen=True)
class Curve:
    """Milliseconds a step, at each batch size."""

    without_drafts: Callable[[int], float]
    with_drafts: Callable[[int], float]
    acceptance: float
    drafts: int = 3


@cache
def tokens_a_request(acceptance: float, drafts: int = 3) -> tuple[float, float]:
    """Their mean and variance, in a step with drafts."""
    reached = [acceptance**accepted for accepted in range(drafts + 1)]
    square = sum((2 * accepted + 1) * chance for accepted, chance in enumerate(reached))
    return sum(reached), square - sum(reached) ** 2


# The controller's constants were chosen on these.
CURVES = {
    "a 7B model": Curve(lambda n: 4.7 + 0.025 * n, lambda n: 5.8 + 0.09 * n, 0.6),
    # At 32 requests: 773 tokens a second without speculation, and 354 with it.
    "levels off at 354 tok/s": Curve(
        lambda n: 14 + 0.856 * n, lambda n: max(22, 2.825 * tokens_a_request(0.7)[0] * n), 0.7
    ),
    "always pays": Curve(lambda n: 20 + 0.02 * n, lambda n: 24 + 0.04 * n, 0.8),
    "never pays": Curve(lambda n: 8 + 0.05 * n, lambda n: 10 + 0.12 * n, 0.1),
    "a tie at every size": Curve(
        lambda n: 6 + 0.05 * n, lambda n: tokens_a_request(0.5)[0] * (6 + 0.05 * n), 0.5
    ),
    "steps of graph padding": Curve(
        lambda n: 6 + 0.6 * ceil(n / 32), lambda n: 5 + 2.8 * ceil(n / 32), 0.6
    ),
}


def random_curve(seed: int) -> Curve:
    """A pass is bound by memory up to some number of tokens, and by arithmetic from there."""
    chance = random.Random(seed)
    weights_ms = exp(chance.uniform(log(5), log(50)))
    knee_tokens = exp(chance.uniform(log(32), log(512)))
    attention_ms = weights_ms * chance.uniform(0.001, 0.01)
    drafts, draft_pass_share = chance.randint(1, 7), chance.uniform(0.02, 0.15)

    def step(size: int, drafts: int) -> float:
        target = weights_ms * max(1, size * (drafts + 1) / knee_tokens) + attention_ms * size
        return target + max(drafts, 1) * draft_pass_share * (weights_ms + attention_ms * size)

    acceptance = chance.uniform(0.2, 0.9)
    return Curve(partial(step, drafts=0), partial(step, drafts=drafts), acceptance, drafts)


@dataclass(frozen=True)
class Conditions:
    noise: float = 0.05
    stalls: float = 0.01
    """The share of steps that take at least twice as long, with a Pareto tail."""
    prefills: str = ""
    """Each finished answer brings one, "between" decode steps as on SGLang, or "within" one."""
    verifies_later: bool = False
    """As on vLLM, the step after one with drafts has their tokens, and most of their cost."""
    drift: float = 1.0
    """The batch swings between its size over this and its size times this."""


CONDITIONS = {
    "1% noise": Conditions(noise=0.01, stalls=0),
    "5% noise": Conditions(),
    "15% noise": Conditions(noise=0.15, stalls=0.05),
    "like SGLang": Conditions(prefills="between"),
    "like vLLM": Conditions(prefills="within", verifies_later=True),
    "drifting batch": Conditions(drift=1.5),
}


@dataclass
class Outcome:
    share: float
    """Throughput over that of the best fixed threshold, of all that there are, in hindsight."""
    ceiling: float
    """The same for a policy that is always on the faster side."""
    changes_of_mind: int
    """At the size of the step before, and not counting probes."""


class Engine:
    """As with overlap scheduling, the policy hears of a step only after it has chosen the next."""

    def __init__(self, curve: Curve, conditions: Conditions, seed: int) -> None:
        self.curve, self.conditions, self.chance = curve, conditions, random.Random(seed)
        self.controller = Controller()
        self.policy = Policy(
            "auto", self.controller, SILENT, verifies_later=conditions.verifies_later
        )
        self.now = 0.0  # in seconds of decoding, without noise
        self._clock, self._drafted = 0.0, False
        self._unreported: deque[tuple[float, Callable[[], Any]]] = deque()

    def perf_counter(self) -> float:
        return self._clock

    monotonic = perf_counter

    def run(self, traffic: Traffic, seconds: float) -> Outcome:
        """Each moment is scored against the faster side, so light loads count as much as heavy."""
        Policy.drafts.__globals__["time"] = self
        earned, changes, last_choice = 0.0, 0, (0, False)
        earned_with: dict[int, float] = defaultdict(float)
        earned_without: dict[int, float] = defaultdict(float)
        start = self.now
        while self.now < start + seconds:
            size, acceptance = traffic(self.now)
            drafted = self.policy.drafts(size)
            plain, drafting = self.curve.without_drafts(size), self.curve.with_drafts(size)
            gain = tokens_a_request(acceptance, self.curve.drafts)[0] * plain / drafting
            useful = (drafting if drafted else plain) / 1000
            duration = useful + (SWITCH_SECONDS if drafted != self._drafted else 0.0)
            self._step(size, acceptance, drafted, duration)
            earned += useful * (gain if drafted else 1) / max(gain, 1)
            earned_with[size] += duration * gain / max(gain, 1)
            earned_without[size] += duration / max(gain, 1)
            choice = size, self.controller.prefers_drafts
            changes += choice == (last_choice[0], not last_choice[1])
            last_choice = choice
        gains = (earned_with[size] - earned_without[size] for size in sorted(earned_with))
        best = max(accumulate(gains, initial=sum(earned_without.values())))
        return Outcome(earned / best, (self.now - start) / best, changes)

    def _step(self, size: int, acceptance: float, drafted: bool, duration: float) -> None:
        chance, conditions = self.chance, self.conditions
        self.now += duration
        verified = self._drafted if conditions.verifies_later else drafted
        added = (self.curve.with_drafts(size) - self.curve.without_drafts(size)) / 1000
        duration += (verified - drafted) * (1 - DRAFTER_SHARE) * added
        duration *= exp(chance.gauss(0, conditions.noise))
        if chance.random() < conditions.stalls:
            duration *= 2 * chance.paretovariate(1.5)
        tokens = self._tokens(size, acceptance) if verified else size
        self._drafted = drafted
        result = duration, partial(self.policy.decode_finished, size, drafted, tokens)
        while self._unreported:
            elapsed, report = self._unreported.popleft()
            self._clock += elapsed
            report()
        if not conditions.prefills or chance.random() < exp(-tokens / ANSWER_TOKENS):
            self._unreported.append(result)
            return
        prefill = chance.uniform(1, 10) * self.curve.without_drafts(1) / 1000
        if conditions.prefills == "between":
            self._unreported += [result, (prefill, self.policy.prefill_finished)]
        else:
            mixed = partial(self.policy.prefill_finished, drafted)
            self._unreported.append((duration + prefill, mixed))

    def _tokens(self, size: int, acceptance: float) -> int:
        drafts = self.curve.drafts
        if size > 8:
            mean, variance = tokens_a_request(acceptance, drafts)
            return max(size, round(self.chance.gauss(size * mean, sqrt(size * variance))))
        runs = (int(log(1 - self.chance.random(), acceptance)) for _ in range(size))
        return size + sum(min(run, drafts) for run in runs)


def steady(curve: Curve, conditions: Conditions, size: int, seed: int) -> Outcome:
    """The first minute, from a cold start."""
    chance = random.Random(f"traffic {seed}")
    period, phase = chance.uniform(5, 40), chance.random()

    def traffic(now: float) -> tuple[int, float]:
        swing = sin(tau * (now / period + phase)) + chance.uniform(-0.2, 0.2)
        return max(round(size * conditions.drift**swing), 1), curve.acceptance

    return Engine(curve, conditions, seed).run(traffic, 60)


def changing(curve: Curve, conditions: Conditions, seed: int) -> Outcome:
    """Three loads, each with a minute of predictable text and a minute of unpredictable text."""
    chance = random.Random(f"traffic {seed}")
    loads = [chance.choice(SIZES[start : start + 3]) for start in (0, 3, 6)]
    chance.shuffle(loads)

    def traffic(now: float) -> tuple[int, float]:
        minute = int(now // 60)
        size = loads[minute // 2] * conditions.drift ** sin(now / 3) * chance.uniform(0.9, 1.1)
        return max(round(size), 1), (0.9, 0.1)[minute % 2]

    return Engine(curve, conditions, seed).run(traffic, 360)


def report(name: str, cases: list[tuple[Curve, Conditions, int]]) -> None:
    runs = [
        (steady(curve, conditions, size, 1000 * seed + size), size, conditions)
        for curve, conditions, seed in cases
        for size in SIZES
    ]
    shares = [outcome.share for outcome, _, _ in runs]
    misses = Counter(size for outcome, size, _ in runs if outcome.share < 0.97)
    # A batch that drifts across the crossing should change sides.
    changes = max((run.changes_of_mind for run, _, its in runs if its.drift == 1), default="-")
    gains = [changing(*case) for case in cases]
    losses = [outcome for outcome in gains if outcome.share <= 1]
    print(
        f"{name:26}{median(shares):7.1%}{min(shares):7.1%}{changes:>8}"
        f"{median(run.share for run in gains):9.3f}{min(run.share for run in gains):7.3f}"
        f"  {misses.total()} of {len(runs)} under 97%",
        *(f"({count} at {size})" for size, count in sorted(misses.items())),
        f"and {len(losses)} of {len(gains)} under the best N",
        *([f"(ceiling {max(run.ceiling for run in losses):.3f})"] if losses else []),
        flush=True,
    )


def main(count: int) -> None:
    print(f"{'':27}{'steady load':24}changing")
    print(f"{'':27}median  worst changes   median  worst")
    seeds = range(FIRST_SEED, FIRST_SEED + count)
    for name, curve in CURVES.items():
        report(name, [(curve, its, seed) for its in CONDITIONS.values() for seed in seeds])
    seeds = range(FIRST_SEED, FIRST_SEED + 8 * count)
    for name, conditions in CONDITIONS.items():
        report(f"random, {name}", [(random_curve(seed), conditions, seed) for seed in seeds])


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
