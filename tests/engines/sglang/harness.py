"""Running SGLang from a given tree, and reading what it did."""

import os
import secrets
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from architectures import CONFIGS, write_config
from jobs import OFFLINE, ON_A_GPU, AnyEngines, AnyRun, prompts, shimmed_path
from loopback import free_port

HERE = Path(__file__).parent
GRAPHS = {"EMULATE_GRAPHS": "1"}  # only the CPU shim reads it
TINY = {
    "TINY_WEIGHTS": "1",
    "COUNT_FROM_LAUNCH": "1",
    "SGLANG_CPU_OMP_THREADS_BIND": "0|0|0|0",
    "SGLANG_OPT_DEEPGEMM_MEGA_MOE_NUM_MAX_TOKENS_PER_RANK": "128",
}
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
    ENVIRONMENT |= {"SGLANG_MAMBA_CONV_DTYPE": "float32"}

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


def passes_file(folder, rank):
    return folder / (f"passes.jsonl.{rank}" if rank else "passes.jsonl")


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
        return self.passes_of(0)

    def passes_of(self, rank):
        return self.records(passes_file(self.folder, rank).name)

    @cached_property
    def steps(self):
        steps, drafts = [], 0
        for record in self.passes:
            if record["model"] == "draft" and record["mode"] in ("DECODE", "TARGET_VERIFY"):
                drafts += 1
            elif record["mode"] == "TARGET_VERIFY":
                length = record["lengths"][0]
                steps.append(
                    Step(record["size"], record["tokens"], length, drafts, record["graph"])
                )
                drafts = 0
            elif record["mode"] == "DRAFT_EXTEND":
                steps[-1].extend = record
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
            steps = 1 if algorithm == "DFLASH" else 3  # its three drafts come from one pass
            words += [f"--speculative-num-steps={steps}", "--speculative-eagle-topk=1"]
            words += ["--speculative-num-draft-tokens=4"]
        return words + self.release.graph_options(graphs) + options.split()

    def run(
        self,
        options="",
        algorithm=None,
        load=None,
        *,
        overlap=True,
        graphs=ON_A_GPU,
        disaggregated=False,
        second_node=None,
        **environment,
    ):
        """Up to 0.5.12, `overlap` also chooses between the two workers.

        With `second_node`, two nodes run, and the second gets those options too.
        """
        if not overlap:
            options += " --disable-overlap-schedule"
        if self.release.has_two_workers:
            environment["SGLANG_ENABLE_SPEC_V2"] = str(int(overlap))
        if graphs:
            environment = GRAPHS | environment
        arguments = self.arguments(options, algorithm, graphs)
        load = requests() if load is None else load
        job = {"arguments": arguments, "requests": load, "environment": environment}
        if second_node is not None:
            job["arguments"] += ["--nnodes=2", f"--port={free_port()}"]
            own = f"--node-rank=1 --port={free_port()} {second_node}"
            job["second_node"] = [*job["arguments"], *own.split()]
        return Run(self.do(**(as_pd_pair(**job) if disaggregated else job)))

    @cache  # noqa: B019 (the engines last as long as the session)
    def run_tiny(self, architecture, options="", *, load, speculate=True, **settings):
        """A model from `architectures.py`, whose MTP layer drafts. `load` makes the requests."""
        folder = write_config(self.models / architecture, CONFIGS[architecture])
        model = f"--model-path {folder} --load-format dummy {free_ports()}"
        if speculate:
            model += f" --speculative-draft-model-path {folder}"
        return self.run(
            f"{model} {options}", "EAGLE" if speculate else None, load(), **TINY | settings
        )


def free_ports():
    """DP attention needs consecutive ports."""
    return f"--dist-init-addr=127.0.0.1:{free_port(10)}"


def as_pd_pair(arguments, requests, environment):
    """The job of a decode server, with that of its prefill server inside."""
    port = free_port()
    arguments = [*arguments, f"--disaggregation-bootstrap-port={port}"]
    arguments.append("--num-reserved-decode-tokens=32")  # the default would fill this small cache
    meeting = {"bootstrap_host": "127.0.0.1", "bootstrap_port": port}
    # With two DP ranks, the parity of a request's room must be its rank.
    requests = [
        request | meeting | {"bootstrap_room": 2 * number + request.get("routed_dp_rank", 0)}
        for number, request in enumerate(requests, 1)
    ]
    return {
        "arguments": [*arguments, "--disaggregation-mode=decode"],
        "requests": requests,
        "environment": environment | {"TRANSFER_KEY": secrets.token_hex()},
        "prefill": {
            "arguments": [*arguments, "--disaggregation-mode=prefill", free_ports()],
            "requests": [request | {"rid": str(n)} for n, request in enumerate(requests)],
        },
    }
