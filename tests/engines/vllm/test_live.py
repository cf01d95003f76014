"""`threshold`, `sweep`, `status` and /metrics on the real `vllm serve`."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import cycle
from urllib.error import HTTPError

import pytest
from harness import Setup, requests
from jobs import FLAG
from loopback import post, spec_disable_metrics
from proof import GATED
from releases import LIFTED_IN
from server import complete, launched

import patchkit
from support import cli, cli_json

CLIENT_KEY, ADMIN_KEY = secrets.token_hex(), secrets.token_hex()
KEYS = {"VLLM_API_KEY": CLIENT_KEY, "PATCHKIT_ADMIN_KEY": ADMIN_KEY}
AS_CLIENT = {"Authorization": f"Bearer {CLIENT_KEY}"}
EAGLE = Setup("eagle", graphs=True)
PLAIN = replace(EAGLE, method=None, graphs=False)


@pytest.fixture(scope="module", autouse=True)
def supported(release):
    if not release.since(LIFTED_IN):
        pytest.skip("the threshold is fixed on this release")


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name, key in KEYS.items():
        monkeypatch.setenv(name, key)


class TestWithAnAdminKey:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, patched, tmp_path_factory):
        folder = tmp_path_factory.mktemp("server")
        with launched(patched, EAGLE, GATED, folder, **KEYS) as url:
            yield url, folder

    @pytest.fixture
    def url(self, server):
        yield server[0]
        patchkit.threshold(server[0], 2)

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

    @pytest.mark.parametrize(("setting", "width"), [("always", 4), ("never", 1), ("7", 1)])
    def test_a_change_keeps_plain_tokens_and_full_graphs(self, server, url, stock, setting, width):
        load, steps_file = requests([(0, 24)] * 8), server[1] / "steps.jsonl"
        cli("threshold", url, setting)
        steps_file.write_text("")

        assert complete(url, load, **AS_CLIENT) == stock.run(PLAIN, load=load).tokens
        steps = map(json.loads, steps_file.read_text().splitlines())
        *_, last = (step for step in steps if step["size"] == 8)
        assert (len(last["tokens"]), last["graph"]) == (8 * width, "FULL")

    def test_changes_reach_requests_that_are_running(self, url, stock):
        load, settings = requests([(0, 90)]), cycle(["never", "always", "auto"])
        before = spec_disable_metrics(url, "vllm")["skipped_steps_total"]
        with ThreadPoolExecutor() as pool:
            running = pool.submit(complete, url, load, **AS_CLIENT)
            while not running.done():
                patchkit.threshold(url, next(settings))

        assert running.result() == stock.run(PLAIN, load=load).tokens
        assert 0 < spec_disable_metrics(url, "vllm")["skipped_steps_total"] - before < 89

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

        assert "variable PATCHKIT_ADMIN_KEY" in no_admin.stderr
        assert "variable VLLM_API_KEY" in no_client.stderr

    def test_sweep(self, url, tmp_path):
        (tmp_path / "prompts").write_text("".join(f"prompt number {n}\n" for n in range(8)))
        options = ("--tokens", "32", "--repeats", "1")
        result = cli_json("sweep", url, "--prompts", tmp_path / "prompts", *options)

        assert {1, 2, 4, 8} <= {level["batch"] for level in result["levels"]}
        for level in result["levels"]:
            assert level["on"]["tokens_per_step"] > level["off"]["tokens_per_step"] == 1
        assert patchkit.threshold(url).value == 2


def test_two_ranks_follow_live_changes(stock, patched, eagle, tmp_path):
    load = requests([(0, 24)] * 3)
    with launched(patched, eagle, f"{FLAG} auto --tensor-parallel-size 2", tmp_path, **KEYS) as url:
        assert "launched with auto" in cli("status", url).stdout
        for setting in ("always", "never", "auto"):
            patchkit.threshold(url, setting)
            assert complete(url, load, **AS_CLIENT) == stock.run(PLAIN, load=load).tokens
        assert spec_disable_metrics(url, "vllm")["skipped_steps_total"] > 0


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
