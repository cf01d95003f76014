"""Runs in the serving interpreter, on the planned sources, before the tree changes."""

from sglang.srt.server_args import prepare_server_args

FLAG = "--speculative-disable-batch-threshold"


def threshold(*arguments: str) -> object:
    # SGLang skips its hardware and model look-ups for a model named "dummy".
    parsed = prepare_server_args(["--model-path", "dummy", *arguments])
    return parsed.speculative_disable_batch_threshold


if (threshold(), threshold(FLAG, "8"), threshold(FLAG, "auto")) != (0, 8, "auto"):
    raise AssertionError(f"{FLAG} does not reach ServerArgs")
try:
    threshold(FLAG, "-1")
except ValueError:
    pass
else:
    raise AssertionError(f"{FLAG} takes a negative value")
