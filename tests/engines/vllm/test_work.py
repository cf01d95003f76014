"""The work for each token produced, without speculation, with it, and with the gate.

Run with -s for the table. A CPU's times say nothing of a GPU's, but these counts are the same.
"""

from dataclasses import replace

import pytest
from harness import Setup, requests
from jobs import ON_A_GPU
from proof import GATED, THRESHOLD, passes_left


def work(run):
    """For each token that decode steps produced. The first step is the prefill."""
    produced, steps = sum(len(tokens) - 1 for tokens in run.tokens), run.steps[1:]
    counts = {
        "target passes": len(steps),
        "target tokens": sum(len(step.tokens) for step in steps),
        "drafter passes": sum(step.drafter_passes for step in steps),
        "drafter tokens": sum(step.drafter_tokens for step in steps),
        "searches": sum(step.searched for step in steps),
    }
    return {name: count / produced for name, count in counts.items()}


@pytest.mark.parametrize("batch", [1, 8])
@pytest.mark.parametrize("method", ["eagle", "dflash", "ngram"])
def test_work_for_each_token(release, stock, patched, method, batch):
    # Async scheduling runs a step past the end of a request, which would blur the counts.
    setup, load = Setup(method, release.runners[0], overlapped=False), requests([(0, 41)] * batch)
    eager = "--enforce-eager" if ON_A_GPU else ""  # and so would a graph's padding
    plain = work(stock.run(replace(setup, method=None), eager, load))
    speculating = work(stock.run(setup, eager, load))
    gated = work(patched.run(setup, f"{GATED} {eager}", load))
    print(f"\nvllm {release}, {method}, batch {batch}")
    for name, counts in ("plain", plain), ("speculating", speculating), ("patched", gated):
        print(f"  {name:12}", *(f"{key} {count:.3f} " for key, count in counts.items()))

    if batch <= THRESHOLD:
        assert gated == speculating != plain
    else:
        assert gated == plain | {
            "drafter passes": passes_left(method) * plain["target passes"],
            "drafter tokens": passes_left(method) * plain["target tokens"],
        }
