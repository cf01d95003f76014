"""The controller behind the threshold `auto`, in the simulated engines of its benchmark."""

import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

auto = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/auto.py")))
SEVEN_B, LEVELS_OFF = auto.CURVES["a 7B model"], auto.CURVES["levels off at 354 tok/s"]
CALM = auto.CONDITIONS["5% noise"]


def at(size, acceptance):
    return lambda now: (size, acceptance)


@pytest.mark.parametrize("conditions", auto.CONDITIONS)
@pytest.mark.parametrize("curve", auto.CURVES)
def test_steady_load_gets_the_better_side_within_a_minute_and_does_not_flap(curve, conditions):
    for size in (1, 32):
        outcome = auto.steady(auto.CURVES[curve], auto.CONDITIONS[conditions], size, seed=size)

        assert outcome.share >= 0.97
        assert outcome.changes_of_mind <= 4


@pytest.mark.parametrize("conditions", auto.CONDITIONS)
def test_changing_traffic_beats_every_fixed_threshold(conditions):
    assert auto.changing(LEVELS_OFF, auto.CONDITIONS[conditions], seed=1).share > 1


@pytest.mark.parametrize("conditions", ["like SGLang", "like vLLM"])
def test_a_large_batch_with_a_prefill_at_most_steps_stops_drafting(conditions):
    engine = auto.Engine(LEVELS_OFF, auto.CONDITIONS[conditions], seed=1)
    engine.run(lambda now: (min(1 + int(4 * now), 256), 0.7), 64)

    assert engine.run(at(256, 0.7), 600).share >= 0.97


@pytest.mark.parametrize("verifies_later", [False, True])
@pytest.mark.parametrize("curve", [LEVELS_OFF, auto.Curve(lambda n: 200, lambda n: 300, 0.7)])
def test_a_probe_is_a_single_step_where_steps_are_long(curve, verifies_later):
    conditions = replace(CALM, verifies_later=verifies_later)

    assert auto.steady(curve, conditions, 256, seed=1).share >= 0.97


def test_a_small_gain_at_one_request_is_found():
    curve = replace(SEVEN_B, with_drafts=lambda size: 5.8, acceptance=0.3)  # 15% faster

    assert min(auto.steady(curve, CALM, 1, seed).share for seed in range(3)) >= 0.97


def test_it_resumes_drafting_when_the_text_becomes_predictable():
    engine = auto.Engine(SEVEN_B, CALM, seed=1)
    engine.run(at(32, 0.05), 20)
    assert (engine.controller.prefers_drafts, engine.controller.threshold) == (False, -1)

    engine.run(at(32, 0.9), 10)
    assert (engine.controller.prefers_drafts, engine.controller.threshold) == (True, 32)


def test_it_stops_drafting_when_drafts_become_costly():
    engine = auto.Engine(SEVEN_B, CALM, seed=1)
    engine.run(at(32, 0.6), 30)
    engine.curve = replace(SEVEN_B, with_drafts=lambda size: 20)
    engine.run(at(32, 0.6), 30)

    assert not engine.controller.prefers_drafts


def test_a_batch_that_hovers_between_bands_is_still_measured():
    engine = auto.Engine(SEVEN_B, CALM, seed=1)
    engine.run(lambda now: (14 + int(now * 1000) % 5, 0.9), 5)

    assert engine.controller.prefers_drafts


def test_each_band_keeps_its_own_choice_until_acceptance_changes():
    engine = auto.Engine(SEVEN_B, CALM, seed=1)
    for size in (4, 256, 4):
        engine.run(at(size, 0.5), 5)
        assert engine.controller.prefers_drafts == (size == 4)
    assert engine.controller.threshold == 4

    engine.run(at(4, 0.95), 5)
    assert engine.controller.threshold == 256


def decode(controller, steps, pauses=()):
    """Drafts are 2.5 times as fast, but the first steps with them take `pauses` instead."""
    pauses = list(pauses)
    for _ in range(steps):
        if controller.drafts(4):
            controller.record_tokens(4, 12)
            controller.record_step(4, True, pauses.pop() if pauses else 0.012, True)
        else:
            controller.record_step(4, False, 0.01, True)


def test_kernels_that_compile_in_the_first_probe_do_not_keep_drafting_off():
    decode(controller := auto.Controller(), 3000, pauses=[4.0] * 4)

    assert controller.prefers_drafts


def test_a_pause_in_a_probe_with_a_prefill_in_every_step_is_not_taken_for_its_cost():
    controller, pauses = auto.Controller(), [0.3, 0.3, 3.0, 0.3]
    for _ in range(100):
        if controller.drafts(4):
            controller.record_tokens(4, 12)
            has_prefill = bool(pauses)
            controller.record_step(4, True, pauses.pop() if pauses else 0.05, not has_prefill)
        else:
            controller.record_step(4, False, 0.04, True)

    assert controller.prefers_drafts


@pytest.mark.parametrize("steps_before", range(3, 9))
def test_results_that_never_come_do_not_stop_it_from_learning(steps_before):
    decode(controller := auto.Controller(), steps_before)
    for _ in range(3):
        controller.drafts(4)
    decode(controller, 300)

    assert controller.prefers_drafts
