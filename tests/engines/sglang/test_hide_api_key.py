"""hide-api-key, through launch_server and HTTP."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from harness import requests
from server import launched

import patchkit

KEY, ADMIN_KEY = secrets.token_hex(), secrets.token_hex()
FLAGS = f"--api-key {KEY} --admin-api-key={ADMIN_KEY}"
# A secret that is read from a file often ends in a newline.
VARIABLES = {"SGLANG_API_KEY": f"{KEY}\n", "SGLANG_ADMIN_API_KEY": ADMIN_KEY}
PLACES = {"log", "/server_info", "/get_server_info", "request dump", "crash dump"}


@dataclass
class Served:
    """Everything that a server revealed while it ran, and how it answered each key."""

    texts: dict
    generate: dict
    admin: dict

    def leaks(self, key):
        return {place for place, text in self.texts.items() if key.encode() in text}


def call(url, key, body=None):
    headers = {"Content-Type": "application/json"}
    headers |= {"Authorization": f"Bearer {key}"} if key else {}
    request = Request(url, body and json.dumps(body).encode(), headers)
    try:
        with build_opener(ProxyHandler({})).open(request, timeout=300) as reply:
            return reply.status, reply.read()
    except HTTPError as error:
        return error.code, b""


def written(folder):
    deadline = time.monotonic() + 120
    while True:
        for dump in folder.rglob("*.pkl"):
            if (content := dump.read_bytes()).endswith(b"."):  # a complete pickle
                return content
        assert time.monotonic() < deadline, f"no dump in {folder}"
        time.sleep(0.1)


def serve(engines, folder, options="", **variables):
    arguments = engines.arguments(f"{options} --crash-dump-folder {folder / 'crash'}")
    environment = engines.environment_for(engines.import_root) | variables
    dumping = {"dump_requests_folder": str(folder / "requests"), "dump_requests_threshold": 1}
    [request], keys = requests([(0, 2)]), (None, "<redacted>", KEY, ADMIN_KEY)
    with launched(engines.release.python, arguments, environment, folder) as server:
        admin = {key: call(f"{server.url}/configure_logging", key, dumping)[0] for key in keys}
        generate = {key: call(f"{server.url}/generate", key, request)[0] for key in keys}
        paths = "/server_info", "/get_server_info"
        texts = {path: call(server.url + path, KEY)[1] for path in paths}
        texts["request dump"] = written(folder / "requests")
        os.kill(server.pid, signal.SIGQUIT)  # as a scheduler that crashes does
        texts["crash dump"] = written(folder / "crash")
    return Served(texts | {"log": (folder / "log").read_bytes()}, generate, admin)


@pytest.fixture(scope="session")
def hiding(engines_with, release):
    if not release.since("0.5.9"):
        pytest.skip("these tests need an admin key")
    return engines_with("hide-api-key", "spec-disable")


def test_unpatched_both_keys_are_everywhere_until_upstream_hid_them(release, stock, tmp_path):
    if not release.since("0.5.9"):
        pytest.skip("this test needs an admin key")
    served = serve(stock, tmp_path, FLAGS)

    expected = set() if release.since("1.0.1") else PLACES
    assert served.leaks(KEY) == served.leaks(ADMIN_KEY) == expected


@pytest.mark.parametrize(
    ("options", "variables"), [(FLAGS, {}), ("", VARIABLES)], ids=["flags", "env"]
)
def test_the_keys_are_needed_and_never_shown(hiding, tmp_path, options, variables):
    served = serve(hiding, tmp_path, options, **variables)

    assert served.leaks(KEY) == served.leaks(ADMIN_KEY) == set()
    assert all(b"<redacted>" in served.texts[place] for place in PLACES)
    assert {key for key, status in served.generate.items() if status == 200} == {KEY}
    assert {key for key, status in served.admin.items() if status == 200} == {ADMIN_KEY}
    assert json.loads(served.texts["/server_info"])["internal_states"][0]["api_key"] == "<redacted>"


WAIT_FOR_PORT = """
import sys, time
from sglang.srt.server_args import wait_port_available
time.sleep = lambda seconds: None
wait_port_available(int(sys.argv[1]), "rpc_port")
"""


def test_a_port_that_the_last_server_still_holds(stock, hiding):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
        holder = subprocess.Popen(
            [sys.executable, "-c", "import sys; sys.stdin.read()", *FLAGS.split()],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
        )

    def error_of(engines):
        environment = engines.environment_for(engines.import_root)
        command = [engines.release.python, "-c", WAIT_FOR_PORT, port]
        return subprocess.run(command, env=environment, capture_output=True, text=True).stderr

    with holder:
        before, after = error_of(stock), error_of(hiding)

    assert KEY in before
    assert KEY not in after
    assert f"pid={holder.pid}" in after


# The real methods, on a stand-in for the running engine that holds real ServerArgs.
OTHER_REPORTS = """
import asyncio, sys
from importlib import import_module
from pathlib import Path
from unittest.mock import MagicMock
from sglang.srt.entrypoints import engine
from sglang.srt.server_args import prepare_server_args

