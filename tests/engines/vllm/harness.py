"""Running vLLM from a given tree, and reading what it did."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest
from jobs import OFFLINE, ON_A_GPU, AnyEngines, AnyRun, prompts, shimmed_path
from releases import LIFTED_IN

HERE = Path(__file__).parent
DRAFTS = 3
ENVIRONMENT = OFFLINE | {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_DISABLE_COMPILE_CACHE": "1",
    "OMP_NUM_THREADS": "1",
}
if ON_A_GPU:
    # In full precision, batches of another shape still give the same tokens.
    ENVIRONMENT |= {"TRITON_F32_DEFAULT": "ieee"}
else:
    ENVIRONMENT |= {
        "TRITON_INTERPRET": "1",
        "NUMBA_DISABLE_JIT": "1",
        "CUDA_VISIBLE_DEVICES": "",  # or vLLM turns Triton off, finding no driver
    }
SMALL = """
    --dtype float32 --max-model-len 256 --max-num-seqs 8 --max-num-batched-tokens 256 --seed 1
    --kv-cache-memory-bytes 50000000 --gpu-memory-utilization 0.2 --generation-config vllm
    --block-size 16
"""
DRAFT_FOLDERS = {
    "eagle": "EAGLE-for-vllm",
    "eagle3": "EAGLE3",
    "dflash": "DFLASH",
    "dspark": "DSPARK",
    "draft_model": "STANDALONE",
}

# (step of arrival, tokens to make): the first request is alone, one of two, of five, then alone.
THERE_AND_BACK = ((0, 56), (1, 2), (5, 6), (5, 8), (5, 12), (5, 12))


def environment_for(import_root, scratch):
    cache = {"VLLM_CACHE_ROOT": str(scratch / "cache")}
    return os.environ | ENVIRONMENT | shimmed_path(HERE, import_root) | cache


def requests(schedule=THERE_AND_BACK, **sampling):
    texts = prompts(len(schedule))
    return [
        {
            "arrives": step,
            "prompt": texts[number],
            "sampling": {"temperature": 0, "max_tokens": length, "ignore_eos": True} | sampling,
        }
        for number, (step, length) in enumerate(schedule)
    ]


@dataclass(frozen=True)
class Setup:
    """A way to speculate. Without a method, it is plain decoding."""

    method: str | None = None
    runner: str = "V2"
    overlapped: bool = True
    graphs: bool = False
    family: str | None = None  # a target of make_families.py

    def __str__(self):
        scheduling = "async" if self.overlapped else "sync"
        words = self.family, str(self.method), self.runner, scheduling, self.graphs and "graphs"
        return "-".join(filter(None, words))

    @property
    def target(self):
        return self.family or ("NEXTN" if self.method == "mtp" else "target")

    @property
    def environment(self):
        return {"VLLM_USE_V2_MODEL_RUNNER": str(int(self.runner == "V2"))}


def with_core_marks(setups, core):
    """Test parameters for `setups`, of which those in `core` run on every release."""
    return [
        pytest.param(setup, id=str(setup), marks=[pytest.mark.core] if setup in core else [])
        for setup in setups
    ]


@dataclass(frozen=True)
class Step:
    size: int  # 0 for the dummy step of an idle data-parallel rank
    tokens: list  # what the target was fed
    position: int  # of the first of those
    drafts: int  # how many of those were drafts
    drafter_passes: int
    drafter_tokens: int
    drafter_state: list
    preempted: bool
    needs_no_drafts: bool  # late releases see for themselves when every request is about to end
    runner: str
    overlapped: bool
    searched: bool = False  # for ngrams
    graph: str = "NONE"


@dataclass(frozen=True)
class Run(AnyRun):
    setup: Setup

    @property
    def tokens(self):
        return self.replies

    @property
    def logprobs(self):
        return [logprob for request in self.records("logprobs.jsonl") for logprob in request]

    @cached_property
    def steps(self):
        return [Step(**record) for record in self.records("steps.jsonl")]


class Engines(AnyEngines):
    DRIVER = HERE / "driver.py"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.environment = environment_for(self.import_root, self.scratch)
        if self.release.since(LIFTED_IN):
            self.environment["HYBRID_AND_MOE_SHIMS"] = "1"

    def arguments(self, setup, options="", target=None, **speculation):
        words = ["--model", str(self.models / (target or setup.target)), *SMALL.split()]
        words += ["--tokenizer", str(self.models / "tokenizer")]
        words += ["--async-scheduling" if setup.overlapped else "--no-async-scheduling"]
        if setup.family:
            words += ["--load-format", "dummy"]
        if setup.method:
            config = {"method": setup.method, "num_speculative_tokens": DRAFTS}
            if setup.family and setup.method == "draft_model":
                config["model"] = str(self.models / setup.family)
            elif setup.method in DRAFT_FOLDERS:
                config["model"] = str(self.models / DRAFT_FOLDERS[setup.method])
            if "ngram" in setup.method:
                config |= {"prompt_lookup_min": 1, "prompt_lookup_max": 2}
            words += ["--speculative-config", json.dumps(config | speculation)]
        if not ON_A_GPU:
            uncompiled = ["-cc.backend=eager", '-cc.custom_ops=["none"]']
            words += uncompiled if setup.graphs else ["--enforce-eager"]
        return words + options.split()

    def run(self, setup, options="", load=None, target=None, environment=(), **speculation):
        arguments = self.arguments(setup, options, target, **speculation)
        load = requests() if load is None else load
        environment = setup.environment | dict(environment)
        folder = self.do(arguments=arguments, requests=load, environment=environment)
        return Run(folder, setup)
