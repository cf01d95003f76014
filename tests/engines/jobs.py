"""Sends jobs to either framework's `driver.py`. Each job has a folder for its input and results."""

import json
import os
import random
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

SHARED = Path(__file__).parent
FLAG = "--speculative-disable-batch-threshold"
ON_A_GPU = bool(os.environ.get("ON_A_GPU"))
OFFLINE = {
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "PYTHONWARNINGS": "ignore",
}


def shimmed_path(suite, *folders):
    """A PYTHONPATH with the suite's shims first, and then these folders."""
    return {"PYTHONPATH": os.pathsep.join(map(str, (suite / "shim", SHARED / "shim", *folders)))}


def prompts(count):
    rng = random.Random(3)
    return [[rng.randrange(3, 500) for _ in range(9 + 2 * number)] for number in range(count)]


def start_driver(command, environment, folder):
    pipe = subprocess.PIPE
    return subprocess.Popen(
        command, stdin=pipe, stdout=pipe, env=environment, cwd=folder, text=True
    )


@dataclass(frozen=True)
class AnyRun:
    """The results of one job."""

    folder: Path

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def load(self):
        return json.loads((self.folder / "job.json").read_text())["requests"]

    @property
    def succeeded(self):
        return (self.folder / "replies.json").exists()

    @cached_property
    def replies(self):
        return json.loads(self._result("replies.json"))

    def records(self, name):
        return list(map(json.loads, self._result(name).splitlines()))

    def _result(self, name):
        assert self.succeeded, self.log[-4000:]
        return (self.folder / name).read_text()


class AnyEngines:
    """Starts engines from one copy of a framework. A subclass has `DRIVER` and `environment`."""

    def __init__(self, python, release, import_root, models, scratch):
        self.python, self.release, self.import_root = python, release, import_root
        self.models, self.scratch = models, scratch
        self._done = {}

    @cached_property
    def _driver(self):
        return start_driver([self.python, self.DRIVER], self.environment, self.scratch)

    def do(self, **job):
        """Run a job, unless an identical one has run already, and return its folder."""
        text = json.dumps(job)
        if text not in self._done:
            folder = self.scratch / str(len(self._done))
            folder.mkdir()
            (folder / "job.json").write_text(text)
            print(folder, file=self._driver.stdin, flush=True)
            assert "job done\n" in self._driver.stdout, "the driver has died"
            self._done[text] = folder
        return self._done[text]

    def close(self):
        if self._done:
            self._driver.communicate()
