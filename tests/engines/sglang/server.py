"""SGLang's real launch_server, on the loopback address."""

import json
import os
import secrets
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.request import ProxyHandler, Request, build_opener

from harness import Run

ADMIN_KEY = secrets.token_hex()


@dataclass
class Server:
    url: str
    folder: object
    pid: int

    def post(self, path, body):
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {ADMIN_KEY}"}
        request = Request(self.url + path, json.dumps(body).encode(), headers)
        with build_opener(ProxyHandler({})).open(request, timeout=300) as reply:
            return json.load(reply)

    def run(self, load):
        """Sends a load. The result holds the passes of that load alone."""
        (self.folder / "passes.jsonl").write_text("")
        replies = self.post("/generate", {key: [it[key] for it in load] for key in load[0]})
        (self.folder / "replies.json").write_text(json.dumps(replies))
        run = Run(self.folder)
        assert run.replies
        assert run.steps  # both read now, before the next load replaces the files
        return run


@contextmanager
def launched(python, arguments, environment, folder):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    command = [python, "-m", "sglang.launch_server", f"--port={port}", "--skip-server-warmup"]
    with open(folder / "log", "w") as log:
        process = subprocess.Popen(
            command + arguments,
            stdout=log,
            stderr=log,
            env=environment | {"PASSES_FILE": str(folder / "passes.jsonl")},
            cwd=folder,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + 600
        while "ready to roll" not in (text := (folder / "log").read_text()):
            assert process.poll() is None, text[-4000:]
            assert time.monotonic() < deadline, text[-4000:]
            time.sleep(0.5)
        while process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
        yield Server(f"http://127.0.0.1:{port}", folder, process.pid)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
