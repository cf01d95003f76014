"""`threshold`, `sweep`, `status` and /metrics on the real `vllm serve`."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from urllib.error import HTTPError

import pytest
from harness import Setup, Step, requests
from jobs import FLAG
from loopback import DIRECT, post, spec_disable_metrics
from proof import FULL_GRAPHS, GATED, drafted
from server import complete, launched

import patchkit
from support import cli, cli_json

CLIENT_KEY, ADMIN_KEY = secrets.token_hex(), secrets.token_hex()
KEYS = {"VLLM_API_KEY": CLIENT_KEY, "PATCHKIT_ADMIN_KEY": ADMIN_KEY}
AS_CLIENT = {"Authorization": f"Bearer {CLIENT_KEY}"}
ALONE = requests([(0, 60)])
CROWD = requests([(0, 16)] * 7)
# From 0.32 graphs depend on the threshold. A largest batch of 7 is in none of vLLM's own lists.
SEVEN_AT_ONCE = "--max-num-seqs 7"


def setup_for(release):
    if release.since("0.32"):
        return Setup("eagle", graphs=True)
    return Setup("eagle") if release.since("0.23") else Setup("ngram", "V1", overlapped=False)


def assert_serves_plain_tokens(url, stock, load, family=None):
    plain = Setup(None, stock.release.runners[0], overlapped=False, family=family)
    assert complete(url, load, **AS_CLIENT) == stock.run(plain, load=load).tokens


def steps_while_serving(server, stock, load):
    url, folder = server
    (folder / "steps.jsonl").write_text("")
    assert_serves_plain_tokens(url, stock, load)
    return [Step(**json.loads(line)) for line in (folder / "steps.jsonl").read_text().splitlines()]


def sweep(url, folder, *options):
    (folder / "prompts").write_text("".join(f"prompt number {n}\n" for n in range(8)))
    options = ("--prompts", folder / "prompts", "--tokens", "32", "--repeats", "1", *options)
    levels = cli_json("sweep", url, *options)["levels"]
    assert {level["off"]["tokens_per_step"] for level in levels} == {1}
    assert max(level["on"]["tokens_per_step"] for level in levels) > 1
    return {level["batch"] for level in levels}


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name, key in KEYS.items():
        monkeypatch.setenv(name, key)


class TestWithAnAdminKey:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, release, patched, tmp_path_factory):
        folder = tmp_path_factory.mktemp("server")
        with launched(
            patched, setup_for(release), f"{GATED} {SEVEN_AT_ONCE}", folder, **KEYS
        ) as url:
            yield url, folder

    @pytest.fixture
    def url(self, server):
        yield server[0]
        patchkit.threshold(server[0], 2)

    @pytest.mark.core
    def test_metrics_and_status_follow_the_gate(self, url):
        at_launch = spec_disable_metrics(url, "vllm")
        complete(url, requests([(0, 12)] * 5), **AS_CLIENT)
        after_a_crowd, status = spec_disable_metrics(url, "vllm"), cli_json("status", url)
        patchkit.threshold(url, "never")
        changed = spec_disable_metrics(url, "vllm")

        assert at_launch == {"threshold": 2, "drafting": 1, "skipped_steps_total": 0}
        assert after_a_crowd["skipped_steps_total"] == status["ranks"][0]["skipped_steps"] > 0
        assert (status["server"]["framework"], status["threshold"]) == ("vllm", 2)
        assert (changed["threshold"], changed["drafting"]) == (-1, 0)

    @pytest.mark.core
    @pytest.mark.parametrize(("setting", "drafts"), [("always", True), ("6", False)])
    def test_a_change_keeps_plain_tokens_and_full_graphs(
        self, release, server, url, stock, setting, drafts
    ):
        setup = setup_for(release)
        cli("threshold", url, setting)
        full_batch = [step for step in steps_while_serving(server, stock, CROWD) if step.size == 7]
        # The first admits requests, and the second can still verify their drafts.
        settled = [step for step in full_batch[2:] if not step.needs_no_drafts]

        assert {drafted(step, setup.method) for step in settled} == {drafts}
        if setup.graphs:
            assert {step.graph for step in settled} == {"FULL"}

    @pytest.mark.core
    def test_auto_tries_both_sides_with_plain_tokens(self, release, server, url, stock):
        cli("threshold", url, "auto")
        steps = steps_while_serving(server, stock, ALONE)
        sides = {drafted(step, setup_for(release).method) for step in steps[1:-3]}

        assert sides == {True, False}

    def test_changes_reach_requests_that_are_running(self, url, stock):
        settings = cycle(["never", "always", "auto"])
        before = spec_disable_metrics(url, "vllm")["skipped_steps_total"]
        with ThreadPoolExecutor() as pool:
            running = pool.submit(assert_serves_plain_tokens, url, stock, ALONE)
            while not running.done():
                patchkit.threshold(url, next(settings))

        running.result()
        assert 0 < spec_disable_metrics(url, "vllm")["skipped_steps_total"] - before < 59

    @pytest.mark.parametrize(
        ("key", "body", "status"),
        [
            ("", {"threshold": 4}, 401),
            (CLIENT_KEY, {"threshold": 4}, 401),
            *((ADMIN_KEY, {"threshold": value}, 400) for value in (-2, 1.5, True, "4", None)),
            (ADMIN_KEY, [4], 400),
        ],
        ids=range(8),
    )
    def test_a_bad_change_is_refused(self, url, key, body, status):
        with pytest.raises(HTTPError, match=f"Error {status}"):
            post(f"{url}/spec_disable", body, Authorization=f"Bearer {key}")

        assert patchkit.threshold(url).value == 2

    def test_patchkit_names_the_key_that_it_lacks(self, url):
        no_admin = cli("threshold", url, "4", expect=1, PATCHKIT_ADMIN_KEY="")
        no_client = cli("status", url, expect=1, VLLM_API_KEY="")

        assert "set PATCHKIT_ADMIN_KEY here" in no_admin.stderr
        assert "set VLLM_API_KEY here" in no_client.stderr

    def test_a_sweep_puts_auto_back(self, url, tmp_path):
        patchkit.threshold(url, "auto")

        assert sweep(url, tmp_path, "--max-batch", "2") == {1, 2}
        assert patchkit.threshold(url).value == "auto"

    def test_no_key_is_shown(self, server, url):
        with DIRECT.open(f"{url}/metrics") as reply:
            metrics = reply.read().decode()
        change = cli("threshold", url, "4", "--json")
        shown = metrics + change.stdout + change.stderr + (server[1] / "log").read_text()

        assert "drafting stops above a decode batch of 4" in shown
        assert ADMIN_KEY not in shown
        assert CLIENT_KEY not in shown


def test_tensor_parallel_ranks_follow_live_changes(stock, patched, eagle, tmp_path):
    with launched(patched, eagle, f"{FLAG} auto --tensor-parallel-size 2", tmp_path, **KEYS) as url:
        assert "launched with auto" in cli("status", url).stdout
        for setting in ("always", "never", "auto"):
            patchkit.threshold(url, setting)
            assert_serves_plain_tokens(url, stock, CROWD)
        assert spec_disable_metrics(url, "vllm")["skipped_steps_total"] > 0


def test_separate_engines_behind_two_api_servers(stock, patched, eagle, tmp_path):
    options = f"{FLAG} auto --data-parallel-size 2 --api-server-count 2"
    with launched(patched, eagle, options, tmp_path, **KEYS) as url:
        assert_serves_plain_tokens(url, stock, CROWD)
        assert sweep(url, tmp_path, "--batches", "1") == {1}
        assert patchkit.threshold(url, 3).previous == "auto"

        assert_metrics_match_status(url, threshold=3)


@pytest.mark.parametrize("setup", [Setup("mtp", graphs=True, family="glm4_moe")], ids=str)
def test_ranks_that_share_experts_take_every_setting_but_auto(stock, patched, setup, tmp_path):
    options = f"{GATED} {FULL_GRAPHS} -dp 2 --enable-expert-parallel --api-server-count 1"
    with launched(patched, setup, options, tmp_path, **KEYS) as url:
        assert sweep(url, tmp_path, "--batches", "1") == {1}
        for setting in ("never", "always", 1):
            patchkit.threshold(url, setting)
            assert_serves_plain_tokens(url, stock, CROWD, setup.family)

        assert "must draft together" in cli("threshold", url, "auto", expect=1).stderr
        assert_metrics_match_status(url, threshold=1)


def assert_metrics_match_status(url, threshold):
    ranks = patchkit.server_status(url).ranks

    assert len(ranks) == 2
    for number, rank in enumerate(ranks):
        assert rank.skipped_steps > 0
        assert spec_disable_metrics(url, "vllm", f'engine="{number}"') == {
            "threshold": threshold,
            "drafting": rank.drafting,
            "skipped_steps_total": rank.skipped_steps,
        }


def test_an_unpatched_server(stock, eagle, tmp_path):
    with launched(stock, eagle, "", tmp_path, **KEYS) as url:
        assert "absent spec-disable" in cli("status", url, "spec-disable", expect=1).stdout
        assert "runs without spec-disable" in cli("threshold", url, "4", expect=1).stderr


def test_the_log_says_that_the_rust_frontend_has_none_of_this(release, patched, eagle):
    """Only the engine runs here. The frontend is a compiled program."""
    if not release.since("0.22"):
        pytest.skip("this release has no Rust frontend")
    run = patched.run(eagle, GATED, requests([(0, 4)]), environment={"VLLM_USE_RUST_FRONTEND": "1"})

    assert run.succeeded
    assert "the Rust frontend has no metrics, status or live changes" in run.log


@pytest.mark.parametrize(
    ("admin_key", "reason"),
    [("", "launched without PATCHKIT_ADMIN_KEY"), (CLIENT_KEY, "also a key of its clients")],
    ids=["none", "the clients'"],
)
def test_a_server_without_a_key_of_its_own_allows_no_change(
    patched, eagle, tmp_path, admin_key, reason
):
    keys = KEYS | {"PATCHKIT_ADMIN_KEY": admin_key}
    with launched(patched, eagle, GATED, tmp_path, **keys) as url:
        with pytest.raises(HTTPError, match="Error 403"):
            post(f"{url}/spec_disable", {"threshold": 4}, Authorization=f"Bearer {admin_key}")

        assert reason in cli("threshold", url, "4", expect=1).stderr
        assert spec_disable_metrics(url, "vllm")["threshold"] == 2
