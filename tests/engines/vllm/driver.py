"""Runs in the engine's environment: reads one job folder per line, and runs each in a fork.

Importing vLLM takes longer than a run does. The engine is stepped by hand, so that each request
arrives at a known step. Given a folder as its argument, it runs that one job.
"""

import gc
import importlib
import json
import multiprocessing
import os
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

from driving import run_job, work_on
from vllm import EngineArgs, LLMEngine, SamplingParams
from vllm.sampling_params import StructuredOutputsParams
from vllm.utils.argparse_utils import FlexibleArgumentParser

ON_A_GPU = bool(os.environ.get("ON_A_GPU"))
TIME_LIMIT_SECONDS = 900 if ON_A_GPU else 400
PARSER = EngineArgs.add_cli_args(FlexibleArgumentParser())


def engine_for(job):
    return LLMEngine.from_engine_args(EngineArgs.from_cli_args(PARSER.parse_args(job["arguments"])))


def run(job, folder):
    os.environ["STEPS_FILE"] = str(folder / "steps.jsonl")
    outputs = generate(engine_for(job), job["requests"])
    (folder / "modules").write_text("\n".join(sys.modules))
    logprobs = [[chosen_logprob(place) for place in output.logprobs or ()] for output in outputs]
    (folder / "logprobs.jsonl").write_text("\n".join(map(json.dumps, logprobs)))
    return [list(output.token_ids) for output in outputs]


def generate(engine, requests):
    # Compiled in a thread, a grammar would hold its request back for any number of steps.
    engine.engine_core.engine_core.structured_output_manager._use_async_grammar_compilation = False
    outputs = {}
    for step in count():
        for number, request in enumerate(requests):
            if request["arrives"] == step:
                prompt = {"prompt_token_ids": request["prompt"]}
                engine.add_request(str(number), prompt, sampling(**request["sampling"]))
        if engine.has_unfinished_requests():  # on any data-parallel rank
            finished = (reply for reply in engine.step() if reply.finished)
            outputs |= {int(reply.request_id): reply.outputs[0] for reply in finished}
        elif all(request["arrives"] <= step for request in requests):
            break
    if ON_A_GPU:  # the recorder writes in the first empty step
        for _ in range(3):
            engine.step()
    return [outputs[number] for number in range(len(requests))]


def chosen_logprob(place):
    """Decoding is greedy."""
    return max(entry.logprob for entry in place.values())


def sampling(regex=None, **options):
    grammar = regex and StructuredOutputsParams(regex=regex)
    return SamplingParams(structured_outputs=grammar, **options)


def import_ahead(modules):
    """Import what the last job did, to speed up the next. On a GPU this could start CUDA early."""
    if modules.exists() and not ON_A_GPU:
        for name in modules.read_text().split():
            with suppress(ImportError):  # some modules are made at run time
                importlib.import_module(name)


def main():
    if sys.argv[1:]:
        work_on(run, Path(sys.argv[1]))
    last = None
    for line in sys.stdin:
        if last:
            import_ahead(last / "modules")
        folder = Path(line.strip())
        gc.freeze()
        run_job(multiprocessing.get_context("fork"), run, folder, TIME_LIMIT_SECONDS)
        last = folder


if __name__ == "__main__":
    main()
