"""The threshold `auto` on SGLang's real engine. Its choices follow the clock; tokens must not."""

import re
from itertools import pairwise

import pytest
from harness import requests
from jobs import ON_A_GPU
from loopback import spec_disable_metrics
from proof import AUTO, FLAG, assert_plain_tokens, assert_same_output, assert_tries_both_sides
from server import ADMIN_KEY, launched
from test_clusters import DEEPEP, DP, MEGAMOE, NOTHING_GATHERED, verify_steps

# Each batch size lasts long enough for a probe, even if every draft is accepted.
ALONE_THEN_TWO = requests([(0, 90), (16, 52)])
ALONE = requests([(0, 60)])
TREE = "--speculative-eagle-topk=3 --speculative-num-draft-tokens=6"
TWO_RANKS = {"SGLANG_CPU_OMP_THREADS_BIND": "0|0"}
LOGGED = {"LOG_ACCEPTANCE": "1"}


def counted(run):
    """The tokens and requests of each step with drafts, as the controller heard of them."""
    counts = re.findall(r"the controller counts (\d+) tokens of (\d+) requests", run.log)
    return [(int(tokens), int(requests)) for tokens, requests in counts]


def assert_counts_accepted_drafts(run):
    """For a request that is alone."""
    # The last step has none after it to show its tokens.
    made = [(after.length - step.length, 1) for step, after in pairwise(run.steps) if step.drafted]
    assert max(made) > (1, 1)
    assert counted(run)[: len(made) - 1] == made[:-1]


def test_one_rank_counts_accepted_drafts_and_skipped_steps(stock, patched, overlap):
    """Releases differ in how a result counts drafts, and in where the scheduler keeps metrics."""
    options = f"{AUTO} --enable-metrics"
    run = patched.run(options, "EAGLE", ALONE, overlap=overlap, LOG_METRICS="1", **LOGGED)
    skipped = re.findall(r"the metrics count (\d+) skipped steps", run.log)[-1]

    assert_plain_tokens(run, stock, load=ALONE)
    assert_tries_both_sides(run)
    assert_counts_accepted_drafts(run)
    assert int(skipped) == sum(not step.drafted for step in run.steps)


@pytest.mark.parametrize("algorithm", ["EAGLE", "EAGLE3", "NEXTN", "STANDALONE"])
def test_it_tries_both_sides_with_plain_tokens(stock, patched, algorithm, overlap):
    if algorithm == "STANDALONE" and overlap and not stock.release.since("0.5.8"):
        pytest.skip("this release has no such worker")
    model = f"--model-path {stock.models / 'NEXTN'}" if algorithm == "NEXTN" else ""
    run = patched.run(f"{AUTO} {model}", algorithm, ALONE_THEN_TWO, overlap=overlap)

    assert_plain_tokens(run, stock, model, ALONE_THEN_TWO)
    assert_tries_both_sides(run)
    assert "spec-disable: the threshold is chosen from measured step times" in run.log


def test_a_tree_of_drafts_without_overlap(stock, patched):
    run = patched.run(f"{AUTO} {TREE}", "EAGLE", ALONE_THEN_TWO, overlap=False)

    assert_plain_tokens(run, stock, load=ALONE_THEN_TWO)
    assert_tries_both_sides(run)


@pytest.fixture(scope="module")
def two_ranks(patched, overlap, request, tmp_path_factory):
    if ON_A_GPU and request.getfixturevalue("gpus") < 2:
        pytest.skip("needs two GPUs")
    options = f"{AUTO} --tp-size 2 --enable-metrics"
    environment = patched.environment | TWO_RANKS | LOGGED
    if not overlap:
        options += " --disable-overlap-schedule"
    if patched.release.has_two_workers:
        environment["SGLANG_ENABLE_SPEC_V2"] = str(int(overlap))
    if patched.release.since("1.0.1"):
        options += f" --admin-api-key {ADMIN_KEY}"
    arguments, folder = patched.arguments(options, "EAGLE"), tmp_path_factory.mktemp("server")
    with launched(patched.python, arguments, environment, folder) as server:
        yield server


