"""A diff that is named by its URL."""

import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import patchkit
from patchkit.linediff import unified_diff
from support import contents, refused, write

DIFF = unified_diff("pkg/other.py", b"VALUE = 1\n", b"VALUE = 2\n")
PIN = f"#sha256={sha256(DIFF).hexdigest()}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self.server.pages.get(self.path, (404, {}, b""))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.pages = {
            "/fix.diff": (200, {}, DIFF),
            "/pull/12.diff": (302, {"Location": "/fix.diff"}, b""),
            "/page": (200, {"Content-Type": "text/html"}, b"<html>"),
            "/patch.py": (200, {}, b"raise SystemExit('this must not run')\n"),
        }
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_url_is_applied_imported_and_reverted(server, tree, tmp_path):
    url, before = f"{server.url}/pull/12.diff", contents(tree)

    assert patchkit.import_diff(url, out=tmp_path / "x.py", target=tree).files
    assert patchkit.apply(url, target=tree).patches[0].name == "12"
    assert (tree / "pkg/other.py").read_text() == "VALUE = 2\n"
    assert patchkit.revert(url, target=tree).reverted == ["12"]
    assert contents(tree) == before


def test_a_pinned_or_lost_diff_needs_no_second_download(server, tree):
    url = f"{server.url}/fix.diff{PIN}"
    patchkit.apply(url, target=tree)
    server.pages.clear()

    assert patchkit.apply(url, target=tree).patches[0].outcome == "already applied"
    assert patchkit.apply(lost=True, target=write(tree, {"pkg/other.py": "VALUE = 1\n"})).files


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (f"/fix.diff#sha256={'0' * 64}", "does not have the hash in its URL"),
        ("/fix.diff#sha256=12", "not a SHA-256 hash"),
        ("/page", "a web page"),
        ("/patch.py", "no diff was found"),
        ("/gone.diff?signature=hunter2hunter2", "answered 404"),
    ],
)
def test_a_url_that_does_not_give_the_diff_is_refused(server, tree, path, message):
    error = refused(patchkit.apply, server.url + path, target=tree)

    assert message in error
    assert "hunter2" not in error


def test_plain_http_from_another_machine_needs_a_hash(server, tree, monkeypatch):
    monkeypatch.setattr("patchkit.resolve.download._LOOPBACK", ())

    assert "plain HTTP" in refused(patchkit.apply, f"{server.url}/fix.diff", target=tree)
    assert patchkit.apply(f"{server.url}/fix.diff{PIN}", target=tree).files
