"""Scratch copies, fetched with pip's settings from an index that the test sets up."""

import http.server
import os
import shutil
import threading
from functools import partial

import pytest

import patchkit
from support import refused

RELEASE = "sglang==0.5.9"


@pytest.fixture
def index(sglang_wheel, tmp_path, monkeypatch):
    """The served wheel. pip knows of no other index."""
    project = tmp_path / "index" / "sglang"
    project.mkdir(parents=True)
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=project.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for variable in [name for name in os.environ if name.startswith("PIP_")]:
            monkeypatch.delenv(variable)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield shutil.copy(sglang_wheel, project)
        server.shutdown()


def test_a_release_is_downloaded_once_with_progress(index):
    steps, size = [], os.path.getsize(index)

    tree = patchkit.apply("spec-disable", target=RELEASE, progress=steps.append).tree

    assert (tree.kind, tree.version) == ("scratch", "0.5.9")
    assert any(0 < step.done <= step.total == size for step in steps if step.total)
    assert patchkit.revert().tree == tree

    os.unlink(index)
    shutil.rmtree(tree.root)
    assert patchkit.apply("spec-disable", target=RELEASE).files


def test_a_bare_command_prefers_a_real_tree(index, sglang):
    patchkit.apply("spec-disable", target=RELEASE)
    patchkit.apply("spec-disable", target=sglang)

    assert [patchkit.revert().tree.kind for _ in range(2)] == ["source", "scratch"]


def test_a_wheel_with_another_hash_is_never_cached(index):
    with open(index, "ab") as file:
        file.write(b"\0")

    assert "does not have the pinned hash" in refused(patchkit.status, target=RELEASE)
    assert [name for _, _, names in os.walk(os.environ["XDG_CACHE_HOME"]) for name in names] == []


def test_a_failed_download_says_what_pip_said(index):
    os.unlink(index)

    assert "No matching distribution" in refused(patchkit.status, target=RELEASE)
