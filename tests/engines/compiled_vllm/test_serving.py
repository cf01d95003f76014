"""All three vLLM patches, applied by the `patchkit` command to a vLLM that then serves a model."""

import hashlib
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from install import BUILT_VERSION, MODEL
from jobs import FLAG
from loopback import DIRECT, post, spec_disable_metrics
from served import CLIENT_KEY, KEYS, NGRAM, PATCHES, Install

from support import cli, cli_json

# Answers that repeat the question's words, so that ngram has something to draft.
PROMPTS = [
    "The capital of France is Paris. The capital of Italy is Rome. The capital of",
    "def add(a, b):\n    return a + b\n\ndef subtract(a, b):\n    return a - b\n\ndef",
    "Monday: the shop opens at nine.\nTuesday: the shop opens at nine.\nWednesday:",
    '[{"name": "Ada", "age": 36}, {"name": "Alan", "age": 41}, {"name":',
    "1 times 2 is 2. 2 times 2 is 4. 3 times 2 is 6.",
    "Once upon a time, there was a little girl who lived near a forest. The little girl",
]
TOKENS = 48


def complete(server, count=None, tokens=TOKENS):
    """Send the first prompts together, and return the choices."""
    body = {"prompt": PROMPTS[:count], "max_tokens": tokens, "temperature": 0}
    body |= {"ignore_eos": True, "return_token_ids": True}
    reply = post(f"{server.url}/v1/completions", body, Authorization=f"Bearer {CLIENT_KEY}")
    return [(choice["text"], choice["token_ids"]) for choice in reply["choices"]]


def draft_counts(server):
    """vLLM's own counters, which the patch does not touch."""
    with DIRECT.open(f"{server.url}/metrics", timeout=60) as reply:
        text = reply.read().decode()
    counts = re.findall(r"^vllm:spec_decode_num_(\w+)_total\{.*\} (.+)$", text, re.M)
    return {name: float(count) for name, count in counts}


def metrics(server):
    return spec_disable_metrics(server.url, "vllm") | draft_counts(server)


def work_for(server, count, plain):
    """Require plain decoding's tokens. Returns how much each metric grew."""
    before = metrics(server)
    assert complete(server, count) == plain[:count]
    return {name: value - before[name] for name, value in metrics(server).items()}


def files_of(install):
    return {
        path.relative_to(install.site_packages): (
            path.stat().st_mode,
            path.is_file() and hashlib.sha256(path.read_bytes()).digest(),
        )
        for path in install.site_packages.rglob("*")
        if "__pycache__" not in path.parts
    }


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name, key in KEYS.items():
        monkeypatch.setenv(name, key)


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    return Install(tmp_path_factory.mktemp("stock"))


@pytest.fixture(scope="module")
def to_patch(tmp_path_factory):
    install = Install(tmp_path_factory.mktemp("patched"))
    return install, files_of(install)


@pytest.fixture(scope="module")
def patched(to_patch):
    install, _ = to_patch
    install.patchkit("apply", *PATCHES, "--verify", "import")
    return install


@pytest.fixture(scope="module")
def plain(stock):
    with stock.serve() as server:
        return complete(server)


def test_the_model_is_trained(plain):
    text, tokens = plain[4]

    assert text.startswith(" 4 times 2 is 8.")
    assert len(tokens) == TOKENS


def test_help_lists_the_flags(stock, patched):
    before, after = stock.vllm("serve", "--help"), patched.vllm("serve", "--help")

    assert before.returncode == after.returncode == 0
    assert "specul" not in before.stdout
    assert "--speculative-config" in after.stdout
    assert FLAG in after.stdout


def test_mangled_json_is_explained(patched):
    words = json.dumps(NGRAM).replace('"', "").split()
    launch = patched.vllm("serve", MODEL, "--speculative-config", *words)

    assert launch.returncode == 2
    assert "--speculative-config.method ngram" in launch.stderr


