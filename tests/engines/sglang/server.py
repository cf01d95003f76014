"""SGLang's real launch_server, on the loopback address."""

import json
import secrets
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle

from harness import Run, passes_file
from loopback import free_port, post, serving

ADMIN_KEY = secrets.token_hex()
KEY = "speculative_disable_batch_threshold"


@dataclass
class Server:
    url: str
    folder: object
    pid: int

    def post(self, path, body):
        return post(self.url + path, body, Authorization=f"Bearer {ADMIN_KEY}")

    def run(self, load, ranks=1):
        """Sends a load. The result holds the passes of that load alone."""
        files = [passes_file(self.folder, rank) for rank in range(ranks)]
        for file in files:
            file.write_text("")
        replies = self.post(
            "/generate", {key: [request[key] for request in load] for key in load[0]}
        )
        while not all(file.read_text().endswith("\n") for file in files):  # written once idle
            time.sleep(0.1)
        (self.folder / "replies.json").write_text(json.dumps(replies))
        run = Run(self.folder)
        assert run.replies
        assert run.steps  # both read now, before the next load replaces the files
        return run

    def run_while_changing(self, load, values, ranks=1):
        """Sets the threshold to each of these values in turn, until the load is done."""
        with ThreadPoolExecutor() as pool:
            running, values = pool.submit(self.run, load, ranks), cycle(values)
            while not running.done():
                assert self.post("/set_internal_state", {"server_args": {KEY: next(values)}})[0]
                time.sleep(0.01)
        return running.result()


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
