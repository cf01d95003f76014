"""CUDA graphs: vLLM's own capture, padding and dispatch. On a CPU the graphs are emulated."""

from itertools import product

import pytest
from harness import Setup
from proof import GATED, THRESHOLD, after_the_crowd, assert_proven

METHODS = ["eagle", "dflash", "eagle3", "mtp", "ngram_gpu", "draft_model"]
SETUPS = [
    pytest.param(setup, id=str(setup), marks=[pytest.mark.core] * (setup.method in METHODS[:2]))
    for setup in (Setup(*it, graphs=True) for it in product(METHODS, ["V1", "V2"]))
]


@pytest.mark.parametrize("setup", SETUPS)
def test_both_widths_run_in_graphs(release, stock, patched, setup):
    run = patched.run(setup, GATED)
    above = [step for step in run.steps if len(step.tokens) == step.size > THRESHOLD]
    # Elsewhere vLLM has full graphs for one width alone, that of a step with drafts.
    has_two_widths = setup.runner == "V2" and release.since("0.32")

    assert_proven(run, stock)
    assert {step.graph for step in above} == {"FULL" if has_two_widths else "PIECEWISE"}
    assert "FULL" in {step.graph for step in after_the_crowd(run)}
