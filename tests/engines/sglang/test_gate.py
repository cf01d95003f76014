"""spec-disable on SGLang's real scheduler and workers."""

import re
from itertools import groupby

import pytest
from harness import FLAG, requests

V2 = {"SGLANG_ENABLE_SPEC_V2": "1"}
TWO_RANKS = {"SGLANG_CPU_OMP_THREADS_BIND": "0|0"}
WORKERS = pytest.mark.parametrize("worker", [{}, V2], ids=["default", "v2"])
THRESHOLD = 2
GATED = f"{FLAG} {THRESHOLD}"


def assert_gated(run, threshold=THRESHOLD):
    """Every step drafted if and only if the batch was small, and the run went on, off, on."""
    wrong = [step for step in run.steps if step.drafted != (step.size <= threshold)]
    assert not wrong, f"{len(wrong)} steps on the wrong side of the threshold"
    assert [drafted for drafted, _ in groupby(it.drafted for it in run.steps)] == [
        True,
        False,
        True,
    ]
    assert {threshold, threshold + 1} <= {step.size for step in run.steps}


def after_the_crowd(run):
    """The steps of the first request, once it is alone again."""
    last_shared = max(index for index, step in enumerate(run.steps) if step.size > 1)
    return run.steps[last_shared + 1 :]


@WORKERS
@pytest.mark.parametrize("algorithm", ["EAGLE", "EAGLE3", "STANDALONE"])
def test_drafting_stops_and_comes_back_with_the_tokens_of_plain_decoding(
    stock, patched, algorithm, worker
):
    run = patched.run(GATED, algorithm, **worker)

    assert run.tokens == stock.run().tokens
    assert_gated(run)
    resumed = after_the_crowd(run)
    assert len(resumed) - 1 < resumed[-1].length - resumed[0].length, "no draft was accepted"


@WORKERS
@pytest.mark.parametrize("algorithm", ["EAGLE", "STANDALONE"])
def test_speculation_comes_back_at_full_strength(stock, patched, algorithm, worker):
    """A gap in the draft model's cache would cost speed, never tokens, so look at the drafts."""
    ours, theirs = (
        {step.length: step.tokens for step in after_the_crowd(run)}
        for run in (patched.run(GATED, algorithm, **worker), stock.run("", algorithm, **worker))
    )
    shared = ours.keys() & theirs.keys()
    alike = sum(ours[at] == theirs[at] for at in shared)
    ours_needs, theirs_needs = (sum(at >= min(shared) for at in it) for it in (ours, theirs))

    assert len(shared) >= 8
    assert ours_needs <= theirs_needs + 1
    # With the Triton backend, the default worker's draft-extend lets a token see those accepted
    # after it, so even unpatched its drafts depend a little on how the steps fell.
    assert alike == len(shared) if worker else alike > 0.7 * len(shared)


@pytest.mark.parametrize("algorithm", ["EAGLE", "STANDALONE"])
def test_the_default_workers_draft_model_is_fed_every_token(patched, algorithm):
    run = patched.run(GATED, algorithm)
    fed, length = [], len(requests()[0]["input_ids"])
    for it in run.passes:
        if it["mode"] == "DRAFT_EXTEND":
            fed += it["tokens"][: it["lengths"][0] - length]
            length = it["lengths"][0]

    assert len(fed) > 80
    assert fed == run.tokens[0][1 : 1 + len(fed)]


@WORKERS
@pytest.mark.parametrize("option", ["", f"{FLAG} 0"], ids=["no flag", "zero"])
def test_at_zero_every_forward_pass_is_the_unpatched_engines(stock, patched, option, worker):
    run, unpatched = patched.run(option, "EAGLE", **worker), stock.run("", "EAGLE", **worker)

    assert run.passes == unpatched.passes
    assert run.tokens == unpatched.tokens
    assert "spec-disable" not in run.log


@WORKERS
def test_the_proof_fails_with_the_gate_removed(without_gate, worker):
    run = without_gate.run(GATED, "EAGLE", **worker)

    with pytest.raises(AssertionError, match="steps on the wrong side of the threshold"):
        assert_gated(run)


@pytest.mark.parametrize(
    ("options", "worker"),
    [
        pytest.param("--speculative-eagle-topk=3 --speculative-num-draft-tokens=6", {}, id="top-k"),
        pytest.param("--page-size 4", {}, id="pages"),
        pytest.param("--page-size 4", V2, id="pages v2"),
        pytest.param("--tp-size 2", TWO_RANKS, id="tp"),
        pytest.param("--tp-size 2", TWO_RANKS | V2, id="tp v2"),
    ],
)
def test_other_engine_settings(stock, patched, options, worker):
    run = patched.run(f"{GATED} {options}", "EAGLE", **worker)

    assert run.tokens == stock.run().tokens
    assert_gated(run)
    assert run.log.count("spec-disable: drafting stops above") == 1


@WORKERS
@pytest.mark.parametrize("algorithm", ["EAGLE", "EAGLE3"])
def test_both_widths_replay_their_own_graphs(stock, patched, algorithm, worker):
    # Sizes 3 and 5 are padded.
    run = patched.run(f"{GATED} --cuda-graph-bs 1 2 4 8", algorithm, EMULATE_GRAPHS="1", **worker)

    assert run.tokens == stock.run().tokens
    assert_gated(run)
    assert all(step.graph for step in run.steps)
    assert re.findall(r"Capture cuda graph bs (.*)", run.log) == ["[1, 2, 4, 8]", "[4, 8]"]


def test_sizes_beyond_the_graphs_run_without_them(stock, patched):
    run = patched.run(f"{GATED} --cuda-graph-bs 1 2", "EAGLE", EMULATE_GRAPHS="1")

    assert run.tokens == stock.run().tokens
    assert all(step.graph == step.drafted for step in run.steps)


def test_penalties_count_the_tokens_of_skipped_steps(stock, patched):
    # All arrive together, so that no step drafts: SGLang's own penalties are inexact when one does.
    load = requests([(0, 40)] * 3, frequency_penalty=2.0)
    run = patched.run(GATED, "EAGLE", load)

    assert not any(step.drafted for step in run.steps)
    assert run.tokens == stock.run(load=load).tokens
    assert run.tokens != stock.run(load=requests([(0, 40)] * 3)).tokens


@WORKERS
def test_the_log_confirms_the_setting_and_each_switch(patched, worker):
    assert re.findall("spec-disable: (.*)", patched.run(GATED, "EAGLE", **worker).log) == [
        "drafting stops above a decode batch of 2",
        "drafting off at batch size 5",
        "drafting on at batch size 2",
    ]


def test_a_batch_that_hovers_at_the_threshold_does_not_flood_the_log(stock, patched):
    load = requests([(0, 150), *((4 * visit, 3) for visit in range(1, 11))])
    run = patched.run(f"{FLAG} 1", "EAGLE", load)

    assert run.tokens == stock.run(load=load).tokens
    assert len(list(groupby(step.drafted for step in run.steps))) == 21
    assert len(re.findall("spec-disable: drafting o", run.log)) == 4


def test_a_threshold_that_cannot_be_reached_is_pointed_out(patched):
    run = patched.run(f"{FLAG} 8", "EAGLE", requests([(0, 4)]))

    assert "never reached with --max-running-requests 8" in run.log
