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
ON_A_GPU = bool(os.environ.get("ON_A_GPU"))
GRAPHS = {"EMULATE_GRAPHS": "1"}  # only the CPU shim reads it
ENVIRONMENT = {
    "SGLANG_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "PYTHONWARNINGS": "ignore",
}
OPTIONS = """
    --host 127.0.0.1 --max-total-tokens 2048 --max-running-requests 8 --context-length 256
    --mem-fraction-static 0.7 --random-seed 1 --log-level info
"""
if ON_A_GPU:
    OPTIONS += "--dtype float16 " + os.environ.get("SGLANG_TEST_OPTIONS", "")
else:
    OPTIONS += "--device cpu --dtype float32 --attention-backend triton"
    ENVIRONMENT |= {"TRITON_INTERPRET": "1", "TORCHDYNAMO_DISABLE": "1", "OMP_NUM_THREADS": "1"}

# (step of arrival, tokens to make): the first request is alone, then one of five, then alone.
THERE_AND_BACK = ((0, 70), (5, 8), (5, 12), (5, 16), (5, 20))


def requests(schedule=THERE_AND_BACK, *, fields=(), **sampling):
    chance = random.Random(3)
    return [
        {
            "rid": f"{number}@{step}",
            "input_ids": [chance.randrange(3, 500) for _ in range(9 + 2 * number)],
            "sampling_params": {"temperature": 0, "max_new_tokens": length, "ignore_eos": True}
            | sampling,
            **dict(fields),
        }
        for number, (step, length) in enumerate(schedule)
    ]


@dataclass
class Step:
    """One decode step, as the two models saw it."""

    size: int
    tokens: list
    length: int
    draft_passes: int
    graph: bool
    extend: dict | None = None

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
    def load(self):
        return json.loads((self.folder / "job.json").read_text())["requests"]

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
            elif it["mode"] == "DRAFT_EXTEND":
                steps[-1].extend = it
        return steps


class Engines:
    """Starts engines from one copy of SGLang. A job that was run before is not run again."""

    def __init__(self, release, import_root, models, scratch):
        self.release, self.models, self.scratch, self.runs = release, models, scratch, {}
        self.import_root = import_root

    @cached_property
    def driver(self):
        return subprocess.Popen(
            [self.release.python, HERE / "driver.py"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self.environment_for(self.import_root),
            cwd=self.scratch,
            text=True,
        )

    def environment_for(self, import_root):
        folders = (HERE / "shim", HERE.parent / "shim", import_root, *self.release.libraries)
        return os.environ | ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(str, folders))}

    def arguments(self, options="", algorithm=None, graphs=ON_A_GPU):
        words = ["--model-path", str(self.models / "target"), *OPTIONS.split()]
        words += ["--tokenizer-path", str(self.models / "tokenizer")]
        if algorithm:
            words += ["--speculative-algorithm", algorithm]
            words += ["--speculative-draft-model-path", str(self.models / algorithm)]
            words += ["--speculative-num-steps=3", "--speculative-eagle-topk=1"]
            words += ["--speculative-num-draft-tokens=4"]
        return words + self.release.graph_options(graphs) + options.split()

    def run(
        self, options="", algorithm=None, load=None, *, overlap=True, graphs=ON_A_GPU, **environment
    ):
        """Up to 0.5.12, `overlap` also chooses between the two workers."""
        if not overlap:
            options += " --disable-overlap-schedule"
        if self.release.has_two_workers:
            environment["SGLANG_ENABLE_SPEC_V2"] = str(int(overlap))
        if graphs:
            environment = GRAPHS | environment
        job = json.dumps(
            {
                "arguments": self.arguments(options, algorithm, graphs),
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
        if self.runs:
            self.driver.communicate()
