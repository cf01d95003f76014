"""Throughput from timed replies, and the threshold from throughputs. No server, no clock."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from patchkit.tuning.crossing import Level, Rate, Verdict, doubling, judge, next_batch
from patchkit.tuning.server import Reply, Sample, throughput, tokens_per_step


def level(batch, on, off=(100, 100, 100)):
    return Level(batch, Rate(on if isinstance(on, tuple) else (on,) * 3), Rate(off))


def refined(measure, top):
    levels = [measure(batch) for batch in doubling(top)]
    while batch := next_batch(levels):
        assert batch not in [level.batch for level in levels]
        levels = sorted([*levels, measure(batch)], key=lambda level: level.batch)
    return levels


def reply(*samples, **options):
    return Reply([Sample(*sample) for sample in samples], **options)


def test_prefill_and_ramp_down_are_left_out():
    # Alone, a request makes 10 tokens a second. Together, from second 5 to 9, each makes 2.
    early = reply((0, 1), (1, 11), (6, 13), (7, 15), (8, 17), (9, 18))
    late = reply((5, 1), (6, 3), (8, 7), (9, 9), (10, 19), (11, 20))

    assert throughput([early, late]) == pytest.approx(4)


def test_a_batch_that_was_never_whole_has_no_throughput():
    first, queued = reply((0, 1), (1, 2), (2, 3)), reply((3, 1), (4, 2), (5, 3))

    assert throughput([first, first]) == 2
    assert throughput([first, queued]) is None
    assert throughput([first, reply((0, 1), (1, 2), (2, 3), retracted=True)]) is None


def test_tokens_per_step_leaves_out_the_token_from_prefill():
    assert tokens_per_step([reply((0, 1), (1, 9), steps=8)]) == 1
    assert tokens_per_step([reply((0, 9), steps=3), reply((0, 9), steps=1)]) == 4
    assert tokens_per_step([reply((0, 9))]) is None


@pytest.mark.parametrize(
    ("speeds", "outcome", "threshold"),
    [
        ((150, 120, 80, 50), "crossing", 2),
        ((150, 101, 99, 50), "crossing", 2),
        ((150, 101, 101, 50), "crossing", 4),
        ((150, 140, 130, 100), "always", "always"),
        ((99, 90, 80, 70), "never", "never"),
        ((101, 99, 100, 101), "unclear", None),
        (((90, 120, 130),) * 4, "unclear", None),
        ((150, 95, 130, 50), "irregular", 4),
        ((150, 60, 105, 50), "irregular", 1),
        ((90, 95, 130, 150), "irregular", "always"),
        ((50, 60, 105, 70), "irregular", "never"),
    ],
)
def test_verdicts(speeds, outcome, threshold):
    levels = [level(batch, on) for batch, on in zip((1, 2, 4, 8), speeds, strict=True)]

    assert judge(levels) == Verdict(outcome, threshold)


def test_repeats_are_compared_in_pairs_since_their_prompts_differ():
    assert level(1, on=(110, 220, 330), off=(100, 200, 300)).faster == "on"
    assert level(1, on=(330, 220, 110), off=(100, 200, 300)).faster == "tie"


@given(st.floats(2, 400), st.floats(0.2, 0.9), st.integers(600, 2000))
def test_the_threshold_is_near_the_true_crossing_and_meets_the_goal_at_every_size(
    crossing, steepness, top
):
    def speedup(batch):
        return (crossing / batch) ** (steepness * 0.8)

    levels = refined(lambda batch: level(batch, 100 * speedup(batch)), top)

    verdict = judge(levels)
    assert verdict.outcome == "crossing"
    assert abs(crossing - verdict.threshold) <= max(1, crossing / 16)
    assert len(levels) <= len(doubling(top)) + 5
    for batch in range(1, top + 1):
        chosen = speedup(batch) if batch <= verdict.threshold else 1
        assert chosen / max(speedup(batch), 1) >= 0.95


@given(st.floats(3, 200), st.randoms(use_true_random=False))
def test_noise_costs_no_more_than_its_own_size(crossing, chance):
    def measure(batch):
        on = tuple(100 * (crossing / batch) ** 0.5 * chance.uniform(0.97, 1.03) for _ in range(3))
        return level(batch, on)

    threshold = judge(refined(measure, 512)).threshold

    assert (threshold / crossing) ** 0.5 <= 1.04
    assert (crossing / (threshold + 1)) ** 0.5 <= 1.07


@given(st.randoms(use_true_random=False), st.integers(1, 300))
def test_refinement_ends_on_any_figures(chance, top):
    levels = refined(lambda batch: level(batch, chance.uniform(50, 150)), top)

    threshold = judge(levels).threshold
    assert levels[-1].batch == top
    assert not isinstance(threshold, int) or threshold in [level.batch for level in levels[:-1]]
