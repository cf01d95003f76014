"""Running SGLang from a given tree, and reading what it did."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from jobs import OFFLINE, ON_A_GPU, AnyEngines, AnyRun, prompts, shimmed_path

HERE = Path(__file__).parent
GRAPHS = {"EMULATE_GRAPHS": "1"}  # only the CPU shim reads it
ENVIRONMENT = OFFLINE | {"SGLANG_HOST_IP": "127.0.0.1"}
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


def environment_for(release, import_root):
    return os.environ | ENVIRONMENT | shimmed_path(HERE, import_root, *release.libraries)


def requests(schedule=THERE_AND_BACK, *, fields=(), **sampling):
    texts = prompts(len(schedule))
    return [
        {
            "rid": f"{number}@{step}",
            "input_ids": texts[number],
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


class Run(AnyRun):
    @property
    def tokens(self):
        return [reply["output_ids"] for reply in self.replies]

    @cached_property
    def passes(self):
        return self.records("passes.jsonl")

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


class Engines(AnyEngines):
    DRIVER = HERE / "driver.py"

    @property
    def environment(self):
        return self.environment_for(self.import_root)

    def environment_for(self, import_root):
        return environment_for(self.release, import_root)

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
        arguments = self.arguments(options, algorithm, graphs)
        load = requests() if load is None else load
        return Run(self.do(arguments=arguments, requests=load, environment=environment))
