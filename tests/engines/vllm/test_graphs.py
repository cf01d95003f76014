"""CUDA graphs: vLLM's own capture, padding and dispatch. On a CPU the graphs are emulated."""

from dataclasses import replace
from itertools import product

import pytest
from harness import DRAFTS, Setup, requests, with_core_marks
from proof import (
    GATED,
    PD_DECODE,
    after_the_crowd,
    assert_gated,
    assert_plain_tokens,
    assert_proven,
    graphs_without_drafts,
)

WARNING = "steps without drafts run without CUDA graphs"
METHODS = ["eagle", "dflash", "eagle3", "mtp", "ngram_gpu", "draft_model"]
SETUPS = [Setup(method, runner, graphs=True) for method, runner in product(METHODS, ["V1", "V2"])]
CORE = [setup for setup in SETUPS if setup.method in ("eagle", "dflash")]


def has_two_widths(release, setup):
    """Elsewhere vLLM has full graphs for one width alone, that of a step with drafts."""
    return setup.runner == "V2" and release.since("0.32")


@pytest.mark.parametrize("setup", with_core_marks(SETUPS, CORE))
def test_both_widths_run_in_graphs(release, stock, patched, setup):
    run = patched.run(setup, GATED)

    assert_proven(run, stock)
    assert graphs_without_drafts(run) == {"FULL" if has_two_widths(release, setup) else "PIECEWISE"}
    assert "FULL" in {step.graph for step in after_the_crowd(run)}
    assert WARNING not in run.log


def test_a_mode_that_leaves_those_steps_without_graphs_is_pointed_out(release, patched, eagle):
    setup = replace(eagle, graphs=True)
    run = patched.run(setup, f"{GATED} -cc.cudagraph_mode=FULL_DECODE_ONLY")
    expected = ({"FULL"}, False) if has_two_widths(release, setup) else ({"NONE"}, True)

    assert run.tokens == patched.run(eagle, GATED).tokens
    assert (graphs_without_drafts(run), WARNING in run.log) == expected


def test_a_worker_that_falls_back_to_that_mode_warns_too(release, patched, eagle):
    """The engine's own copy of the configuration still has the mode that was asked for."""
    setup = replace(eagle, graphs=True)
    options = f"{GATED} -cc.mode=0 -cc.cudagraph_mode=FULL --distributed-executor-backend mp"
    run = patched.run(setup, options, environment={"UNIFORM_GRAPHS_ONLY": "1"})
    expected = ({"FULL"}, False) if has_two_widths(release, setup) else ({"NONE"}, True)

    assert "setting cudagraph_mode=FULL_DECODE_ONLY" in run.log
    assert (graphs_without_drafts(run), WARNING in run.log) == expected


@pytest.mark.parametrize(
    "setup", [Setup("eagle", runner, graphs=True) for runner in ("V1", "V2")], ids=str
)
def test_a_step_that_admits_a_prefilled_request_keeps_its_graph(release, stock, patched, setup):
    if not release.since("0.25"):
        pytest.skip("this release does not pad such a request")
    if setup.runner == "V2" and release.since("0.28") and not release.since("0.31"):
        pytest.skip("even unpatched, this runner has no full graph for a step with a new request")
    load = requests([(0, 56), (3, 24), (6, 8), (9, 3), (30, 4)])
    run = patched.run(setup, f"{GATED} {PD_DECODE} -cc.cudagraph_mode=FULL_DECODE_ONLY", load)
    below, above = run.steps[3], run.steps[9]

    assert_plain_tokens(run, stock, PD_DECODE)
    assert_gated(run)
    assert (below.size, len(below.tokens), below.graph) == (2, 2 * (1 + DRAFTS), "FULL")
    assert (above.size, len(above.tokens)) == (4, 4)
    assert above.graph == ("FULL" if has_two_widths(release, setup) else "NONE")
