"""The switch together with the engine's other features."""

import re
from collections import Counter
from math import exp

import pytest
from harness import requests
from jobs import ON_A_GPU
from proof import GATED, assert_gated, assert_plain_tokens

TREE = "--speculative-eagle-topk=3 --speculative-num-draft-tokens=6"


@pytest.mark.parametrize("graphs", [False, True], ids=["eager", "graphs"])
def test_a_tree_of_drafts(stock, patched, graphs):
    run = patched.run(
        f"{GATED} {TREE}", "EAGLE", graphs=graphs, overlap=not stock.release.has_two_workers
    )

    assert_plain_tokens(run, stock)
    assert_gated(run)
    assert {len(step.tokens) // step.size for step in run.steps} == {1, 6}


def test_pages(stock, patched, overlap):
    run = patched.run(f"{GATED} --page-size 4", "EAGLE", overlap=overlap)

    assert_plain_tokens(run, stock)
    assert_gated(run)


def test_two_tensor_parallel_ranks(stock, patched, overlap, gpus):
    if ON_A_GPU and gpus < 2:
        pytest.skip("needs two GPUs")
    run = patched.run(
        f"{GATED} --tp-size 2", "EAGLE", overlap=overlap, SGLANG_CPU_OMP_THREADS_BIND="0|0"
    )

    assert_plain_tokens(run, stock)
    assert_gated(run)
    assert run.log.count("spec-disable: drafting stops above") == 1


def test_retraction(stock, patched, overlap):
    """The cache is too small for the crowd, so requests are taken out and started again."""
    load = requests([(0, 70), *[(5, 40)] * 4], ignore_eos=not overlap)
    options = f"{GATED} --max-total-tokens 200 --schedule-conservativeness 0.01"
    run = patched.run(options, "EAGLE", load, overlap=overlap)

    assert "Retract requests" in run.log
    assert_plain_tokens(run, stock, load=load)
    assert_gated(run)


def test_penalties_count_the_tokens_of_skipped_steps(stock, patched, overlap):
    if overlap and not stock.release.since("0.5.11"):
        pytest.skip("even unpatched, this worker ignores penalties")
    # All arrive together, so that no step drafts: SGLang's own penalties are inexact when one does.
    load = requests([(0, 40)] * 3, frequency_penalty=2.0)
    # Under overlap scheduling they also lag a step, by different rules with and without drafts.
    run = patched.run(GATED, "EAGLE", load, overlap=overlap)

    assert not any(step.drafted for step in run.steps)
    assert_plain_tokens(run, stock, "--disable-overlap-schedule", load)
    assert run.tokens != stock.run(load=requests([(0, 40)] * 3)).tokens


def test_a_grammar(stock, patched, overlap):
    if overlap and not stock.release.since("0.5.6"):
        pytest.skip("even unpatched, this worker ignores grammars")
    load = requests(regex="[a-m]*[0-9]{200}")
    run = patched.run(GATED, "EAGLE", load, overlap=overlap)

    assert all(re.fullmatch("[a-m]*[0-9]*", reply["text"]) for reply in run.replies)
    assert_plain_tokens(run, stock, load=load)
    assert_gated(run)


def test_stop_tokens(stock, patched, overlap):
    """Each request stops at a token of its own: four in skipped steps, one after drafts resume."""
    load = requests(ignore_eos=False)
    for request, tokens in zip(load, stock.run().tokens, strict=True):
        last_new = list(dict.fromkeys(tokens[:-4]))[-1]
        request["sampling_params"]["stop_token_ids"] = [last_new]
    run = patched.run(GATED, "EAGLE", load, overlap=overlap)

    assert {reply["meta_info"]["finish_reason"]["type"] for reply in run.replies} == {"stop"}
    assert_plain_tokens(run, stock, load=load)
    assert_gated(run)


def test_logprobs(stock, patched, overlap):
    if overlap and not stock.release.since("0.5.10"):
        pytest.skip("even unpatched, this worker returns no logprobs")
    load = requests(fields={"return_logprob": True, "top_logprobs_num": 2})
    runs = patched.run(GATED, "EAGLE", load, overlap=overlap), stock.run(load=load)

    for ours, theirs in zip(*(run.replies for run in runs), strict=True):
        count = 4 if ON_A_GPU else len(theirs["output_ids"])
        expected = pytest.approx(first_logprobs(theirs, count), abs=0.05 if ON_A_GPU else 1e-3)
        assert first_logprobs(ours, count) == expected


def first_logprobs(reply, count):
    """The logprobs of the first `count` tokens, and of the runner-up to each."""
    chosen = reply["meta_info"]["output_token_logprobs"][:count]
    runners_up = [top[1] for top in reply["meta_info"]["output_top_logprobs"][:count]]
    return [logprob for logprob, *_ in chosen + runners_up]


TEMPERATURE, CHOICES = 0.6, 4
CHI_SQUARE_LIMIT = 16.3  # exceeded once in 1,000 runs, at three degrees of freedom


@pytest.fixture(params=["token", "block"])
def rejection_sampling(request, release):
    """Options with which SGLang's own Triton sampler runs. ROCm has the first by default."""
    if ON_A_GPU or not release.since("1.0.1" if request.param == "block" else "0.5.14"):
        pytest.skip("for a newer SGLang, on a CPU")
    block = "--speculative-use-block-verification" if request.param == "block" else ""
    return f"--speculative-use-rejection-sampling {block}"


def test_rejection_sampling_leaves_greedy_requests_their_tokens(stock, patched, rejection_sampling):
    """One request samples throughout, since a batch that is all greedy skips the sampler."""
    load = requests([(0, 70), (5, 8), (5, 12), (5, 16), (5, 60)])
    plain = stock.run(load=load)
    load[-1]["sampling_params"] |= {"temperature": TEMPERATURE, "top_k": CHOICES}
    run = patched.run(f"{GATED} {rejection_sampling}", "EAGLE", load)

    assert run.tokens[:-1] == plain.tokens[:-1]
    assert run.tokens[-1] != plain.tokens[-1]
    assert_gated(run)


def test_rejection_sampling_follows_the_models_distribution(stock, patched, rejection_sampling):
    assert_models_distribution(stock, patched, rejection_sampling, overlap=True)


def test_sampling_follows_the_models_distribution(stock, patched, overlap):
    assert_models_distribution(stock, patched, "", overlap)


def assert_models_distribution(stock, patched, options, overlap):
    """Each token's rank among the model's top four, against the probabilities of those ranks."""
    load = requests([(0, 130), *[(5, 60)] * 7], temperature=TEMPERATURE, top_k=CHOICES)
    run = patched.run(f"{GATED} {options}", "EAGLE", load, overlap=overlap)
    scoring = [
        {
            "input_ids": request["input_ids"] + tokens,
            "sampling_params": {"max_new_tokens": 1},
            "return_logprob": True,
            "logprob_start_len": 0,
            "top_logprobs_num": CHOICES,
        }
        for request, tokens in zip(load, run.tokens, strict=True)
    ]
    draws = []
    for tokens, reply in zip(run.tokens, stock.run(load=scoring).replies, strict=True):
        top_logprobs = reply["meta_info"]["input_top_logprobs"][-len(tokens) :]
        draws += zip(tokens, top_logprobs, strict=True)

    assert_gated(run)
    assert chi_square(draws, TEMPERATURE) < CHI_SQUARE_LIMIT
    assert chi_square(draws, 1.0) > CHI_SQUARE_LIMIT, "too few draws to tell temperatures apart"


def chi_square(draws, temperature):
    seen, expected = Counter(), Counter()
    for token, top in draws:
        weights = [exp(logprob / temperature) for logprob, *_ in top]
        expected.update({rank: weight / sum(weights) for rank, weight in enumerate(weights)})
        seen[next((rank for rank, entry in enumerate(top) if entry[1] == token), CHOICES)] += 1
    assert seen[CHOICES] <= (5 if ON_A_GPU else 0), "tokens from outside the top-k"
    return sum((seen[rank] - count) ** 2 / count for rank, count in expected.items())
