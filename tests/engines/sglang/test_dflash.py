"""DFLASH, whose skipped step runs no pass of the draft model."""

import pytest
from harness import TINY, requests
from proof import (
    GATED,
    assert_drafts_are_accepted_at_a_switch,
    assert_gated,
    assert_same_output,
    crowds,
    with_sampling,
)

pytestmark = pytest.mark.usefixtures("newest")

SPLIT = "--tp-size 2 --moe-a2a-backend deepep --moe-dense-tp-size 1"


@pytest.fixture
def model(moe):
    return f"--model-path {moe}-repeating"


@pytest.mark.parametrize(
    ("options", "graphs", "overlap"),
    [
        ("", True, True),
        ("", False, False),
        ("--page-size 4", False, True),
        ("--tp-size 2", True, True),
        (SPLIT, True, True),
        (SPLIT, False, True),
    ],
    ids=["graphs", "serial", "pages", "tp", "deepep-graphs", "deepep-eager"],
)
def test_plain_tokens_across_both_switches(stock, patched, model, options, graphs, overlap):
    run = patched.run(
        f"{GATED} {model} {options}", "DFLASH", crowds(), graphs=graphs, overlap=overlap, **TINY
    )

    assert_same_output(run, stock.run(model, load=crowds()))
    assert_gated(run)
    assert_drafts_are_accepted_at_a_switch(run)
    assert all(step.graph == graphs for step in run.steps)
    assert "falling back" not in run.log


def test_requests_that_sample(stock, patched, model):
    run = patched.run(f"{GATED} {model}", "DFLASH", with_sampling(crowds()))

    assert_same_output(run, stock.run(model, load=crowds()))
    assert_gated(run)
    assert "falling back" not in run.log


def test_a_draft_whose_cache_is_a_ring(stock, patched, model):
    ring = f"--speculative-draft-model-path {stock.models / 'DFLASH-ring'}"
    run = patched.run(f"{GATED} {model} {ring}", "DFLASH", crowds())

    assert "DFLASH draft KV ring: on" in run.log
    assert_same_output(run, stock.run(model, load=crowds()))
    assert_gated(run)
    assert_drafts_are_accepted_at_a_switch(run)


@pytest.mark.parametrize("draft", ["DFLASH", "DFLASH-ring"])
def test_the_drafts_cache_has_no_gap(stock, patched, model, draft):
    """At the same length, the draft model computes what it does in the unpatched engine."""
    model += f" --speculative-draft-model-path {stock.models / draft}"
    load = requests([(0, 50), (3, 5), (3, 5)])
    runs = patched.run(f"{GATED} {model}", "DFLASH", load), stock.run(model, "DFLASH", load)
    ours, theirs = (
        {block["lengths"][0]: block["output"] for block in run.passes if "output" in block}
        for run in runs
    )
    skipped = [step.length for step in runs[0].steps if not step.drafted]
    resumed = [length for length in ours.keys() & theirs.keys() if length > max(skipped)]

    assert len(resumed) >= 3
    for length in resumed:
        assert ours[length] == pytest.approx(theirs[length], abs=1e-4)
