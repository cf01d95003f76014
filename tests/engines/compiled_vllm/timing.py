"""Times the compiled vLLM with ngram drafts. Nothing else should run on the machine meanwhile."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import harmonic_mean

from install import MODEL, VERSION
from jobs import FLAG
from served import KEYS, NGRAM, PATCHES, Install

from patchkit.tuning.frameworks import find_server
from patchkit.tuning.http_client import VLLM_KEY, connect
from patchkit.tuning.prompts import as_inputs, builtin_prompts, question
from patchkit.tuning.server import Reply, Sample, throughput

SETTINGS = ["plain", "always", "never", "auto"]
TEXTS = ["questions", "repetition"]


def main():
    parser = argparse.ArgumentParser(prog="test-compiled-vllm --benchmark", description=__doc__)
    parser.add_argument("benchmark", choices=["auto", "sweep"])
    parser.add_argument("--batches", default="1,4,16", help="default: %(default)s")
    parser.add_argument("--tokens", type=int, default=96, help="default: %(default)s")
    parser.add_argument("--repeats", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--text", choices=TEXTS, default=TEXTS[0], help="default: %(default)s")
    options = parser.parse_args()
    os.environ.update(KEYS)
    with tempfile.TemporaryDirectory() as scratch:
        patched = Install(Path(scratch, "patched"))
        patched.patchkit("apply", *PATCHES, "--verify", "static")
        with patched.serve(FLAG, "auto", speculation=NGRAM) as server:
            if options.benchmark == "sweep":
                sweep(server.url, options)
            else:
                with Install(Path(scratch, "stock")).serve() as plain:
                    compare(server.url, plain.url, options)


def sweep(url, options):
    arguments = f"--batches {options.batches} --tokens {options.tokens} --repeats {options.repeats}"
    print(f"$ patchkit sweep {url} {arguments}", flush=True)
    subprocess.run([sys.executable, "-m", "patchkit", "sweep", url, *arguments.split()], check=True)


def compare(url, plain_url, options):
    """Every setting gets the same prompts, in turns. `auto` learns only during its timed runs."""
    print(f"vLLM {VERSION} on a CPU, {MODEL}, {NGRAM}, {options.text}")
    print(f"Decode tok/s: {options.repeats} runs of {options.tokens} tokens, and half their range.")
    print("batch", *(f"{setting:>12}" for setting in SETTINGS), " auto/better  auto's threshold")
    with connect(url) as patched, connect(plain_url) as plain:
        server = find_server(patched)
        for batch in map(int, options.batches.split(",")):
            inputs = inputs_for(server, batch * options.repeats, options.text)
            rates = {setting: [] for setting in SETTINGS}
            for repeat in range(options.repeats):
                share = inputs[repeat :: options.repeats]
                for setting in SETTINGS[::-1] if repeat % 2 else SETTINGS:
                    if setting != "plain":
                        server.set_threshold(setting)
                    connection = plain if setting == "plain" else patched
                    rates[setting].append(decode_rate(connection, share, options.tokens))
            server.set_threshold("auto")
            print_row(batch, rates, server.activity()[0].threshold)


def inputs_for(server, count, text):
    """ngram gains little on questions, and much on a prompt that the model goes on repeating."""
    inputs = as_inputs([*map(question, builtin_prompts()[:count])], server, [])
    if text == "repetition":
        return [{"input_ids": prompt["input_ids"][-20:-5] * 4} for prompt in inputs]
    return inputs


def decode_rate(connection, inputs, tokens):
    """The measure of `patchkit sweep`, which itself needs a patched server."""
    common = {"max_tokens": tokens, "ignore_eos": True, "temperature": 0, "stream": True}
    common["stream_options"] = {"include_usage": True, "continuous_usage_stats": True}
    bodies = [common | {"prompt": prompt["input_ids"]} for prompt in inputs]
    streams = connection.stream_all("/v1/completions", bodies, "usage", key_name=VLLM_KEY)
    replies = [
        Reply([Sample(seconds, usage["completion_tokens"]) for seconds, usage in events[:-1]])
        for events in streams
    ]
    rate = throughput(replies)
    assert rate, "the requests never decoded together: raise --tokens"
    return rate


def print_row(batch, rates, threshold):
    means = {setting: harmonic_mean(runs) for setting, runs in rates.items()}
    cells = [
        f"{means[setting]:7.1f} ±{(max(runs) - min(runs)) / 2 / means[setting]:3.0%}"
        for setting, runs in rates.items()
    ]
    ratio = means["auto"] / max(means["always"], means["never"])
    print(f"{batch:5}", *cells, f"{ratio:12.1%} {threshold:>17}", flush=True)


if __name__ == "__main__":
    main()
