"""SGLang's CUDA graph runners at both widths: real on a GPU, emulated on a CPU."""

import re

import pytest
from harness import requests
from jobs import ON_A_GPU
from proof import GATED, assert_drafts_are_accepted_again, assert_gated, assert_plain_tokens


@pytest.mark.parametrize("algorithm", [pytest.param("EAGLE", marks=pytest.mark.core), "EAGLE3"])
def test_both_widths_replay_their_own_graphs(stock, patched, algorithm, overlap):
    run = patched.run(GATED, algorithm, graphs=True, overlap=overlap)
    extends = [(step.drafted, step.extend.get("width")) for step in run.steps if step.extend]

    assert_plain_tokens(run, stock)
    assert_gated(run)
    assert_drafts_are_accepted_again(run)
    assert all(step.graph for step in run.steps)
    # Whether the draft model's extend pass has graphs depends on the release and the backend.
    if overlap and not stock.release.since("0.5.6"):
        return  # this worker calls the draft model itself, so that pass is not recorded
    assert set(extends) in ({(True, 4), (False, 1)}, {(True, None), (False, None)})


def test_sizes_beyond_the_graphs_run_without_them(stock, patched):
    option = patched.release.graph_options(graphs=True)[0]
    run = patched.run(f"{GATED} {option} 1 2", "EAGLE", graphs=True)

    assert_plain_tokens(run, stock)
    assert all(step.graph == step.drafted for step in run.steps)


def test_a_cpu_needs_no_option_to_go_without_graphs(stock, patched):
    if ON_A_GPU or not stock.release.since("0.5.16"):
        pytest.skip("for the releases that speculate on a CPU")
    run = patched.run(GATED, "EAGLE", graphs=True, EMULATE_GRAPHS="")

    assert_plain_tokens(run, stock)
    assert_gated(run)
    assert not any(step.graph for step in run.steps)


def test_each_set_of_graphs_warms_up_its_own_backend(patched):
    """DeepSeek-V4's backend restores its metadata in that hook, or the first replay crashes."""
    if not patched.release.since("0.5.14"):
        pytest.skip("the patch builds the second runner itself")
    run = patched.run(GATED, "EAGLE", requests([(0, 4)]), graphs=True, LOG_WARM_UP="1")

    assert "1" in re.findall(r"warmed up a target backend (\d) wide", run.log)
