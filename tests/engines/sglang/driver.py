"""Runs in the engine's environment: reads a job's folder a line, and runs each job in a fork.

Importing SGLang takes longer than a run does. Given a folder as its argument, it runs that one job.
"""

import logging
import multiprocessing
import os
import sys
import time
from importlib import import_module
from pathlib import Path

from driving import run_job, work_on
from sglang.srt.entrypoints.engine import Engine
from sglang.srt.managers.io_struct import GenerateReqInput
from sglang.srt.server_args import prepare_server_args

TIME_LIMIT_SECONDS = 300


def run(job, folder):
    requests = job["requests"]
    os.environ["PASSES_FILE"] = str(folder / "passes.jsonl")
    arguments = prepare_server_args(job["arguments"])
    replies = []
    if not requests:  # what a launch does before it starts any process
        getattr(arguments, "resolve_once", bool)()
        arguments.check_server_args()
        print("mem_fraction_static is", settled(arguments).mem_fraction_static, flush=True)
    else:
        engine = Engine(server_args=arguments)
        # Not Engine.generate, which takes no `rid` in the first releases.
        load = GenerateReqInput(**{key: [it[key] for it in requests] for key in requests[0]})
        replies = engine.loop.run_until_complete(
            anext(engine.tokenizer_manager.generate_request(load, None))
        )
        time.sleep(1)  # once idle, the scheduler checks that no cache slot has leaked
        if not engine.flush_cache().success:
            raise RuntimeError("the scheduler is not idle")
    return replies


def settled(arguments):
    """From 0.5.19, ServerArgs keeps what the user typed."""
    if hasattr(arguments, "get_model_config"):
        return arguments
    return import_module("sglang.srt.arg_groups.model_override_base").resolved_view(arguments)


def fork_engines():
    multiprocessing.set_start_method("fork")
    multiprocessing.set_start_method = lambda *args, **kwargs: None  # SGLang asks for spawn
    logging.disable()  # of every model that cannot be imported here
    for module in ("model_executor.model_runner", "models.registry", "speculative.eagle_worker_v2"):
        import_module(f"sglang.srt.{module}")
    logging.disable(logging.NOTSET)


def main():
    if sys.argv[1:]:
        work_on(run, Path(sys.argv[1]))
    if os.environ.get("ON_A_GPU"):  # CUDA does not survive a fork
        multiprocessing.set_start_method("spawn")
    else:
        fork_engines()
    for line in sys.stdin:
        run_job(multiprocessing, run, Path(line.strip()), TIME_LIMIT_SECONDS)


if __name__ == "__main__":
    main()
