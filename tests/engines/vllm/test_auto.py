"""The threshold `auto` on vLLM's real engine. Its choices follow the clock; the tokens must not."""

from itertools import groupby

import pytest
from harness import Setup, requests, with_core_marks
from jobs import FLAG
from proof import PD_DECODE, assert_plain_tokens, drafted
from test_refusals import assert_refused

AUTO = f"{FLAG} auto"
# Each batch size lasts long enough for a probe, even if every draft is accepted.
ALONE_THEN_TWO = requests([(0, 90), (16, 52)], logprobs=0)
CORE = [Setup("ngram", "V1", overlapped=False), Setup("eagle", "V2")]
SETUPS = [
    *CORE,
    Setup("eagle", "V1"),
    Setup("mtp", family="qwen3_5"),
    Setup("dspark", family="nemotron_h"),
    Setup("ngram_gpu", "V1"),
    Setup("mtp", overlapped=False),
    *map(Setup, ("ngram", "eagle3", "dflash", "draft_model")),
]


def assert_switches_with_plain_tokens(run, stock, options=""):
    assert_plain_tokens(run, stock, options)
    assert len(list(groupby(drafted(step, run.setup.method) for step in run.steps))) >= 3
    # No fixed threshold does this.
    alone = [step for step in run.steps if step.size == 1 and not step.needs_no_drafts]
    assert {drafted(step, run.setup.method) for step in alone} == {True, False}


@pytest.mark.parametrize("setup", with_core_marks(SETUPS, CORE))
def test_it_tries_both_sides_with_plain_tokens(stock, patched, setup):
    run = patched.run(setup, AUTO, ALONE_THEN_TWO)

    assert_switches_with_plain_tokens(run, stock)
    assert "spec-disable: the threshold is chosen from measured step times" in run.log


def test_tensor_parallelism(stock, patched, eagle):
    run = patched.run(eagle, f"{AUTO} --tensor-parallel-size 2", ALONE_THEN_TWO)

    assert_switches_with_plain_tokens(run, stock)


def test_the_decode_side_of_pd(stock, patched, eagle):
    run = patched.run(eagle, f"{AUTO} {PD_DECODE}", ALONE_THEN_TWO)

    assert_switches_with_plain_tokens(run, stock, PD_DECODE)


def test_the_largest_batch_has_full_graphs_of_both_widths(release, stock, patched):
    if not release.since("0.32"):
        pytest.skip("this release has full graphs of one width")
    run = patched.run(Setup("eagle", graphs=True), AUTO, requests([(0, 30)] * 8))
    full_batch = [step for step in run.steps[1:] if step.size == 8]

    assert_plain_tokens(run, stock)
    assert {(len(step.tokens), step.graph) for step in full_batch} == {(8, "FULL"), (32, "FULL")}


@pytest.mark.parametrize("setup", [Setup("mtp", family="glm4_moe")], ids=str)
def test_it_is_refused_where_ranks_must_draft_together(patched, setup):
    run = patched.run(setup, f"{AUTO} --data-parallel-size 2")

    assert_refused(run, "auto does not support data parallelism with a MoE model")
