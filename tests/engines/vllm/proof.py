"""Assertions on a run of the engine."""

from dataclasses import replace
from itertools import groupby, pairwise

import pytest
from harness import DRAFTS, Setup
from jobs import FLAG

THRESHOLD = 2
GATED = f"{FLAG} {THRESHOLD}"
FULL_GRAPHS = "-cc.mode=0 -cc.cudagraph_mode=FULL_DECODE_ONLY"
# As on the decode side of PD, it supplies the cache for all of a prompt but its last token.
PD_DECODE = '--kv-transfer-config {"kv_connector":"DecodeBenchConnector","kv_role":"kv_both"}'


def passes_left(method):
    """The draft model's passes in a step that does not draft."""
    return 0 if method in ("ngram", "ngram_gpu", "dflash", "dspark") else 1


def drafted(step, method):
    return step.searched or step.drafter_passes > passes_left(method)


def assert_gated(run, threshold=THRESHOLD):
    """The drafter worked if and only if the batch was small, and the run went on, off, on."""
    method, steps = run.setup.method, run.steps
    wrong = [
        step
        for step in steps
        if drafted(step, method) != (step.size <= threshold and not step.needs_no_drafts)
    ]
    assert not wrong, f"{len(wrong)} steps on the wrong side of the threshold"
    phases = [small for small, _ in groupby(step.size <= threshold for step in steps)]
    assert phases[:3] == [True, False, True]
    assert not any(after.drafts for step, after in pairwise(steps) if step.size > threshold)


def assert_plain_tokens(run, stock, options=""):
    """The tokens are those of the unpatched engine without speculation."""
    plain = Setup(None, stock.release.runners[0], overlapped=False, family=run.setup.family)
    expected = stock.run(plain, options, run.load, run.setup.target)
    assert run.tokens == expected.tokens
    # Where they were asked for. A wrong state can leave the likeliest token as it was.
    assert run.logprobs == pytest.approx(expected.logprobs, abs=1e-3)


def assert_drafts_accepted_at_the_switch(run):
    """The first request had several accepted in the step just before one without drafts."""
    assert any(
        step.drafts and not after.drafts and after.size > 1 and after.position - step.position > 2
        for step, after in pairwise(run.steps)
    )


def after_the_crowd(run, lag=0):
    """The steps of the first request, from the first that can have drafts again."""
    last_crowded = max(index for index, step in enumerate(run.steps) if step.size > 1)
    return [step for step in run.steps[last_crowded + 2 + lag :] if step.size]


def graphs_without_drafts(run):
    return {step.graph for step in run.steps if len(step.tokens) == step.size > THRESHOLD}


def assert_full_strength(run, stock, lag=0):
    """A gap in the drafter's cache would cost speed, never tokens, so look at the drafts.

    They must be those of an unpatched engine that is given the text so far as its prompt.
    """
    resumed, [first, *_] = after_the_crowd(run, lag), run.load
    text = first["prompt"] + run.tokens[0]
    at = resumed[0].position
    rest = {"prompt": text[:at], "sampling": first["sampling"] | {"max_tokens": len(text) - at}}
    in_one_step = "--no-enable-prefix-caching" if run.setup.family else ""  # for a hybrid's prompt
    fresh = stock.run(replace(run.setup, graphs=False), in_one_step, [first | rest])

    assert len(resumed) >= 5
    assert [step.tokens for step in resumed] == [step.tokens for step in fresh.steps[1:]]
    # A small gap can leave the likeliest token as it was.
    for ours, theirs in zip(resumed, fresh.steps[1:], strict=True):
        if ours.drafter_passes:
            assert ours.drafter_state == pytest.approx(theirs.drafter_state, abs=1e-4)
    assert any(step.drafts == DRAFTS for step in resumed)
    assert resumed[-1].position - at > len(resumed) - 1, "no draft was accepted"


def assert_proven(run, stock):
    assert_plain_tokens(run, stock)
    assert_gated(run)
    assert_full_strength(run, stock)
    assert {THRESHOLD, THRESHOLD + 1} <= {step.size for step in run.steps}
    asked_for = run.setup.runner, run.setup.overlapped
    assert {(step.runner, step.overlapped) for step in run.steps} == {asked_for}
