"""Runs in the engine's environment: reads one job folder per line, and runs each in a fork.

Importing SGLang takes longer than a run does. Given a folder as its argument, it runs that one job.
"""

import asyncio
import logging
import multiprocessing
import os
import signal
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path

from driving import run_job, work_on
from sglang.srt.entrypoints.engine import Engine
from sglang.srt.managers.io_struct import GenerateReqInput
from sglang.srt.server_args import prepare_server_args

TIME_LIMIT_SECONDS = 300


def run_or_exit(job, folder):
    """After an error, a normal exit would wait for the engine's processes until the time limit."""
    try:
        return run(job, folder)
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
        os._exit(1)


def run(job, folder):
    requests = job["requests"]
    os.environ["PASSES_FILE"] = str(folder / "passes.jsonl")
    arguments = prepare_server_args(job["arguments"])
    replies = []
    if not requests:  # what a launch does before it starts any process
        if hasattr(arguments, "resolve_once"):
            arguments.resolve_once()
        arguments.check_server_args()
        print("mem_fraction_static is", resolved(arguments).mem_fraction_static, flush=True)
    else:
        if "prefill" in job:
            start_prefill_server(job["prefill"], folder / "prefill")
        if "second_node" in job:
            start_second_node(job["second_node"])
        engine = Engine(server_args=arguments)
        (folder / "started").touch()
        replies = engine.loop.run_until_complete(generate(engine.tokenizer_manager, requests))
        time.sleep(1)  # once idle, the scheduler checks that no cache slot has leaked
        if not engine.flush_cache().success:
            raise RuntimeError("the scheduler is not idle")
    return replies


async def generate(manager, requests):
    """Not Engine.generate, which takes no `rid` in the first releases."""

    def send(fields):
        return anext(manager.generate_request(GenerateReqInput(**fields), None))

    if "routed_dp_rank" in requests[0]:  # a batch can name only one rank
        # The first goes last, so that no step runs before all have reached their ranks.
        return (await asyncio.gather(*map(send, reversed(requests))))[::-1]
    return await send({key: [request[key] for request in requests] for key in requests[0]})


def start_prefill_server(job, folder):
    """The other half of a PD pair. It gets the same requests, and ends with the job."""
    folder.mkdir()
    multiprocessing.Process(target=run_and_stay, args=(job, folder)).start()
    wait_for(folder / "started")


def start_second_node(arguments):
    """It takes no requests of its own, and ends with the job."""
    multiprocessing.Process(target=run_node, args=(arguments,)).start()


def run_node(arguments):
    Engine(server_args=prepare_server_args(arguments))


def run_and_stay(job, folder):
    run_or_exit(job, folder)
    signal.pause()


def wait_for(file):
    while not file.exists():
        time.sleep(0.1)


def resolved(arguments):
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
        run_job(multiprocessing, run_or_exit, Path(line.strip()), TIME_LIMIT_SECONDS)


if __name__ == "__main__":
    main()
