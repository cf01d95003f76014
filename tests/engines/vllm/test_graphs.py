"""CUDA graphs: vLLM's own capture, padding and dispatch. On a CPU the graphs are emulated."""

from dataclasses import replace
from itertools import product

import pytest
from harness import Setup
from proof import GATED, THRESHOLD, after_the_crowd, assert_proven

WARNING = "steps without drafts run without CUDA graphs"
METHODS = ["eagle", "dflash", "eagle3", "mtp", "ngram_gpu", "draft_model"]
SETUPS = [
    pytest.param(setup, id=str(setup), marks=[pytest.mark.core] * (setup.method in METHODS[:2]))
    for setup in (Setup(*it, graphs=True) for it in product(METHODS, ["V1", "V2"]))
]


def has_two_widths(release, setup):
    """Elsewhere vLLM has full graphs for one width alone, that of a step with drafts."""
    return setup.runner == "V2" and release.since("0.32")


def graphs_without_drafts(run):
    return {step.graph for step in run.steps if len(step.tokens) == step.size > THRESHOLD}


@pytest.mark.parametrize("setup", SETUPS)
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
