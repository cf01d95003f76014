"""Models with a recurrent state, on vLLM's own Triton kernels, and DSpark.

A step with drafts leaves one state for each of them. The next step must start from that of the last
accepted one, also if it has no drafts itself.
"""

import random
from dataclasses import replace
from itertools import groupby

import pytest
from harness import DRAFTS, Setup, requests
from jobs import prompts
from proof import (
    FULL_GRAPHS,
    GATED,
    THRESHOLD,
    after_the_crowd,
    assert_drafts_accepted_at_the_switch,
    assert_gated,
    assert_plain_tokens,
    assert_proven,
    graphs_without_drafts,
)

import patchkit

LOAD = requests(logprobs=0)
# The crowd must arrive in a step that accepts several drafts. For Ling that is an earlier one.
EARLY_CROWD = requests([(0, 56), (1, 2), (3, 6), (3, 8), (3, 12), (3, 12)], logprobs=0)
DRAFTERS = {
    "qwen3_5": "mtp",
    "qwen3_next": "mtp",
    "nemotron_h": "mtp",
    "ling": "mtp",
    "kimi_k3": "dspark",
    "kimi_linear": "dspark",
}
IN_GRAPHS = [Setup(method, graphs=True, family=family) for family, method in DRAFTERS.items()]
# One for each kind of layer: gated delta net, Mamba2 and KDA.
KINDS = [Setup(DRAFTERS[name], family=name) for name in ("qwen3_5", "nemotron_h", "kimi_k3")]
MAMBA2 = KINDS[1]


@pytest.fixture(scope="session")
def forgetful(engines_with):
    """Engines with a fault: a step without drafts ignores how many the last step accepted."""
    forget = patchkit.Insert(
        "vllm.v1.worker.gpu.model_states.mamba_hybrid:MambaHybridModelState.prepare_attn",
        """
        if input_batch.num_draft_tokens_per_req is None:
            self.num_accepted_tokens_gpu.fill_(1)
        """,
        at="start",
    )
    return engines_with("spec-disable", patchkit.Patch("forget", edits=[forget]))


@pytest.mark.parametrize(
    "setup",
    [
        *IN_GRAPHS,
        Setup("dspark", graphs=True, family="nemotron_h"),
        Setup("dspark", graphs=True, family="qwen3_moe"),
    ],
    ids=str,
)
def test_both_widths_in_full_graphs_with_prefix_caching(stock, patched, setup):
    load = EARLY_CROWD if setup.family == "ling" else LOAD
    run = patched.run(setup, f"{GATED} {FULL_GRAPHS} --enable-prefix-caching", load)

    assert_proven(run, stock)
    assert_drafts_accepted_at_the_switch(run)
    assert graphs_without_drafts(run) == {"FULL"}
    assert {step.graph for step in after_the_crowd(run)} == {"FULL"}


@pytest.mark.parametrize("setup", KINDS, ids=str)
def test_sync_scheduling_without_prefix_caching(stock, patched, setup):
    run = patched.run(replace(setup, overlapped=False), f"{GATED} --no-enable-prefix-caching", LOAD)

    assert_plain_tokens(run, stock)
    assert_gated(run)
    assert_drafts_accepted_at_the_switch(run)


@pytest.mark.parametrize("setup", KINDS, ids=str)
def test_prompts_in_chunks_that_end_in_one_token(stock, patched, setup):
    """The first chunks are as wide as a step with drafts, and the last runs as a decode."""
    load = requests([(0, 40), (4, 8), (4, 8)], logprobs=0)
    for request in load[1:]:
        request["prompt"] = request["prompt"][:9]
    options = f"{GATED} {FULL_GRAPHS} --long-prefill-token-threshold 4"
    run = patched.run(replace(setup, graphs=True), options, load)

    assert_plain_tokens(run, stock)
    assert_gated(run)
    crowded = [step for step in run.steps if step.size > THRESHOLD]
    assert [step.graph for step in crowded[:3]] == ["NONE", "NONE", "FULL"]


def run_with_a_chunk_as_wide_as_a_step_with_drafts(engines, setup):
    """A prompt of K+1 tokens arrives in the first step without drafts, after accepted ones."""
    load = requests([(0, 24), (3, 6), (3, 6), (4, 2)], logprobs=0)
    load[-1]["prompt"] = load[-1]["prompt"][: DRAFTS + 1]
    run = engines.run(setup, f"{GATED} --no-enable-prefix-caching", load)
    before, step = run.steps[3:5]

    assert (step.size, len(step.tokens), step.drafts) == (4, 3 + DRAFTS + 1, 0)
    assert before.drafts
    return run


