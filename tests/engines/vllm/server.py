"""The real `vllm serve`, on the loopback address."""

import json
from contextlib import contextmanager, suppress
from dataclasses import replace

from harness import Run
from loopback import DIRECT, free_port, post, serving


@contextmanager
def launched(engines, setup, options, folder, **variables):
    """Yields the URL. The log and the steps go to `folder`, as those of a `Run` do."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    _, model, *arguments = engines.arguments(setup, f"{options} --host 127.0.0.1 --port {port}")
    environment = engines.environment | setup.environment | variables
    environment["STEPS_FILE"] = str(folder / "steps.jsonl")
    del environment["VLLM_ENABLE_V1_MULTIPROCESSING"]
    command = [engines.python, "-m", "vllm.entrypoints.cli.main", "serve", model, *arguments]
    with serving(command, environment, folder, lambda: is_healthy(url)):
        yield url


def is_healthy(url):
    with suppress(OSError), DIRECT.open(f"{url}/health", timeout=5):
        return True
    return False


def complete(url, load, **headers):
    """Sends requests of one length together, and returns their tokens."""
    body = {"prompt": [request["prompt"] for request in load], "return_token_ids": True}
    reply = post(f"{url}/v1/completions", body | load[0]["sampling"], **headers)
    return [choice["token_ids"] for choice in reply["choices"]]


def alone_crowded_alone(engines, stock, setup, options, crowd, folder):
    """Serves one request, the crowd, and the one again. The tokens must be plain decoding's."""
    with launched(engines, setup, options, folder) as url:
        replies = [complete(url, load) for load in (crowd[:1], crowd, crowd[:1])]
    plain = stock.run(replace(setup, method=None), load=crowd).tokens
    assert replies == [plain[:1], plain, plain[:1]]
    (folder / "replies.json").write_text(json.dumps(replies))
    return Run(folder, setup)
