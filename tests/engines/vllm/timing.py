"""timing.py FOLDER: runs in the engine's environment, and notes when each step's result arrives."""

import sys
import time
from functools import partial
from importlib import import_module
from itertools import count
from pathlib import Path

from driver import engine_for
from driving import repeat_for, wait_for_turn, work_on
from vllm import SamplingParams
from vllm.sampling_params import RequestOutputKind


def measure(job, folder):
    import_module("vllm.v1.worker.gpu.model_runner")
    best = wait_for_turn(job)
    threshold = best if job["threshold"] == "best" else job["threshold"]
    if threshold:
        job["arguments"] += [job["flag"], str(threshold)]
    engine, numbers = engine_for(job), count()

    def generate(size, length):
        sampling = SamplingParams(
            temperature=0, max_tokens=length, ignore_eos=True, output_kind=RequestOutputKind.DELTA
        )
        made, steps = {str(next(numbers)): 0 for _ in range(size)}, []
        for name, prompt in zip(made, job["prompts"], strict=False):
            engine.add_request(name, {"prompt_token_ids": prompt}, sampling)
        while engine.has_unfinished_requests():
            replies = engine.step()
            for reply in replies:
                made[reply.request_id] += len(reply.outputs[0].token_ids)
            counts = made.values()
            step = {"tokens": sum(counts), "fewest": min(counts), "most": max(counts)}
            steps.append(step | {"size": len(replies), "time": time.monotonic()})
        return steps

    runs = {}
    for size in job["sizes"]:
        generate(size, 8)  # compiles kernels, and fills the prefix cache
        run, state = partial(generate, size, job["output_tokens"]), ""
        if job["threshold"] == "best":
            state = "on" if size <= best else "off"
        if threshold == "auto":
            repeats = repeat_for(job["auto_seconds"], run)
        else:
            repeats = [run() for _ in range(job["repeats"])]
        runs.setdefault(state, {})[size] = repeats
    return runs


if __name__ == "__main__":
    work_on(measure, Path(sys.argv[1]))
