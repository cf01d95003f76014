"""The threshold `auto` on vLLM's real engine. Its choices follow the clock; the tokens must not."""

from itertools import groupby

import pytest
from harness import Setup, requests
from jobs import FLAG
from proof import assert_plain_tokens, drafted
from releases import LIFTED_IN
from test_refusals import assert_refused

AUTO = f"{FLAG} auto"
# Each batch size lasts long enough for a probe, even if every draft is accepted.
ALONE_THEN_TWO = requests([(0, 90), (16, 52)])
SETUPS = [Setup(method) for method in ("ngram", "eagle", "eagle3", "mtp")]


@pytest.fixture
def supported(release):
    if not release.since(LIFTED_IN):
        pytest.skip("auto is refused on this release")


def assert_switches_with_plain_tokens(run, stock):
    assert_plain_tokens(run, stock)
    assert len(list(groupby(drafted(step, run.setup.method) for step in run.steps))) >= 3
    # No fixed threshold does this.
    alone = [step for step in run.steps if step.size == 1 and not step.needs_no_drafts]
    assert {drafted(step, run.setup.method) for step in alone} == {True, False}


@pytest.mark.parametrize("setup", SETUPS, ids=str)
def test_it_tries_both_sides_with_plain_tokens(supported, stock, patched, setup):
    run = patched.run(setup, AUTO, ALONE_THEN_TWO)

    assert_switches_with_plain_tokens(run, stock)
    assert "spec-disable: the threshold is chosen from measured step times" in run.log


def test_tensor_parallelism(supported, stock, patched, eagle):
    run = patched.run(eagle, f"{AUTO} --tensor-parallel-size 2", ALONE_THEN_TWO)

    assert_switches_with_plain_tokens(run, stock)


def test_the_largest_batch_has_full_graphs_of_both_widths(supported, stock, patched):
    run = patched.run(Setup("eagle", graphs=True), AUTO, requests([(0, 30)] * 8))
    full_batch = [step for step in run.steps[1:] if step.size == 8]

    assert_plain_tokens(run, stock)
    assert {(len(step.tokens), step.graph) for step in full_batch} == {(8, "FULL"), (32, "FULL")}


@pytest.mark.core
def test_it_is_refused_where_it_has_not_been_tested(release, patched, eagle):
    connector = '--kv-transfer-config {"kv_connector":"DecodeBenchConnector","kv_role":"kv_both"}'
    reason = "--kv-transfer-config" if release.since(LIFTED_IN) else "vLLM before 0.36"

    assert_refused(patched.run(eagle, f"{AUTO} {connector}"), f"not been tested with {reason}")