def test_two_ranks_agree_count_accepted_drafts_and_report_metrics(stock, two_ranks):
    """The server's first load."""
    at_launch = spec_disable_metrics(two_ranks.url, "sglang")
    run = two_ranks.run(ALONE, ranks=2)
    metrics = spec_disable_metrics(two_ranks.url, "sglang")

    assert_plain_tokens(run, stock, load=ALONE)
    assert_tries_both_sides(run)
    assert run.passes_of(1) == run.passes_of(0)
    assert_counts_accepted_drafts(run)
    assert at_launch == {"threshold": -1, "drafting": 0, "skipped_steps_total": 0}
    assert metrics["skipped_steps_total"] == sum(not step.drafted for step in run.steps)
    logged = re.findall("drafting (on|off) at", run.log)[-1]
    assert logged == ("on" if metrics["drafting"] else "off")


def test_two_ranks_follow_live_changes(stock, two_ranks):
    """Ranks talk only under `auto`, so they would hang if they entered it at different steps."""
    never, auto, always = -1, -2, 0
    run = two_ranks.run_while_changing(ALONE, [never, auto, always, auto, auto], ranks=2)

    assert_plain_tokens(run, stock, load=ALONE)
    assert_tries_both_sides(run)
    assert run.passes_of(1) == run.passes_of(0)


def alone_then_two():
    return requests([(0, 40), (12, 20)], fields={"return_logprob": True})


def on_the_second_rank():
    """The first rank, which decides, has no request of its own."""
    return [request | {"routed_dp_rank": 1} for request in alone_then_two()]


@pytest.mark.usefixtures("newest")
class TestOnTheNewestRelease:
    @pytest.mark.parametrize("model", ["Qwen3.5", "Nemotron-H", "Ling-3"])
    def test_hybrid_models(self, stock, patched, model):
        run = patched.run_tiny(model, AUTO, load=alone_then_two, graphs=True)

        assert_same_output(run, stock.run_tiny(model, load=alone_then_two, speculate=False))
        assert_tries_both_sides(run)

    def test_dflash(self, stock, patched, moe):
        model = f"--model-path {moe}-repeating"
        run = patched.run(f"{AUTO} {model}", "DFLASH", alone_then_two(), graphs=True, **LOGGED)

        assert_same_output(run, stock.run(model, load=alone_then_two()))
        assert_tries_both_sides(run)
        assert any(tokens > requests for tokens, requests in counted(run))

    @pytest.mark.parametrize(
        ("options", "ranks", "disaggregated"),
        [
            (f"{DP} --tp-size 4", 4, False),
            (f"{DP} {MEGAMOE} {NOTHING_GATHERED}", 2, True),
        ],
        ids=["two groups", "pd"],
    )
    def test_dp_attention(self, stock, patched, options, ranks, disaggregated):
        model, load = "DeepSeek-V3", on_the_second_rank
        settings = {"graphs": True, "disaggregated": disaggregated, **LOGGED}
        run = patched.run_tiny(model, f"{AUTO} {options}", load=load, **settings)
        widths = [[width for _, width in verify_steps(run, rank)] for rank in range(ranks)]

        assert_same_output(run, stock.run_tiny(model, options, load=load, speculate=False))
        assert widths == [widths[0]] * ranks
        assert set(widths[0]) == {1, 4}
        assert {requests for _, requests in counted(run)} == {1, 2}
        assert any(tokens > requests for tokens, requests in counted(run))

    def test_expert_parallelism_on_two_nodes(self, stock, patched):
        model, options = "DeepSeek-V3", f"--tp-size 2 {DEEPEP}"
        run = patched.run_tiny(model, f"{AUTO} {options}", load=alone_then_two, second_node="")
        plain = stock.run_tiny(model, options, load=alone_then_two, speculate=False)

        assert_same_output(run, plain)
        assert_tries_both_sides(run)
        assert run.passes_of(1) == run.passes_of(0)

    @pytest.mark.parametrize("other", [3, 0], ids=["another N", "none"])
    def test_a_node_with_another_threshold_is_named(self, patched, other):
        options = f"{AUTO} --tp-size 2"
        settings = {"second_node": f"{FLAG} {other}", "SHORT_WAIT": "1"}
        run = patched.run_tiny("DeepSeek-V3", options, load=alone_then_two, **settings)

        assert not run.succeeded
        assert re.search(rf"{FLAG} is (auto|3) here, but not on rank [01]\. Apply", run.log)

    def test_each_data_parallel_replica_decides_alone(self, stock, patched):
        """The first replica is idle, so the second would hang if it waited for a decision."""
        model = "DeepSeek-V3"
        run = patched.run_tiny(model, f"{AUTO} --dp-size 2", load=on_the_second_rank)

        assert_same_output(run, stock.run_tiny(model, load=alone_then_two, speculate=False))
        assert_tries_both_sides(run)
