"""The threshold `auto` on SGLang's real engine. Its choices follow the clock; tokens must not."""

import re
from itertools import groupby

import pytest
from harness import requests
from jobs import FLAG, ON_A_GPU
from proof import assert_plain_tokens

AUTO = f"{FLAG} auto"
# Each batch size lasts long enough for a probe, even if every draft is accepted.
ALONE_THEN_TWO = requests([(0, 90), (16, 52)])
TREE = "--speculative-eagle-topk=3 --speculative-num-draft-tokens=6"


@pytest.fixture
def supported(release):
    if not release.has_auto:
        pytest.skip("auto is refused on this release")


def assert_switches_with_plain_tokens(run, stock, options=""):
    assert_plain_tokens(run, stock, options, ALONE_THEN_TWO)
    assert len(list(groupby(step.drafted for step in run.steps))) >= 3
    # No fixed threshold does this.
    assert {step.drafted for step in run.steps if step.size == 1} == {True, False}


@pytest.mark.parametrize("algorithm", ["EAGLE", "EAGLE3", "NEXTN", "STANDALONE"])
def test_it_tries_both_sides_with_plain_tokens(supported, stock, patched, algorithm, overlap):
    model = f"--model-path {stock.models / 'NEXTN'}" if algorithm == "NEXTN" else ""
    run = patched.run(f"{AUTO} {model}", algorithm, ALONE_THEN_TWO, overlap=overlap)

    assert_switches_with_plain_tokens(run, stock, model)
    assert "spec-disable: the threshold is chosen from measured step times" in run.log


def test_a_tree_of_drafts_without_overlap(supported, stock, patched):
    run = patched.run(f"{AUTO} {TREE}", "EAGLE", ALONE_THEN_TWO, overlap=False)

    assert_switches_with_plain_tokens(run, stock)


def test_every_rank_follows_the_first(supported, stock, patched, overlap, request):
    if ON_A_GPU and request.getfixturevalue("gpus") < 2:
        pytest.skip("needs two GPUs")
    environment = {"SGLANG_CPU_OMP_THREADS_BIND": "0|0", "CONTRARY_RANKS": "1"}
    options = f"{AUTO} --tp-size 2"
    run = patched.run(options, "EAGLE", ALONE_THEN_TWO, overlap=overlap, **environment)

    assert_switches_with_plain_tokens(run, stock)
    assert run.passes_of(1) == run.passes_of(0)


@pytest.mark.core
def test_it_is_refused_where_it_has_not_been_tested(release, patched):
    run = patched.run(f"{AUTO} --dp-size 2", "EAGLE", load=[], overlap=False)
    reason = "--dp-size" if release.has_auto else f"SGLang {release}"

    assert not run.succeeded
    assert re.search(f"auto has not been tested with {reason}", run.log), run.log[-1500:]
