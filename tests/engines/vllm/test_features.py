"""The switch beside the engine's other features."""

import subprocess
from itertools import product

import pytest
from harness import Setup, requests
from jobs import ON_A_GPU
from proof import GATED, THRESHOLD, assert_gated, assert_plain_tokens, assert_proven

SETUPS = [Setup("eagle", *settings) for settings in product(["V1", "V2"], [False, True])]
each_setup = pytest.mark.parametrize("setup", SETUPS, ids=str)
each_runner = pytest.mark.parametrize("setup", SETUPS[1::2], ids=str)


@each_setup
def test_preemption(stock, patched, setup):
    load = requests([(0, 56), *[(3, 24)] * 4])
    run = patched.run(setup, f"{GATED} --max-model-len 96 --num-gpu-blocks-override 9", load)

    assert_plain_tokens(run, stock)
    assert_gated(run)
    assert any(step.preempted and step.size > THRESHOLD for step in run.steps)


@each_setup
@pytest.mark.parametrize(
    "sampling",
    [{"regex": "[a-m]{200}"}, {"frequency_penalty": 1.5, "repetition_penalty": 1.3}],
    ids=["grammar", "penalties"],
)
def test_what_changes_the_logits(stock, patched, setup, sampling):
    run = patched.run(setup, GATED, requests(**sampling))

    assert_plain_tokens(run, stock)
    assert_gated(run)
    assert run.tokens != patched.run(setup, GATED).tokens


@each_runner
def test_prompts_that_arrive_in_chunks(stock, patched, setup):
    run = patched.run(setup, f"{GATED} --long-prefill-token-threshold 9")

    assert_plain_tokens(run, stock)
    assert_gated(run)
    assert len(run.steps[5].tokens) <= 9 * run.steps[5].size


@each_runner
def test_a_stop_token_ends_a_request_above_the_threshold(stock, patched, setup):
    unstopped = patched.run(setup, GATED).tokens[-1]
    load = requests()
    load[-1]["sampling"]["stop_token_ids"] = [unstopped[3]]
    run = patched.run(setup, GATED, load)

    assert_plain_tokens(run, stock)
    assert run.tokens[-1] == unstopped[:4]


@each_runner
def test_tensor_parallel_ranks_switch_together(stock, patched, setup, python):
    count = "import torch; print(torch.cuda.device_count())"
    if ON_A_GPU and int(subprocess.check_output([python, "-c", count])) < 2:
        pytest.skip("needs two GPUs")

    assert_proven(patched.run(setup, f"{GATED} --tensor-parallel-size 2"), stock)


@each_setup
def test_vllms_own_scheduler_by_name(stock, patched, setup):
    name = "async_scheduler.AsyncScheduler" if setup.overlapped else "scheduler.Scheduler"
    run = patched.run(setup, f"{GATED} --scheduler-cls vllm.v1.core.sched.{name}")

    assert_proven(run, stock)
