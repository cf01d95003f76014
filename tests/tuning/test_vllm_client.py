"""`threshold` and `status` against a mock of vLLM. The engine suite runs them on the real one."""

from dataclasses import dataclass

import pytest

import patchkit
from support import refused
from support.mock_sglang import MockSGLang

CLIENT_KEY, ADMIN_KEY = "secret-of-clients", "secret-of-admins"


@dataclass
class MockVllm(MockSGLang):
    fixed_because: str | None = None

    def answer(self, path, body, authorization):
        self.authorizations.append((path, authorization))
        if path in self.overrides:
            return self.overrides[path]
        if path == "/version":
            return 200, {"version": "0.36.0"}
        if path == "/spec_disable":
            if authorization != f"Bearer {ADMIN_KEY}":
                return 401, {}
            self.threshold = body["threshold"]
        elif path != "/v1/spec_disable" or not self.patched:
            return 404, {}
        state = {"setting": self.threshold, "threshold": 5, "drafting": True, "skipped_steps": 9}
        return 200, {
            "launched_with": self.launched_with,
            "fixed_because": self.fixed_because,
            "ranks": [state] * self.ranks,
        }

    def paths_sent(self, key):
        return [path for path, sent in self.authorizations if sent == f"Bearer {key}"]


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", CLIENT_KEY)
    monkeypatch.setenv("PATCHKIT_ADMIN_KEY", ADMIN_KEY)


def test_the_admin_key_is_sent_only_with_a_change():
    with MockVllm(ranks=2) as mock:
        changed = patchkit.threshold(mock.url, "auto")
        status = patchkit.server_status(mock.url)

    assert (changed.previous, status.threshold, len(status.ranks)) == (7, "auto", 2)
    assert mock.paths_sent(ADMIN_KEY) == ["/spec_disable"]
    assert set(mock.paths_sent(CLIENT_KEY)) == {"/v1/spec_disable"}


def test_the_clients_key_does_not_stand_in_for_the_admin_key(monkeypatch):
    monkeypatch.delenv("PATCHKIT_ADMIN_KEY")
    with MockVllm() as mock:
        assert "set PATCHKIT_ADMIN_KEY here" in refused(patchkit.threshold, mock.url, 4)

    assert ("/spec_disable", None) in mock.authorizations


@pytest.mark.parametrize(
    ("server", "words"),
    [
        ({"patched": False}, "runs without spec-disable"),
        ({"launched_with": 0}, "launched with a threshold of 0"),
        ({"fixed_because": "it has no key"}, "cannot be changed: it has no key"),
        ({"overrides": {"/spec_disable": (307, {})}}, "redirect"),
        ({"overrides": {"/spec_disable": (400, f"bad {ADMIN_KEY}".encode())}}, "refused: bad ***"),
        ({"overrides": {"/spec_disable": (200, {})}}, "did not take the threshold"),
    ],
)
def test_a_refused_change_shows_no_key_and_follows_no_redirect(server, words):
    with MockVllm(**server) as mock:
        error = refused(patchkit.threshold, mock.url, 4)

    assert words in error
    assert "secret" not in error
    assert mock.paths_sent(ADMIN_KEY) in ([], ["/spec_disable"])


def test_the_rust_frontend_is_not_mistaken_for_an_unpatched_server():
    version = {"version": "0.36.0", "rust_frontend_version": "0.1.0"}
    with MockVllm(patched=False, overrides={"/version": (200, version)}) as mock:
        assert "VLLM_USE_RUST_FRONTEND=0" in refused(patchkit.server_status, mock.url)
