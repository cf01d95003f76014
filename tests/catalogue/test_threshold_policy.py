"""The framework-free half of spec-disable's gate: its decisions, its log and its timing."""

import logging
import random
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

SHARED = Path(__file__).parents[2] / "patches/spec_disable/shared"
Policy = runpy.run_path(str(SHARED / "policy.py"))["Policy"]
Controller = runpy.run_path(str(SHARED / "controller.py"))["Controller"]


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    fake_time = SimpleNamespace(monotonic=lambda: clock.now, perf_counter=lambda: clock.now)
    monkeypatch.setitem(Policy.drafts.__globals__, "time", fake_time)
    return clock


def policy_for(setting):
    return Policy(setting, Controller(), logging.getLogger("policy"))


@pytest.mark.parametrize("seed", range(5))
def test_the_last_log_line_never_contradicts_the_state(clock, caplog, seed):
    caplog.set_level(logging.INFO)
    chance, policy = random.Random(seed), policy_for(2)
    policy.announce(8, "--limit")
    for _ in range(2000):
        clock.now += chance.expovariate(2)
        drafts = policy.drafts(chance.randint(1, 4))
        if claim := re.search("drafting (on|off) at", caplog.messages[-1]):
            assert (claim[1] == "on") == drafts

    assert len(caplog.messages) <= 1 + 5 * (clock.now // 60 + 1)


def test_under_auto_the_log_is_right_when_the_server_falls_idle(clock, caplog):
    caplog.set_level(logging.INFO)
    policy, states = policy_for("auto"), set()
    for step in range(3000):
        drafts = policy.drafts(4)
        clock.now += 0.015 if drafts else 0.01
        policy.decode_finished(4, drafts, 12 if drafts and step < 1000 else 4)
        states.add(drafting := policy.state()["drafting"])

        assert f"drafting {'on' if drafting else 'off'} at" in caplog.messages[-1]

    assert states == {True, False}


def test_each_skipped_step_is_reported_once():
    policy = policy_for(2)
    decisions = [policy.drafts(size) for size in (1, 3, 2, 5)]

    assert decisions == [True, False, True, False]
    assert policy.metrics_update() == {"threshold": 2, "drafting": 0, "newly_skipped": 2}
    policy.setting = 0
    assert policy.metrics_update() == {"threshold": 0, "drafting": 1, "newly_skipped": 0}


@pytest.mark.parametrize(("tokens_a_request", "pays"), [(3, True), (1, False)])
def test_prefills_and_pauses_do_not_mislead_auto(clock, tokens_a_request, pays):
    policy, drafted_steps = policy_for("auto"), 0
    for step in range(3000):
        if step % 5 == 0:
            clock.now += 0.2
            policy.prefill_finished()
        drafts = policy.drafts(4)
        clock.now += 3600 if step % 101 == 0 else 0.015 if drafts else 0.01
        policy.decode_finished(4, drafts, 4 * tokens_a_request if drafts else 4)
        drafted_steps += drafts

    assert policy.state()["drafting"] == pays
    assert drafted_steps / 3000 == pytest.approx(int(pays), abs=0.06)
