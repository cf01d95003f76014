"""Either framework's real server, on the loopback address."""

import json
import os
import re
import secrets
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from urllib.request import ProxyHandler, Request, build_opener

DIRECT = build_opener(ProxyHandler({}))


def free_port(count=1):
    """The first of `count` in a row, below the ephemeral range that the engine's sockets take."""
    while True:
        first = 10_000 + secrets.randbelow(20_000)
        with suppress(OSError), ExitStack() as bound:
            for port in range(first, first + count):
                bound.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return first


@contextmanager
def serving(command, environment, folder, is_ready):
    """Yields the process once it is ready. Its output goes to `folder`, as that of a job does."""
    with open(folder / "log", "w") as log:
        process = subprocess.Popen(
            command, stdout=log, stderr=log, env=environment, cwd=folder, start_new_session=True
        )
    try:
        deadline = time.monotonic() + 600
        while not is_ready():
            is_starting = process.poll() is None and time.monotonic() < deadline
            assert is_starting, (folder / "log").read_text()[-4000:]
            time.sleep(0.5)
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def spec_disable_metrics(url, framework, label=""):
    """The patch's samples in /metrics. Each must appear once with `label`, such as `engine="1"`."""
    with DIRECT.open(f"{url}/metrics", timeout=60) as reply:
        text = reply.read().decode()
    names = "threshold|drafting|skipped_steps_total"
    samples = re.findall(
        rf"^{framework}:spec_disable_({names})\{{(?=.*{label}).*model_name.*\}} (.+)$", text, re.M
    )
    assert len(samples) == 3, samples
    return {name: float(value) for name, value in samples}


def post(url, body, **headers):
    headers["Content-Type"] = "application/json"
    with DIRECT.open(Request(url, json.dumps(body).encode(), headers), timeout=300) as reply:
        return json.load(reply)
