"""The switch itself, on vLLM's real scheduler, worker and model runners."""

import re
from dataclasses import replace
from itertools import groupby, product

import pytest
from harness import Setup, requests, with_core_marks
from jobs import FLAG
from proof import GATED, assert_gated, assert_plain_tokens, assert_proven

import patchkit

METHODS = ["ngram", "ngram_gpu", "eagle", "eagle3", "mtp", "dflash", "draft_model"]
# Between them, these pass through every hook. The graph tests add async EAGLE and DFlash.
CORE = [
    Setup("ngram", "V1", overlapped=False),
    Setup("ngram_gpu", "V1"),
    Setup("eagle", "V1", overlapped=False),
    Setup("ngram_gpu", "V2"),
    Setup("mtp", "V2", overlapped=False),
]
SETUPS = [Setup(*settings) for settings in product(METHODS, ["V1", "V2"], [False, True])]


@pytest.mark.parametrize("setup", with_core_marks(SETUPS, CORE))
def test_drafting_stops_and_comes_back_at_full_strength(stock, patched, setup):
    assert_proven(patched.run(setup, GATED), stock)


@pytest.mark.parametrize("setup", [Setup("eagle", "V1"), Setup("eagle", "V2")], ids=str)
def test_at_zero_every_step_is_the_unpatched_engines(stock, patched, setup):
    run, unpatched = patched.run(setup, f"{FLAG} 0"), stock.run(setup)

    assert run.steps == unpatched.steps
    assert run.tokens == unpatched.tokens
    assert "spec-disable:" not in run.log


def test_the_proof_fails_with_the_gate_removed(engines_with, eagle):
    def without_gate(edit):
        if "install(self)" in repr(edit):
            return replace(edit, code="self.spec_gate = spec_disable_gate and None")
        return replace(edit, code="pass") if "declare_widths(self)" in repr(edit) else edit

    [patch] = patchkit.load_patches("spec-disable")
    variants = [
        replace(variant, edits=list(map(without_gate, variant.edits))) for variant in patch.variants
    ]
    run = engines_with(replace(patch, variants=variants)).run(eagle, GATED)

    with pytest.raises(AssertionError, match="steps on the wrong side of the threshold"):
        assert_gated(run)


def test_the_log_confirms_the_setting_and_each_switch(patched, eagle):
    assert re.findall("spec-disable: (.*)", patched.run(eagle, GATED).log) == [
        "drafting stops above a decode batch of 2",
        "drafting off at batch size 5",
        "drafting on at batch size 1",
    ]


@pytest.mark.parametrize("setup", [Setup("eagle", "V1"), Setup("eagle", "V2")], ids=str)
def test_a_batch_that_switches_at_every_step(stock, patched, setup):
    load = requests([(0, 56), *((2 * visit, 1) for visit in range(1, 7))])
    run = patched.run(setup, f"{FLAG} 1", load)

    assert_plain_tokens(run, stock)
    assert_gated(run, threshold=1)
    assert len(list(groupby(step.size > 1 for step in run.steps))) == 13
    assert len(re.findall("spec-disable: drafting o", run.log)) == 4


def test_a_threshold_that_cannot_be_reached_is_pointed_out(patched, eagle):
    run = patched.run(eagle, f"{FLAG} 8", requests([(0, 4)]))

    assert run.succeeded
    assert "never reached with --max-num-seqs 8" in run.log
