"""auto [SEEDS]: the threshold `auto` in simulated engines, against fixed thresholds.

Only the controller is real. Step times come from the curves below, with noise.
"""

import random
import runpy
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

CONTROLLER = Path(__file__).parents[1] / "patches/spec_disable/shared/controller.py"
Controller = runpy.run_path(str(CONTROLLER))["Controller"]
SIZES = [1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256]
DRAFTS = 3
Traffic = Callable[[float], tuple[int, float]]
"""At each time: the batch size, and the chance that a draft is accepted if those before it were."""


@dataclass(frozen=True)
class Curve:
    """Milliseconds a step, at each batch size."""

    without_drafts: Callable[[int], float]
    with_drafts: Callable[[int], float]
    acceptance: float
    sizes: Iterable[int] = tuple(SIZES)


def tokens_a_step(acceptance: float) -> float:
    return sum(acceptance**accepted for accepted in range(DRAFTS + 1))


CURVES = {
    "a 7B model": Curve(lambda n: 4.7 + 0.025 * n, lambda n: 5.8 + 0.09 * n, 0.6),
    # At 32 requests: 773 tokens a second without speculation, and 354 with it.
    "levels off at 354 tok/s": Curve(
        lambda n: 14 + 0.856 * n, lambda n: max(22, 2.825 * tokens_a_step(0.7) * n), 0.7, SIZES[:10]
    ),
    "always pays": Curve(lambda n: 20 + 0.02 * n, lambda n: 24 + 0.04 * n, 0.8),
    "never pays": Curve(lambda n: 8 + 0.05 * n, lambda n: 10 + 0.12 * n, 0.1),
    "a tie at every size": Curve(
        lambda n: 6 + 0.05 * n, lambda n: tokens_a_step(0.5) * (6 + 0.05 * n), 0.5
    ),
    "steps of graph padding": Curve(
        lambda n: 6 + 0.6 * -(-n // 32), lambda n: 5 + 2.8 * -(-n // 32), 0.6
    ),
}


class Fixed:
    prefers_drafts = True

    def __init__(self, threshold: int) -> None:
        self.threshold = threshold

    def drafts(self, size: int) -> bool:
        return size <= self.threshold

    def record(self, *step: object) -> None:
        pass


@dataclass
class Outcome:
    tokens_a_second: float
    tokens_by_minute: Counter[int]
    changes_of_mind: int
    """At the size of the step before, and not counting probes."""


def simulate(policy: Any, curve: Curve, traffic: Traffic, seconds: float, seed: int) -> Outcome:
    """As with overlap scheduling, the policy hears of a step only after it has chosen the next.

    Times vary by 5%, and one step in a hundred takes three times as long. A switch costs 1 ms.
    """
    chance, now, made, changes = random.Random(seed), 0.0, Counter[int](), 0
    unreported: deque[tuple[int, bool, float, int]] = deque()
    drafted, last_choice = False, (0, False)
    while now < seconds:
        size, acceptance = traffic(now)
        drafted, drafted_before = policy.drafts(size), drafted
        milliseconds = (curve.with_drafts if drafted else curve.without_drafts)(size)
        milliseconds *= chance.lognormvariate(0, 0.05) * (3 if chance.random() < 0.01 else 1)
        duration = (milliseconds + (drafted != drafted_before)) / 1000
        tokens = size + (accepted_drafts(size, acceptance, chance) if drafted else 0)
        made[int(now // 60)] += tokens
        now += duration
        unreported.append((size, drafted, duration, tokens))
        if len(unreported) > 1:
            policy.record(*unreported.popleft())
        choice = size, policy.prefers_drafts
        changes += choice == (last_choice[0], not last_choice[1])
        last_choice = choice
    return Outcome(made.total() / now, made, changes)


def accepted_drafts(requests: int, acceptance: float, chance: random.Random) -> int:
    total = 0
    for _ in range(DRAFTS):
        requests = sum(chance.random() < acceptance for _ in range(requests))
        total += requests
    return total


def steady(curve: Curve, size: int, seed: int) -> tuple[float, int]:
    """The share of the better side in the first minute, from a cold start, and changes of mind."""

    def run(policy: Any) -> Outcome:
        return simulate(policy, curve, lambda now: (size, curve.acceptance), 60, seed)

    auto = run(Controller())
    plain = size / curve.without_drafts(size)
    is_worth_it = size * tokens_a_step(curve.acceptance) / curve.with_drafts(size) > plain
    best = run(Fixed(size if is_worth_it else 0))
    return auto.tokens_a_second / best.tokens_a_second, auto.changes_of_mind


def changing_traffic(curve: Curve, seed: int) -> Traffic:
    """Five loads, each with a minute of predictable text and a minute of unpredictable text."""
    chance = random.Random(seed)
    loads = chance.sample(list(curve.sizes), 5)

    def at(now: float) -> tuple[int, float]:
        minute = int(now // 60)
        size = round(loads[minute // 2 % len(loads)] * chance.uniform(0.85, 1.15))
        return max(size, 1), (0.9, 0.1)[minute % 2]

    return at


def changing(curve: Curve, seed: int) -> float:
    """Throughput over that of the best fixed threshold, chosen with hindsight."""

    def rate(policy: Any) -> float:
        outcome = simulate(policy, curve, changing_traffic(curve, seed), 600, seed)
        return geometric_mean(outcome.tokens_by_minute.values())  # light loads count as much

    return rate(Controller()) / max(rate(Fixed(size)) for size in [0, *curve.sizes, 1000])


def main(seeds: int) -> None:
    print(f"{'curve':26}{'worst of best':>14}{'at':>5}{'most changes':>14}{'changing traffic':>18}")
    for name, curve in CURVES.items():
        runs = [(*steady(curve, size, seed), size) for size in curve.sizes for seed in range(seeds)]
        share, _, size = min(runs)
        changes = max(changes for _, changes, _ in runs)
        gain = min(changing(curve, seed) for seed in range(seeds))
        print(f"{name:26}{share:14.1%}{size:5}{changes:14}{gain:17.2f}x", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
