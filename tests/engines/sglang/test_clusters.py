"""DP attention, all-to-all experts, dense TP and PD disaggregation, with a process for each rank.

`shim/cpu_transports.py` stands in for DeepEP, MegaMoE and Mooncake. The rest is SGLang's own.
"""

import pytest
from architectures import CONFIGS, write_config
from harness import GRAPHS, TINY, free_ports, requests
from proof import (
    GATED,
    THRESHOLD,
    assert_drafts_are_accepted_at_a_switch,
    assert_gated,
    assert_same_output,
    crowds,
    with_sampling,
)
from server import ADMIN_KEY, launched

pytestmark = pytest.mark.usefixtures("newest")

DP = "--tp-size 2 --attn-dp-size 2 --max-running-requests 16"
DENSE = "--moe-dense-tp-size 1"
DEEPEP = "--moe-a2a-backend deepep"
MEGAMOE = "--moe-a2a-backend megamoe --chunked-prefill-size 128"
# With these, SGLang gives each rank only its own batch size, and each pads to a graph of its own.
NOTHING_GATHERED = f"{DENSE} --enable-dp-lm-head"

eager_and_graphs = pytest.mark.parametrize("graphs", [False, True], ids=["eager", "graphs"])


def a_crowd_on_each_rank():
    """Rank 1 is idle, gets a crowd while rank 0 has one request, and is idle at rank 0's crowds."""
    ranks = [0, 1, 1, 1, 1, 0, 0, 0, 0]
    return [
        request | {"routed_dp_rank": rank} for request, rank in zip(crowds(), ranks, strict=True)
    ]


@pytest.fixture
def checked(stock, patched):
    def run(options, model="DeepSeek-V3", load=crowds, graphs=True, **settings):
        run = patched.run_tiny(model, f"{GATED} {options}", load=load, graphs=graphs, **settings)
        # With the same ranks, since each makes up its own share of the weights.
        assert_same_output(run, stock.run_tiny(model, options, load=load, speculate=False))
        assert_drafts_are_accepted_at_a_switch(run)
        assert all(step.graph == graphs for step in run.steps)
        assert ("all-to-all stand-in" in run.log) == ("a2a" in options)
        return run

    return run


def verify_steps(run, rank):
    """The batch size and the width of each step that the target verified on this rank."""
    return [
        (0 if record["mode"] == "IDLE" else record["size"], record["tree"])
        for record in run.passes_of(rank)
        if record["model"] == "target" and record["tree"]
    ]


def assert_ranks_agree(run, ranks=(0, 1)):
    """In every step all took one width, which was 1 if and only if the largest batch was large."""
    verified = [verify_steps(run, rank) for rank in ranks]
    seen = set()
    for step in zip(*verified, strict=True):
        sizes, widths = zip(*step, strict=True)
        assert set(widths) == {1 if max(sizes) > THRESHOLD else 4}, step
        seen.add((min(sizes), widths[0]))
    # An idle rank and a rank with one request have each taken both widths.
    assert {(0, 1), (0, 4), (1, 1), (1, 4)} <= seen


@eager_and_graphs
@pytest.mark.parametrize(
    "options",
    ["", DENSE, DEEPEP, f"{DEEPEP} {NOTHING_GATHERED}", f"{MEGAMOE} {NOTHING_GATHERED}"],
    ids=["alone", "dense", "deepep", "deepep-dense", "megamoe-dense"],
)
def test_dp_attention(checked, options, graphs):
    assert_ranks_agree(checked(f"{DP} {options}", load=a_crowd_on_each_rank, graphs=graphs))


def test_dp_attention_without_overlap(checked):
    assert_ranks_agree(checked(DP, load=a_crowd_on_each_rank, overlap=False))


def test_dp_attention_with_two_tensor_parallel_ranks_in_each_group(checked):
    run = checked(f"{DP} --tp-size 4 {DEEPEP} {NOTHING_GATHERED}", load=a_crowd_on_each_rank)

    assert_ranks_agree(run, ranks=range(4))


@eager_and_graphs
@pytest.mark.parametrize("options", [DENSE, DEEPEP, MEGAMOE], ids=["dense", "deepep", "megamoe"])
def test_tokens_that_are_split_between_tensor_parallel_ranks(checked, options, graphs):
    """Four tokens a request always divide by two. A skipped step of three or five is padded."""
    run = checked(f"--tp-size 2 {options}", graphs=graphs)

    assert_gated(run)
    assert {3, 5} <= {step.size for step in run.steps}


def test_a_hybrid_model_with_tensor_parallelism(checked):
    assert_gated(checked("--tp-size 2", "Qwen3.5"))


def test_pd_disaggregation(checked):
    """Both servers have the flag. The crowd's first steps on the decode server are skipped."""
    run = checked("", disaggregated=True)

    assert_gated(run)
    assert not any(record["mode"] == "EXTEND" for record in run.passes)


def test_a_request_whose_first_step_is_skipped_drafts_as_well_as_ever(stock, patched):
    """Its first drafts would have come from the seed that the prefill server sent."""

    def load():
        return requests([(0, 8), (0, 8), (1, 50)])

    runs = (
        engines.run_tiny("DeepSeek-V3", options, load=load, disaggregated=True)
        for engines, options in ((patched, GATED), (stock, ""))
    )
    ours, theirs = (
        {step.length: step.tokens for step in run.steps if step.size == 1} for run in runs
    )
    shared = ours.keys() & theirs.keys()

    assert len(shared) >= 5
    assert all(ours[length] == theirs[length] for length in shared)


@pytest.mark.parametrize("experts", [MEGAMOE, DEEPEP], ids=["megamoe", "deepep"])
def test_all_of_them_together(checked, experts):
    options = f"{DP} {experts} {NOTHING_GATHERED}"

    assert_ranks_agree(checked(options, load=a_crowd_on_each_rank, disaggregated=True))


def test_dp_attention_with_rejection_sampling(stock, patched):
    """ROCm's default. An idle rank has no drafts' distribution to give."""
    options = f"{GATED} {DP} --speculative-use-rejection-sampling"
    run = patched.run_tiny(
        "DeepSeek-V3", options, load=lambda: with_sampling(a_crowd_on_each_rank()), graphs=True
    )
    plain = stock.run_tiny("DeepSeek-V3", f"{DP} ", load=a_crowd_on_each_rank, speculate=False)

    assert_same_output(run, plain)
    assert_ranks_agree(run)


@pytest.mark.parametrize(
    ("options", "changes"), [("", True), ("--enable-dp-attention-local-control-broadcast", False)]
)
def test_a_live_change_reaches_all_ranks_or_none(patched, tmp_path, options, changes):
    model = write_config(tmp_path / "model", CONFIGS["DeepSeek-V3"])
    options += f" --model-path {model} --speculative-draft-model-path {model} --load-format dummy"
    options += f" {GATED} {DP} {free_ports()} --admin-api-key {ADMIN_KEY}"
    arguments = patched.arguments(options, "EAGLE", graphs=True)
    load = requests([(0, 8)])[0] | {"routed_dp_rank": 1}

    with launched(
        patched.python, arguments, patched.environment | TINY | GRAPHS, tmp_path
    ) as server:
        never = {"server_args": {"speculative_disable_batch_threshold": -1}}
        assert server.post("/set_internal_state", never) == [changes] * 2
        steps = server.post("/generate", load)["meta_info"]["spec_verify_ct"]

    assert (steps == 7) == changes  # one for each token after the first