@pytest.mark.parametrize("setup", KINDS, ids=str)
def test_decodes_keep_their_state_beside_a_chunk_of_k_plus_1_tokens(stock, patched, setup):
    assert_plain_tokens(run_with_a_chunk_as_wide_as_a_step_with_drafts(patched, setup), stock)


@pytest.mark.parametrize("setup", [MAMBA2], ids=str)
def test_mamba2_goes_wrong_if_that_chunk_is_sorted_first(stock, engines_with, setup):
    [patch] = patchkit.load_patches("spec-disable")
    variants = []
    for variant in patch.variants:
        edits = [edit for edit in variant.edits if "req_ids.sort" not in repr(edit)]
        variants.append(replace(variant, edits=edits))
    engines = engines_with(replace(patch, variants=variants))
    run = run_with_a_chunk_as_wide_as_a_step_with_drafts(engines, setup)

    with pytest.raises(AssertionError):
        assert_plain_tokens(run, stock)


@pytest.mark.parametrize("setup", [Setup("dflash", graphs=True, family="nemotron_h")], ids=str)
def test_dflash(stock, patched, forgetful, setup):
    """This random draft always guesses one token, so the target is allowed only that token."""
    probe = patched.run(replace(setup, graphs=False), GATED, requests([(0, 4)]))
    guess = probe.steps[1].tokens[-1]
    load = requests(logprobs=0, allowed_token_ids=[guess])
    run = patched.run(setup, f"{GATED} {FULL_GRAPHS}", load)

    assert_plain_tokens(run, stock)
    assert_gated(run)
    assert_drafts_accepted_at_the_switch(run)
    assert graphs_without_drafts(run) == {"FULL"}
    # The logprobs alone are enough to show a wrong state.
    wrong = forgetful.run(replace(setup, graphs=False), GATED, load)
    assert wrong.logprobs != pytest.approx(run.logprobs, abs=1e-3)


@pytest.mark.parametrize("setup", [MAMBA2], ids=str)
def test_tensor_parallelism(stock, patched, setup):
    load = requests([(0, 20), (3, 4), (3, 4)], logprobs=0)
    run = patched.run(setup, f"{GATED} --tensor-parallel-size 2", load)

    assert_plain_tokens(run, stock, "--tensor-parallel-size 2")
    assert_gated(run)
    assert_drafts_accepted_at_the_switch(run)


def random_load(seed):
    """Short requests that take the batch across the threshold often, beside two long ones."""
    rng = random.Random(seed)
    visits = [(rng.randrange(1, 20), rng.randrange(1, 4)) for _ in range(8)]
    load = requests([(0, 48), (0, 40), *visits], logprobs=0)
    for request in load[2:]:
        request["prompt"] = request["prompt"][: rng.choice([1, 2, 4, 4, 5, 13])]
    return load


@pytest.mark.parametrize("setup", KINDS, ids=str)
def test_a_random_load_on_a_small_token_budget(stock, patched, setup):
    options = f"{GATED} {FULL_GRAPHS} --max-num-batched-tokens 12"
    run = patched.run(replace(setup, graphs=True), options, random_load(seed=1))

    assert_plain_tokens(run, stock)
    assert_drafts_accepted_at_the_switch(run)
    assert len(list(groupby(step.size > THRESHOLD for step in run.steps))) > 4


@pytest.mark.parametrize("setup", KINDS, ids=str)
def test_a_state_that_was_cached_without_drafts_is_reused(stock, patched, setup):
    first, *crowd, follow_up = requests([(0, 20), (1, 20), (1, 20), (99, 4)], logprobs=0)
    first["prompt"] = prompts(24)[-1]  # it reaches the end of a block, at 64, in the crowd
    [answer] = stock.run(replace(setup, method=None), load=[first]).tokens
    follow_up["prompt"] = first["prompt"] + answer
    run = patched.run(setup, f"{GATED} --enable-prefix-caching", [first, *crowd, follow_up])

    assert_plain_tokens(run, stock, "--no-enable-prefix-caching")
    assert [step.size for step in run.steps if step.position == 64] == [3, 1]


@pytest.mark.parametrize("setup", KINDS, ids=str)
def test_the_proof_fails_if_a_step_without_drafts_forgets_those_accepted(stock, forgetful, setup):
    run = forgetful.run(setup, GATED, LOAD)

    assert_gated(run)
    with pytest.raises(AssertionError):
        assert_plain_tokens(run, stock)