class TestAFixedThreshold:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, patched):
        override = "--speculative-config.num_speculative_tokens", "3"
        with patched.serve(FLAG, "2", *override, speculation=NGRAM) as server:
            yield server

    @pytest.fixture
    def change(self, server):
        yield lambda setting: cli("threshold", server.url, setting)
        cli("threshold", server.url, 2)

    def test_a_dotted_flag_overrides_the_file(self, server):
        assert re.search(r"SpeculativeConfig\(method='ngram', .*num_spec_tokens=3\)", server.log)

    def test_tokens_are_plain_across_both_switches(self, server, plain):
        alone, crowded, again = (work_for(server, count, plain) for count in (1, 6, 1))

        assert alone["accepted_tokens"] == again["accepted_tokens"] > 0
        assert alone["skipped_steps_total"] == again["skipped_steps_total"] == 0
        assert crowded["skipped_steps_total"] > TOKENS / 2
        assert re.search(r"(?s)drafting off at batch size [3-6].*drafting on at", server.log)

    def test_status_agrees_with_the_metrics(self, server):
        complete(server, 3)
        status, shown = cli_json("status", server.url, "spec-disable"), metrics(server)
        [rank] = status["ranks"]

        assert (status["server"]["version"], status["server"]["model"]) == (BUILT_VERSION, MODEL)
        assert status["threshold"] == shown["threshold"] == 2
        assert rank["drafting"] == shown["drafting"]
        assert rank["skipped_steps"] == shown["skipped_steps_total"] > 0

    @pytest.mark.parametrize(
        ("setting", "threshold", "drafts"),
        [("always", 0, True), ("never", -1, False), (6, 6, True)],
    )
    def test_a_live_change(self, server, plain, change, setting, threshold, drafts):
        change(setting)
        work, shown = work_for(server, 6, plain), metrics(server)

        assert (shown["threshold"], shown["drafting"]) == (threshold, drafts)
        assert (work["accepted_tokens"] > 0) == (work["drafts"] > 0) == drafts
        assert (work["skipped_steps_total"] == 0) == drafts

    def test_the_key_of_the_clients_changes_nothing(self, server):
        refusal = cli("threshold", server.url, 4, expect=1, PATCHKIT_ADMIN_KEY=CLIENT_KEY)

        assert "PATCHKIT_ADMIN_KEY" in refusal.stderr
        assert '"POST /spec_disable HTTP/1.1" 401' in server.log
        assert cli_json("status", server.url)["threshold"] == 2

    def test_a_whole_sweep(self, server, tmp_path):
        prompts = tmp_path / "prompts.jsonl"
        prompts.write_text("".join(json.dumps({"text": text}) + "\n" for text in PROMPTS))
        options = "--prompts", prompts, "--max-batch", 4, "--tokens", TOKENS, "--repeats", 1
        levels = cli_json("sweep", server.url, *options)["levels"]

        assert {1, 2, 4} <= {level["batch"] for level in levels}
        for level in levels:
            assert level["on"]["tokens_per_step"] > level["off"]["tokens_per_step"] == 1
        assert metrics(server)["threshold"] == 2


class TestAuto:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, patched):
        with patched.serve(FLAG, "auto", speculation=NGRAM, PATCHKIT_ADMIN_KEY="") as server:
            yield server

    @pytest.mark.parametrize("count", [1, 6])
    def test_it_tries_both_sides_and_tokens_are_plain(self, server, plain, count):
        work = work_for(server, count, plain)

        assert work["accepted_tokens"] > 0
        assert work["skipped_steps_total"] > 0

    def test_status_shows_its_choice(self, server):
        complete(server, 1)
        status, shown = cli_json("status", server.url), metrics(server)
        [rank] = status["ranks"]

        assert status["threshold"] == "auto"
        assert {"never": -1}.get(rank["threshold"], rank["threshold"]) == shown["threshold"]
        assert rank["drafting"] == shown["drafting"]

    def test_without_an_admin_key_nothing_can_be_changed(self, server):
        refusal = cli("threshold", server.url, 4, expect=1)

        assert "launched without PATCHKIT_ADMIN_KEY" in refusal.stderr


def test_a_draft_model_keeps_its_cache_while_it_does_not_draft(patched, plain):
    """The model drafts for itself, so a draft is rejected only if the drafter's cache is wrong."""
    speculation = {"method": "draft_model", "model": MODEL, "num_speculative_tokens": 3}
    with patched.serve(FLAG, "2", speculation=speculation) as server:
        with ThreadPoolExecutor() as pool:
            crowd = pool.submit(complete, server, 6, tokens=12)
            assert complete(server, 1) == plain[:1]
        counts = draft_counts(server)

    assert [tokens for _, tokens in crowd.result()] == [tokens[:12] for _, tokens in plain]
    assert re.search(r"(?s)drafting off.*drafting on at batch size [12]", server.log)
    assert counts["accepted_tokens"] == counts["draft_tokens"] > TOKENS / 3


def test_revert_is_exact(to_patch, patched):
    """Keep this test last: it leaves the install unpatched."""
    _, original = to_patch
    assert files_of(patched) != original
    patched.patchkit("revert", *PATCHES)

    assert files_of(patched) == original
