"""The controller behind the threshold `auto`, in the simulated engines of its benchmark."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

auto = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/auto.py")))
SEVEN_B = auto.CURVES["a 7B model"]


@pytest.mark.parametrize("size", [1, 8, 32, 64])
@pytest.mark.parametrize("curve", auto.CURVES)
def test_steady_load_gets_the_better_side_within_a_minute_and_does_not_flap(curve, size):
    share, changes_of_mind = auto.steady(auto.CURVES[curve], size, seed=11)

    assert share >= 0.97
    assert changes_of_mind <= 2


def test_changing_traffic_beats_every_fixed_threshold():
    assert auto.changing(auto.CURVES["levels off at 354 tok/s"], seed=1) > 1


def test_it_resumes_drafting_when_the_text_becomes_predictable():
    controller = auto.Controller()
    auto.simulate(controller, SEVEN_B, lambda now: (32, 0.05), 20, seed=1)
    assert (controller.prefers_drafts, controller.threshold) == (False, -1)

    auto.simulate(controller, SEVEN_B, lambda now: (32, 0.9), 10, seed=1)
    assert (controller.prefers_drafts, controller.threshold) == (True, 32)


def test_a_batch_that_hovers_between_bands_is_still_measured():
    controller = auto.Controller()
    auto.simulate(controller, SEVEN_B, lambda now: (14 + int(now * 1000) % 5, 0.9), 5, seed=1)

    assert controller.prefers_drafts


def test_each_band_keeps_its_own_choice():
    controller = auto.Controller()
    for size in (4, 256):
        auto.simulate(controller, SEVEN_B, lambda now, size=size: (size, 0.5), 5, seed=1)

    assert [controller.drafts(size) for size in (4, 256, 4)] == [True, False, True]
    assert controller.threshold == 4


def test_kernels_that_compile_in_the_first_probe_do_not_keep_drafting_off():
    controller, compile_seconds = auto.Controller(), [4.0, 4.0]
    for _ in range(3000):  # about half a minute
        if controller.drafts(4):
            controller.record(4, True, compile_seconds.pop() if compile_seconds else 0.012, 12)
        else:
            controller.record(4, False, 0.01, 4)

    assert controller.prefers_drafts
