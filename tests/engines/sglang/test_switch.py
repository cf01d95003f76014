"""The switch itself, on SGLang's real scheduler and workers."""

import re
from dataclasses import replace
from itertools import groupby

import pytest
from harness import requests
from jobs import FLAG, ON_A_GPU
from proof import (
    GATED,
    THRESHOLD,
    after_the_crowd,
    assert_drafts_are_accepted_again,
    assert_gated,
    assert_plain_tokens,
)

import patchkit


@pytest.mark.parametrize("algorithm", ["EAGLE", "EAGLE3", "NEXTN", "STANDALONE"])
def test_drafting_stops_and_comes_back_with_plain_tokens(stock, patched, algorithm, overlap):
    if algorithm == "STANDALONE" and overlap and not stock.release.since("0.5.8"):
        pytest.skip("this release has no such worker")
    model = f"--model-path {stock.models / 'NEXTN'}" if algorithm == "NEXTN" else ""
    run = patched.run(f"{GATED} {model}", algorithm, overlap=overlap)

    assert_plain_tokens(run, stock, model)
    assert_gated(run)
    assert {THRESHOLD, THRESHOLD + 1} <= {step.size for step in run.steps}
    assert_drafts_are_accepted_again(run)
    assert run.passes[0]["overlap"] == overlap


def test_without_overlap_scheduling(stock, patched):
    run = patched.run(GATED, "EAGLE", overlap=False)

    assert_plain_tokens(run, stock)
    assert_gated(run)


def test_speculation_comes_back_at_full_strength(stock, patched, overlap):
    """A gap in the draft model's cache would cost speed, never tokens, so look at the drafts."""
    runs = patched.run(GATED, "EAGLE", overlap=overlap), stock.run("", "EAGLE", overlap=overlap)
    ours, theirs = ({step.length: step.tokens for step in after_the_crowd(run)} for run in runs)
    shared = ours.keys() & theirs.keys()
    alike = sum(ours[at] == theirs[at] for at in shared)
    our_steps, their_steps = (sum(at >= min(shared) for at in steps) for steps in (ours, theirs))

    assert len(shared) >= 5
    assert our_steps <= their_steps + 1
    # With the Triton backend, the serial worker's draft-extend lets a token see those accepted
    # after it, so even unpatched its drafts depend a little on how the steps fell.
    if overlap and not ON_A_GPU:
        assert alike == len(shared)
    else:
        assert alike > 0.7 * len(shared)


def test_a_skipped_step_gives_each_model_one_token_a_request(patched, overlap):
    run = patched.run(GATED, "EAGLE", overlap=overlap)
    skipped = [step for step in run.steps if not step.drafted]

    assert len(skipped) > 10
    for step in skipped:
        assert len(step.tokens) == step.size
        assert len(step.extend["tokens"]) == step.extend["size"] <= step.size


def test_at_zero_every_forward_pass_is_the_unpatched_engines(stock, patched, overlap):
    run = patched.run(f"{FLAG} 0", "EAGLE", overlap=overlap)
    unpatched = stock.run("", "EAGLE", overlap=overlap)

    assert run.passes == unpatched.passes
    assert run.tokens == unpatched.tokens
    assert "spec-disable" not in run.log


def test_the_proof_fails_with_the_gate_removed(engines_with):
    [patch] = patchkit.load_patches("spec-disable")
    variants = []
    for variant in patch.variants:
        edits = [edit for edit in variant.edits if "install(self)" not in repr(edit)]
        variants.append(replace(variant, edits=edits))
    run = engines_with(replace(patch, variants=variants)).run(GATED, "EAGLE")

    with pytest.raises(AssertionError, match="steps on the wrong side of the threshold"):
        assert_gated(run)


def test_the_log_confirms_the_setting_and_each_switch(patched, overlap):
    log = patched.run(GATED, "EAGLE", overlap=overlap).log

    assert re.findall("spec-disable: (.*)", log) == [
        "drafting stops above a decode batch of 2",
        "drafting off at batch size 5",
        "drafting on at batch size 2",
    ]


def test_a_batch_that_hovers_at_the_threshold_does_not_flood_the_log(stock, patched):
    load = requests([(0, 100), *((6 * visit, 3) for visit in range(1, 7))])
    run = patched.run(f"{FLAG} 1", "EAGLE", load)

    assert_plain_tokens(run, stock, load=load)
    assert len(list(groupby(step.drafted for step in run.steps))) == 13
    assert len(re.findall("spec-disable: drafting o", run.log)) == 4
    assert run.log.count("Switch adaptive") <= 2


def test_a_threshold_that_cannot_be_reached_is_pointed_out(patched):
    run = patched.run(f"{FLAG} 8", "EAGLE", requests([(0, 4)]))

    assert "never reached with --max-running-requests 8" in run.log
