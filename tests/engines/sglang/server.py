"""SGLang's real launch_server, on the loopback address."""

import json
import secrets
import socket
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from harness import Run
from loopback import free_port, post, serving

ADMIN_KEY = secrets.token_hex()


@dataclass
class Server:
    url: str
    folder: object
    pid: int

    def post(self, path, body):
        return post(self.url + path, body, Authorization=f"Bearer {ADMIN_KEY}")

    def run(self, load):
        """Sends a load. The result holds the passes of that load alone."""
        (self.folder / "passes.jsonl").write_text("")
        replies = self.post(
            "/generate", {key: [request[key] for request in load] for key in load[0]}
        )
        while not self._is_idle():  # the recorder writes then
            time.sleep(0.1)
        (self.folder / "replies.json").write_text(json.dumps(replies))
        run = Run(self.folder)
        assert run.replies
        assert run.steps  # both read now, before the next load replaces the files
        return run

    def _is_idle(self):
        return (self.folder / "passes.jsonl").read_text().endswith("\n")


@contextmanager
def launched(python, arguments, environment, folder):
    port = free_port()
    command = [python, "-m", "sglang.launch_server", f"--port={port}", "--skip-server-warmup"]
    environment = environment | {"PASSES_FILE": str(folder / "passes.jsonl")}

    def is_ready():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return "ready to roll" in (folder / "log").read_text()
        return False

    with serving(command + arguments, environment, folder, is_ready) as process:
        yield Server(f"http://127.0.0.1:{port}", folder, process.pid)
