"""The main job as an operator does it: apply, launch the server, send load, revert."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, Request, build_opener

from harness import FLAG, requests

from support import cli, cli_json, commit_all, git


@contextmanager
def server(python, arguments, environment, log):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    process = subprocess.Popen(
        [
            python,
            "-m",
            "sglang.launch_server",
            *arguments,
            f"--port={port}",
            "--skip-server-warmup",
        ],
        stdout=log,
        stderr=log,
        env=environment,
        start_new_session=True,
    )

    def generate(load):
        body = json.dumps({key: [it[key] for it in load] for key in load[0]}).encode()
        request = Request(
            f"http://127.0.0.1:{port}/generate", body, {"Content-Type": "application/json"}
        )
        with build_opener(ProxyHandler({})).open(request, timeout=120) as reply:
            return json.load(reply)

    try:
        deadline = time.monotonic() + 300
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.5)
        yield generate
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_apply_serve_revert(python, installed, stock, tmp_path):
    root = tmp_path / "sglang"
    shutil.copytree(installed, root / "python" / "sglang", ignore=shutil.ignore_patterns("*.pyc"))
    commit_all(root)
    environment = stock.environment_for(root / "python") | {
        "PASSES_FILE": str(tmp_path / "passes.jsonl"),
        "PYTHONDONTWRITEBYTECODE": "1",
    }

    arguments = ("spec-disable", "--target", root, "--python", python, "--verify", "import")
    result = cli_json("apply", *arguments, **environment)
    assert list(result["verified"].values()) == ["imported"] * 6
    assert list(result["checks"].values()) == ["passed"]

    with (
        open(tmp_path / "log", "w") as log,
        server(python, stock.arguments(f"{FLAG} 2", "EAGLE"), environment, log) as generate,
    ):
        replies = generate(requests())
    assert [reply["output_ids"] for reply in replies] == stock.run().tokens
    switches = re.findall(r"spec-disable: drafting (\w+)", (tmp_path / "log").read_text())
    assert switches == ["stops", "off", "on"]

    cli("revert")
    assert git(root, "status", "--porcelain") == ""


def test_without_a_gpu_the_real_install_says_which_modules_imported(python):
    result = cli_json("apply", "spec-disable", "--python", python, "--dry-run")

    assert result["verified"]["sglang.srt.server_args"] == "imported"
    assert list(result["checks"].values()) == ["passed"]
    assert all("sgl_kernel" in reason for reason in result["not_imported"].values())
