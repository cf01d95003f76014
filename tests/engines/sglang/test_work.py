"""The work for each token produced, without speculation, with it, and with the gate.

Run with -s for the table. A CPU's times say nothing of a GPU's, but these counts are the same.
"""

from collections import Counter

import pytest
from harness import requests
from proof import GATED, THRESHOLD


def work(run):
    """Forward passes and tokens computed, by model, for each token that decode steps produced."""
    produced = sum(len(tokens) - 1 for tokens in run.tokens)
    counts = Counter()
    for record in run.passes:
        if record["mode"] != "EXTEND":
            counts[f"{record['model']} passes"] += 1 / produced
            counts[f"{record['model']} tokens"] += len(record["tokens"]) / produced
    return counts


@pytest.mark.parametrize("batch", [1, 8])
def test_work_for_each_token(stock, patched, batch):
    load = requests([(0, 61)] * batch)
    # Overlap scheduling runs a step past the end of a request, which would blur the counts.
    options = {"load": load, "overlap": False, "graphs": False}
    plain = work(stock.run(**options))
    speculating = work(stock.run("", "EAGLE", **options))
    gated = work(patched.run(GATED, "EAGLE", **options))
    print(f"\nsglang {stock.release.version}, batch {batch}")
    for name, counts in ("plain", plain), ("speculating", speculating), ("patched", gated):
        print(f"  {name:12}", *(f"{key} {counts[key]:.3f} " for key in sorted(gated)))

    if batch <= THRESHOLD:
        assert gated == speculating
    else:
        assert gated["target passes"] == pytest.approx(plain["target passes"])
        assert gated["target tokens"] == pytest.approx(plain["target tokens"])
        assert gated["draft passes"] <= gated["target passes"]
        assert gated["draft tokens"] <= gated["target tokens"]
