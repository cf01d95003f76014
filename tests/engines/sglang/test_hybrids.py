"""Mamba and linear-attention models, with SGLang's own Triton kernels for all recurrent state.

The scratch space for drafts keeps its full width in a one-token step. A kernel that took its stride
from the step would give every request but the first another's state.
"""

import pytest
from harness import requests
from jobs import prompts
from proof import (
    GATED,
    assert_drafts_are_accepted_at_a_switch,
    assert_gated,
    assert_same_output,
    crowds,
    with_sampling,
)

pytestmark = pytest.mark.usefixtures("newest")

HYBRIDS = ["Qwen3-Next", "Qwen3.5", "Qwen3.5-dense", "Nemotron-H", "Ling-3", "GLM-5-Next"]


@pytest.fixture
def checked(stock, patched):
    def run(model, options="", load=crowds, **settings):
        run = patched.run_tiny(model, f"{GATED} {options}", load=load, **settings)
        assert_same_output(run, stock.run_tiny(model, load=load, speculate=False))
        assert_gated(run)
        assert_drafts_are_accepted_at_a_switch(run)
        return run

    return run


@pytest.mark.parametrize("model", HYBRIDS)
def test_the_state_is_right_across_both_switches(checked, model):
    run = checked(model, graphs=True)

    assert all(step.graph for step in run.steps)


@pytest.mark.parametrize("model", ["Qwen3.5", "Nemotron-H", "Ling-3"])
def test_without_graphs_overlap_or_a_prefix_cache(checked, model):
    checked(model, "--disable-radix-cache", overlap=False)


def test_a_tree_of_drafts(checked):
    checked("Qwen3.5", "--speculative-eagle-topk=2 --speculative-num-draft-tokens=6")


def test_rejection_sampling(stock, patched):
    """ROCm's default."""
    options = f"{GATED} --speculative-use-rejection-sampling"
    run = patched.run_tiny("Qwen3.5", options, load=lambda: with_sampling(crowds()))

    assert_same_output(run, stock.run_tiny("Qwen3.5", load=crowds, speculate=False))
    assert_gated(run)


SNAPSHOT_AT = 64


@pytest.mark.parametrize("model", ["Qwen3.5", "Nemotron-H", "Ling-3"])
def test_a_state_saved_in_a_skipped_step_serves_a_later_prompt(stock, patched, model):
    """The last of the crowd passes a snapshot's position, and a late request continues its text."""
    long_prompt = (prompts(1)[0] * 7)[: SNAPSHOT_AT - 2]

    def crowd():
        load = requests([(0, 40), (3, 8), (3, 8), (3, 6)], fields={"return_logprob": True})
        load[-1]["input_ids"] = long_prompt
        return load

    answer = stock.run_tiny(model, load=crowd, speculate=False).tokens[-1]

    def crowd_and_sequel():
        sequel = crowd()[-1] | {"rid": "sequel@14", "input_ids": long_prompt + answer}
        return [*crowd(), sequel]

    options = f"{GATED} --mamba-track-interval {SNAPSHOT_AT}"
    run = patched.run_tiny(model, options, load=crowd_and_sequel)
    plain = stock.run_tiny(model, "--disable-radix-cache", load=crowd_and_sequel, speculate=False)

    assert run.replies[-1]["meta_info"]["cached_tokens"] == SNAPSHOT_AT
    assert_same_output(run, plain)
    assert_gated(run)
