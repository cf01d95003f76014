"""Ranks that start as separate processes: data parallelism with a MoE model, and a second node."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

import pytest
from harness import Setup, requests
from jobs import FLAG, prompts
from loopback import free_port, serving
from proof import (
    FULL_GRAPHS,
    GATED,
    THRESHOLD,
    assert_drafts_accepted_at_the_switch,
    assert_full_strength,
    assert_gated,
    assert_plain_tokens,
    drafted,
)
from server import alone_crowded_alone

DATA_PARALLEL = [
    Setup("mtp", graphs=True, family="glm4_moe"),
    Setup("mtp", overlapped=False, family="glm4_moe"),
    Setup("mtp", graphs=True, family="qwen3_next"),
    *(
        Setup(method, graphs=True, family="qwen3_moe")
        for method in ("eagle3", "dspark", "draft_model", "ngram")
    ),
]


@pytest.fixture(scope="session")
def also_patched(engines_with):
    return engines_with("spec-disable")


def loads_for(setup, stock):
    """Rank 0 is alone, crowded, and alone. Rank 1 has one request, which meets the crowd."""
    crowded = requests([(0, 72), (5, 6), (5, 8), (5, 14), (5, 14)], logprobs=0)
    if setup.method == "ngram":  # it finds drafts in a prompt that has the answer already
        crowded[0]["prompt"] = prompts(2)[-1]
        [answer] = stock.run(replace(setup, method=None, graphs=False), load=crowded[:1]).tokens
        crowded[0]["prompt"] += answer + crowded[0]["prompt"]
    if setup.method not in ("ngram", "eagle3"):
        return crowded, requests([(2, 24)], logprobs=0)
    # These two guess less well, so the crowd waits for a step that accepts several drafts.
    alone = stock.run(replace(setup, graphs=False), load=crowded[:1]).steps
    arrival = next(n for n in count(5) if alone[n + 1].position - alone[n].position > 2)
    for request in crowded[1:]:
        request["arrives"] = arrival
    return crowded, requests([(arrival - 3, 14)], logprobs=0)


def run_ranks(ranks, setup, options, loads):
    """`ranks` has an `Engines` for each."""
    group = {"SIZE": len(ranks), "MASTER_IP": "127.0.0.1", "MASTER_PORT": free_port()}

    def run(rank):
        place = {f"VLLM_DP_{name}": str(value) for name, value in (group | {"RANK": rank}).items()}
        return ranks[rank].run(setup, options, loads[rank], environment=place)

    with ThreadPoolExecutor() as pool:
        return list(pool.map(run, range(len(ranks))))


@pytest.mark.parametrize("setup", DATA_PARALLEL, ids=str)
def test_data_parallel_ranks_switch_together(stock, patched, also_patched, setup):
    options = f"{GATED} {FULL_GRAPHS} --enable-expert-parallel" if setup.graphs else GATED
    crowded, quiet = run_ranks([patched, also_patched], setup, options, loads_for(setup, stock))
    lag = 2 if setup.overlapped else 1  # until a rank knows the batch of the other
    # In the last steps vLLM sees for itself that no drafts are needed.
    steps = list(zip(crowded.steps, quiet.steps, strict=True))[:-3]
    skipped = {n: pair for n, pair in enumerate(steps) if not drafted(pair[0], setup.method)}

    assert_plain_tokens(crowded, stock)
    assert_plain_tokens(quiet, stock)
    assert_drafts_accepted_at_the_switch(crowded)
    assert_full_strength(crowded, stock, lag)
    assert list(skipped) == [n + lag for n, pair in enumerate(steps) if pair[0].size > THRESHOLD]
    assert all(ours.drafter_passes == theirs.drafter_passes for ours, theirs in steps)
    # The other rank was idle and busy while they skipped, and idle after they had resumed.
    assert {theirs.size for _, theirs in skipped.values()} == {0, 1}
    assert steps[-1][1].size == 0
    if setup.graphs:
        settled = steps[min(skipped) + 1 :]
        assert {step.graph for pair in settled for step in pair} == {"FULL"}


@pytest.mark.parametrize("setup", DATA_PARALLEL[:1], ids=str)
def test_vllm_serve_with_data_parallelism(stock, patched, setup, tmp_path):
    options = f"{GATED} {FULL_GRAPHS} --data-parallel-size 2 --enable-expert-parallel"
    run = alone_crowded_alone(patched, stock, setup, options, requests([(0, 24)] * 8), tmp_path)

    assert "spec-disable: drafting off" in run.log
    assert "Dynamic speculative decoding is not supported" not in run.log
    assert any(step.size > THRESHOLD and not drafted(step, "mtp") for step in run.steps)
    assert any(step.size == 0 and drafted(step, "mtp") for step in run.steps[-10:])


@contextmanager
def second_node(engines, setup, options, folder):
    _, model, *arguments = engines.arguments(setup, f"{options} --node-rank 1 --headless")
    command = [engines.python, "-m", "vllm.entrypoints.cli.main", "serve", model, *arguments]
    with serving(command, engines.environment | setup.environment, folder, lambda: True):
        yield


def two_nodes():
    return f"-tp 2 --nnodes 2 --master-addr 127.0.0.1 --master-port {free_port()}"


def test_two_patched_nodes_switch_together(stock, patched, eagle, tmp_path):
    options = f"{two_nodes()} {GATED}"
    with second_node(patched, eagle, options, tmp_path):
        run = patched.run(eagle, options)

    assert_plain_tokens(run, stock)
    assert_gated(run)


@pytest.mark.parametrize(
    ("tree", "flag"), [("stock", ""), ("patched", f"{FLAG} 3")], ids=["unpatched", "another N"]
)
def test_a_node_that_would_hang_the_others_is_refused(stock, patched, eagle, tmp_path, tree, flag):
    nodes = two_nodes()
    with second_node(stock if tree == "stock" else patched, eagle, f"{nodes} {flag}", tmp_path):
        run = patched.run(eagle, f"{nodes} {GATED}")

    assert not run.succeeded
    assert f"{FLAG} is 2 here, but not on rank 1. Apply spec-disable on every node" in run.log
    assert "Loading safetensors" not in run.log
