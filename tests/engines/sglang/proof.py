"""Assertions on a run of the engine."""

from itertools import groupby, pairwise

import pytest
from harness import requests
from jobs import FLAG, ON_A_GPU

THRESHOLD = 2
GATED = f"{FLAG} {THRESHOLD}"
AUTO = f"{FLAG} auto"
NEAR_TIE = 0.05


def assert_gated(run, threshold=THRESHOLD):
    """Every step drafted if and only if the batch was small, and the run went on, off, on."""
    wrong = [step for step in run.steps if step.drafted != (step.size <= threshold)]
    assert not wrong, f"{len(wrong)} steps on the wrong side of the threshold"
    phases = [drafted for drafted, _ in groupby(step.drafted for step in run.steps)]
    assert phases[:3] == [True, False, True]


def assert_tries_both_sides(run):
    """No fixed threshold does this at one batch size."""
    assert {step.drafted for step in run.steps if step.size == 1} == {True, False}


def assert_plain_tokens(run, stock, options="", load=None):
    """The tokens are those of the unpatched engine without speculation.

    Returns how many requests left them at a near tie, which only a GPU may do.
    """
    plain = stock.run(options, load=load)
    if not ON_A_GPU or run.tokens == plain.tokens:
        assert run.tokens == plain.tokens
        return 0
    # In half precision, batches of another shape can break a near tie the other way.
    plain = stock.run(options, load=with_logprobs(plain.load))
    for ours, theirs, reply in zip(run.tokens, plain.tokens, plain.replies, strict=True):
        if ours != theirs:
            at = next(n for n, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b)
            best, second = reply["meta_info"]["output_top_logprobs"][at]
            assert second[1] == ours[at]
            assert best[0] - second[0] < NEAR_TIE
    return sum(ours != theirs for ours, theirs in zip(run.tokens, plain.tokens, strict=True))


def with_logprobs(load):
    return [request | {"return_logprob": True, "top_logprobs_num": 2} for request in load]


def crowds():
    """A long request, joined briefly by four others, and later twice by two."""
    schedule = [(0, 60), (2, 2), (2, 3), (2, 4), (2, 5), (10, 3), (10, 3), (16, 3), (16, 3)]
    return requests(schedule, fields={"return_logprob": True})


def with_sampling(load):
    """A request in each of the `crowds` samples, so its whole batch goes through the sampler."""
    for request in load[4::2]:
        request["sampling_params"] |= {"temperature": 0.6, "top_k": 4}
    return load


def assert_same_output(run, plain):
    """Compare the greedy requests. Logprobs reveal a slightly wrong state before tokens do."""

    def logprobs(reply):
        return [logprob for logprob, *_ in reply["meta_info"]["output_token_logprobs"]]

    for request, ours, theirs in zip(run.load, run.replies, plain.replies, strict=True):
        if request["sampling_params"]["temperature"] == 0:
            assert ours["output_ids"] == theirs["output_ids"]
            assert logprobs(ours) == pytest.approx(logprobs(theirs), abs=1e-3)


def assert_drafts_are_accepted_at_a_switch(run):
    """A step must start from the state after the last accepted draft, whatever its own width."""
    drafts_before_a_skip = [
        following.length - step.length - 1
        for step, following in pairwise(run.steps)
        if step.drafted and not following.drafted
    ]
    assert max(drafts_before_a_skip) >= 2, drafts_before_a_skip
    assert_drafts_are_accepted_again(run)


def after_the_crowd(run):
    """The steps of the first request, once it is alone again."""
    last_shared = max(index for index, step in enumerate(run.steps) if step.size > 1)
    return run.steps[last_shared + 1 :]


def assert_drafts_are_accepted_again(run):
    resumed = after_the_crowd(run)
    assert len(resumed) - 1 < resumed[-1].length - resumed[0].length
