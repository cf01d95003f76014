"""The real `vllm serve`, on the loopback address."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, Request, build_opener

DIRECT = build_opener(ProxyHandler({}))


@contextmanager
def launched(engines, setup, options, folder):
    """Yields the URL. The log and the steps go to `folder`, as those of a `Run` do."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    _, model, *arguments = engines.arguments(setup, f"{options} --host 127.0.0.1 --port {port}")
    environment = engines.environment | setup.environment
    environment["STEPS_FILE"] = str(folder / "steps.jsonl")
    del environment["VLLM_ENABLE_V1_MULTIPROCESSING"]
    with open(folder / "log", "w") as log:
        process = subprocess.Popen(
            [engines.python, "-m", "vllm.entrypoints.cli.main", "serve", model, *arguments],
            stdout=log,
            stderr=log,
            env=environment,
            cwd=folder,
            start_new_session=True,
        )
    try:
        url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 600
        while not is_healthy(url):
            is_starting = process.poll() is None and time.monotonic() < deadline
            assert is_starting, (folder / "log").read_text()[-4000:]
            time.sleep(0.5)
        yield url
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def is_healthy(url):
    with suppress(OSError), DIRECT.open(f"{url}/health", timeout=5):
        return True
    return False


def complete(url, load):
    """Sends requests of one length together, and returns their tokens."""
    body = {"prompt": [it["prompt"] for it in load], "return_token_ids": True}
    data = json.dumps(body | load[0]["sampling"]).encode()
    request = Request(f"{url}/v1/completions", data, {"Content-Type": "application/json"})
    with DIRECT.open(request, timeout=300) as reply:
        return [choice["token_ids"] for choice in json.load(reply)["choices"]]
