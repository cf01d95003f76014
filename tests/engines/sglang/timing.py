"""timing.py FOLDER: runs in the engine's environment, and notes when each step's result arrives.

The scheduler waits for that result anyway, so the clock adds no wait for the GPU.
"""

import json
import sys
import time
from functools import cache, partial
from importlib import import_module
from pathlib import Path

from driving import repeat_for, wait_for_turn, work_on
from hooks import around
from sglang.srt.entrypoints.engine import Engine
from sglang.srt.managers.io_struct import SetInternalStateReq
from sglang.srt.managers.scheduler import Scheduler
from sglang.srt.server_args import prepare_server_args

STEPS = Path("steps.jsonl")
AUTO = -2


@cache
def steps_file():
    return STEPS.open("a", buffering=1)


# The scheduler's process imports this module too.
@around(Scheduler, "__init__")
def start_in_turn(original, *args, **kwargs):
    import_module("sglang.srt.models.registry")
    wait_for_turn(json.loads(Path("job.json").read_text()))
    original(*args, **kwargs)


@around(Scheduler, "process_batch_result")
def note_step(original, self, batch, *args, **kwargs):
    result = original(self, batch, *args, **kwargs)
    if made := [len(request.output_ids) for request in batch.reqs]:
        step = {"size": len(made), "tokens": sum(made), "fewest": min(made), "most": max(made)}
        print(json.dumps(step | {"time": time.monotonic()}), file=steps_file())
    return result


def measure(job, folder):
    STEPS.touch()
    engine = Engine(server_args=prepare_server_args(job["arguments"]))

    def generate(size, length, threshold):
        if threshold is not None:
            change = SetInternalStateReq(
                server_args={"speculative_disable_batch_threshold": threshold}
            )
            done = engine.loop.run_until_complete(
                engine.tokenizer_manager.set_internal_state(change)
            )
            assert all(done)
        sampling = {"temperature": 0, "max_new_tokens": length, "ignore_eos": True}
        start = time.monotonic()
        engine.generate(input_ids=job["prompts"][:size], sampling_params=sampling)
        steps = map(json.loads, STEPS.read_text().split("\n")[:-1])
        return [step for step in steps if step["time"] > start]

    generate(1, 1, None)  # 0.5.9 reads no reply to a setting before its first request
    runs = {state: {size: [] for size in job["sizes"]} for state in job["thresholds"]}
    for size in job["sizes"]:
        for threshold in job["thresholds"].values():
            generate(size, 8, threshold)  # compiles kernels, and fills the prefix cache
        for _ in range(job["repeats"]):
            for state, threshold in job["thresholds"].items():
                runs[state][size].append(generate(size, job["output_tokens"], threshold))
        if "off" in runs:
            under_auto = partial(generate, size, job["output_tokens"], AUTO)
            runs.setdefault("auto", {})[size] = repeat_for(job["auto_seconds"], under_auto)
    return runs


if __name__ == "__main__":
    work_on(measure, Path(sys.argv[1]))
