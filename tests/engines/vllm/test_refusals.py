"""What the gate cannot serve is refused at start-up, before any weights load."""

from dataclasses import replace

import pytest
from harness import Setup
from jobs import FLAG
from proof import GATED
from releases import LIFTED_IN

LOADING = "Loading safetensors"


def assert_refused(run, reason):
    last_line = run.log.strip().splitlines()[-1]
    assert not run.succeeded
    assert last_line.startswith(f"ValueError: {FLAG}"), run.log[-2000:]
    assert reason in last_line
    assert LOADING not in run.log


def test_an_engine_that_starts_says_that_it_loads_weights(patched, eagle):
    assert LOADING in patched.run(eagle, GATED).log


def test_a_negative_threshold(patched, eagle):
    assert_refused(patched.run(eagle, f"{FLAG} -1"), "0 or more, or auto; got -1")


def test_no_speculation(patched, eagle):
    assert_refused(patched.run(replace(eagle, method=None), GATED), "needs --speculative-config")


def test_another_method(patched, eagle):
    layers = {"hf_config": {"eagle_aux_hidden_state_layer_ids": [1]}}
    setup = replace(eagle, method="extract_hidden_states")
    run = patched.run(setup, GATED, num_speculative_tokens=1, draft_model_config=layers)

    assert_refused(run, "the speculative method 'extract_hidden_states'")


def test_parallel_drafting(patched, eagle):
    if eagle.runner == "V2":
        pytest.skip("only the V1 runner has it")

    assert_refused(patched.run(eagle, GATED, parallel_drafting=True), "parallel_drafting")


@pytest.mark.core
def test_a_table_of_the_users_own(release, patched, eagle):
    if not release.since("0.24"):
        pytest.skip("this release has no table")
    run = patched.run(eagle, GATED, num_speculative_tokens_per_batch_size=[[1, 8, 2]])

    assert_refused(run, "num_speculative_tokens_per_batch_size")


@pytest.mark.core
def test_a_draft_model_that_the_v2_runner_cannot_stop(release, patched):
    if not release.since("0.31") or release.since("0.34"):
        pytest.skip("this release has no such drafter")

    assert_refused(patched.run(Setup("draft_model", "V2"), GATED), "VLLM_USE_V2_MODEL_RUNNER=0")


@pytest.mark.parametrize(
    ("target", "options", "reason"),
    [
        ("target", "--pipeline-parallel-size 2", "--pipeline-parallel-size"),
        ("target", "--scheduler-cls elsewhere.Scheduler", "--scheduler-cls other than vllm."),
        ("target", "--worker-cls elsewhere.Worker", "the worker class elsewhere.Worker"),
        ("MAMBA", "", "Mamba or linear"),
    ],
)
def test_an_engine_that_the_gate_does_not_fit(release, patched, target, options, reason):
    setup = Setup("ngram", release.runners[0], overlapped=False)

    assert_refused(patched.run(setup, f"{GATED} {options}", target=target), reason)


@pytest.mark.core
@pytest.mark.parametrize(
    ("target", "options", "reason"),
    [
        ("MOE", "--data-parallel-size 2", "data parallelism with a MoE model before"),
        ("qwen3_next", "", "models with Mamba or linear attention before"),
    ],
)
def test_what_only_later_releases_serve(release, patched, target, options, reason):
    if release.since(LIFTED_IN):
        pytest.skip("this release serves it")
    setup = Setup("ngram", release.runners[0], overlapped=False)

    assert_refused(patched.run(setup, f"{GATED} {options}", target=target), reason)


@pytest.mark.core
def test_dspark_on_an_earlier_release(release, patched):
    if not release.since("0.30") or release.since(LIFTED_IN):
        pytest.skip("this release has no DSpark, or serves it")

    assert_refused(patched.run(Setup("dspark"), GATED), "DSpark before")