owner = MagicMock(scheduler_info={}, start_time=0)
args = prepare_server_args(["--model-path", "dummy", *sys.argv[1:]])
owner.server_args = owner.tokenizer_manager.server_args = args
owner.tokenizer_manager.resolved_config_dict = dict
owner.tokenizer_manager.startup_time, owner.loop.run_until_complete.return_value = None, []
owner._scheduler_init_result.scheduler_infos = [{}]
print("report", engine.Engine.get_server_info(owner))

folder = Path(engine.__file__).parent
if (folder / "grpc_bridge.py").exists():
    bridge = import_module("sglang.srt.entrypoints.grpc_bridge")
    print("report", bridge.RuntimeHandle.get_server_info(owner))
elif "GetServerInfo" in (folder / "grpc_server.py").read_text():
    messages = sys.modules["smg_grpc_proto"] = MagicMock()  # a package of its own
    sys.modules["sglang.srt.grpc.grpc_request_manager"] = MagicMock()
    messages.sglang_scheduler_pb2_grpc.SglangSchedulerServicer = object
    messages.sglang_scheduler_pb2.GetServerInfoResponse = lambda **all: dict(all["server_args"])
    servicer = import_module("sglang.srt.entrypoints.grpc_server").SGLangSchedulerServicer
    print("report", asyncio.run(servicer.GetServerInfo(owner, None, None)))
"""


def test_the_engines_and_grpcs_reports_hold_no_key(release, hiding):
    if release.since("0.5.22"):
        pytest.skip("these share the report of /server_info")
    command = [release.python, "-c", OTHER_REPORTS, *FLAGS.split()]
    environment = hiding.environment_for(hiding.import_root)

    shown = subprocess.check_output(command, env=environment, text=True)

    reports = [line for line in shown.splitlines() if line.startswith("report ")]
    assert len(reports) == (1 if release.since("0.5.10") and not release.since("0.5.14") else 2)
    assert all(
        "<redacted>" in text and KEY not in text and ADMIN_KEY not in text for text in reports
    )


def test_apply_runs_the_check_and_says_what_upstream_has(release, stock, tmp_path, monkeypatch):
    shutil.copytree(release.package, tmp_path / "sglang")
    monkeypatch.setenv("PYTHONPATH", stock.environment_for(tmp_path)["PYTHONPATH"])
    result = patchkit.apply("hide-api-key", target=tmp_path, python=release.python)

    assert list(result.verification.checks.values()) == [None]
    assert any("upstream has this already" in note for note in result.notes) == release.since(
        "1.0.1"
    )


# The real `sglang serve`, which ends where a server would start.
SERVE = """
import sys
from unittest.mock import MagicMock
from sglang.cli import main, serve
import sglang.launch_server

def started(args, *rest):
    print("started with", repr(args.api_key), repr(getattr(args, "admin_api_key", None)))

sglang.launch_server.run_server = started
sys.modules["granian"] = MagicMock()
serve.kill_process_tree = lambda *arguments, **options: None
serve.get_is_diffusion_model = lambda path: path == "diffusion"
diffusion = sys.modules["sglang.multimodal_gen.runtime.entrypoints.cli.serve"] = MagicMock()
diffusion.execute_serve_cmd = lambda *arguments: print("started diffusion")
main.main()
"""


def sglang_serve(engines, options, **variables):
    command = [engines.release.python, "-c", SERVE, "serve", *options.split()]
    environment = engines.environment_for(engines.import_root) | variables
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert KEY not in process.stderr
    return process.stdout + process.stderr


def test_both_variables_lose_their_line_ends(hiding):
    variables = {"SGLANG_API_KEY": "a\n", "SGLANG_ADMIN_API_KEY": "b\r\n"}

    assert "started with 'a' 'b'" in sglang_serve(hiding, "--model-path dummy", **variables)


@pytest.mark.parametrize(
    ("options", "variables", "since", "until"),
    [
        ("dummy --grpc-mode", {}, "0.5.5", None),
        ("dummy --encoder-only", {}, "0.5.7", None),
        ("dummy --tokenizer-worker-num 2", {}, "0.5.5", "1.0.1"),
        ("dummy --enable-http2", {}, "0.5.11", "0.5.14"),
        ("dummy", {"SGLANG_RUST_SERVER": "1"}, "0.5.17", "1.0.1"),
        ("diffusion", {}, "0.5.5", "1.0.1"),
    ],
)
def test_a_server_that_checks_no_key_does_not_start_with_one(
    release, hiding, options, variables, since, until
):
    if not release.since(since):
        pytest.skip("this release lacks that server")
    is_open = not (until and release.since(until))

    with_key = sglang_serve(hiding, f"--model-path {options}", **variables, **VARIABLES)

    assert ("would be open to all" in with_key, "started " in with_key) == (is_open, not is_open)
    assert "started " in sglang_serve(hiding, f"--model-path {options}", **variables)
