"""Running SGLang from a given tree, and reading what it did."""

import json
import os
import random
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

HERE = Path(__file__).parent
FLAG = "--speculative-disable-batch-threshold"
ENVIRONMENT = {
    "TRITON_INTERPRET": "1",
    "TORCHDYNAMO_DISABLE": "1",
    "OMP_NUM_THREADS": "1",
    "SGLANG_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "PYTHONWARNINGS": "ignore",
}
ON_A_CPU = """
    --device cpu --dtype float32 --attention-backend triton --disable-cuda-graph --host 127.0.0.1
    --skip-tokenizer-init --grammar-backend none --max-total-tokens 2048 --max-running-requests 8
    --context-length 256 --mem-fraction-static 0.7 --random-seed 1 --log-level info
"""

# (step of arrival, tokens to make): the first request is alone, then one of five, then alone.
THERE_AND_BACK = ((0, 90), (5, 8), (5, 12), (5, 16), (5, 20))


def requests(schedule=THERE_AND_BACK, **sampling):
    chance = random.Random(3)
    return [
        {
            "rid": f"{number}@{step}",
            "input_ids": [chance.randrange(3, 500) for _ in range(9 + 2 * number)],
            "sampling_params": {"temperature": 0, "max_new_tokens": length, "ignore_eos": True}
            | sampling,
        }
        for number, (step, length) in enumerate(schedule)
    ]


@dataclass(frozen=True)
class Step:
    """One decode step, as the two models saw it."""

    size: int
    tokens: list
    length: int
    draft_passes: int
    graph: bool

    @property
    def drafted(self):
        return self.draft_passes > 0 or len(self.tokens) > self.size


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def succeeded(self):
        return (self.folder / "replies.json").exists()

    @cached_property
    def replies(self):
        assert self.succeeded, self.log[-4000:]
        return json.loads((self.folder / "replies.json").read_text())

    @property
    def tokens(self):
        return [reply["output_ids"] for reply in self.replies]

    @cached_property
    def passes(self):
        assert self.succeeded, self.log[-4000:]
        return list(map(json.loads, (self.folder / "passes.jsonl").read_text().splitlines()))

    @cached_property
    def steps(self):
        steps, drafts = [], 0
        for it in self.passes:
            if (it["model"], it["mode"]) == ("draft", "DECODE"):
                drafts += 1
            elif it["mode"] == "TARGET_VERIFY":
                steps.append(Step(it["size"], it["tokens"], it["lengths"][0], drafts, it["graph"]))
                drafts = 0
        return steps


class Engines:
    """Starts engines from one copy of SGLang. A job that was run before is not run again."""

    def __init__(self, python, import_root, models, scratch):
        self.models, self.scratch, self.runs = models, scratch, {}
        self.driver = subprocess.Popen(
            [python, HERE / "driver.py"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self.environment_for(import_root),
            cwd=scratch,
            text=True,
        )

    @staticmethod
    def environment_for(import_root):
        return os.environ | ENVIRONMENT | {"PYTHONPATH": f"{HERE / 'shim'}:{import_root}"}

    def arguments(self, options="", algorithm=None):
        words = ["--model-path", str(self.models / "target"), *ON_A_CPU.split()]
        if algorithm:
            words += ["--speculative-algorithm", algorithm]
            words += ["--speculative-draft-model-path", str(self.models / algorithm)]
            words += ["--speculative-num-steps=3", "--speculative-eagle-topk=1"]
            words += ["--speculative-num-draft-tokens=4"]
        return words + options.split()

    def run(self, options="", algorithm=None, load=None, **environment):
        job = json.dumps(
            {
                "arguments": self.arguments(options, algorithm),
                "requests": requests() if load is None else load,
                "environment": environment,
            }
        )
        if job not in self.runs:
            folder = self.scratch / str(len(self.runs))
            folder.mkdir()
            (folder / "job.json").write_text(job)
            print(folder, file=self.driver.stdin, flush=True)
            assert "job done\n" in self.driver.stdout, "the driver has died"
            self.runs[job] = Run(folder)
        return self.runs[job]

    def close(self):
        self.driver.communicate()
