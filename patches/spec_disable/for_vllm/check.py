"""Runs in the serving interpreter, on the planned sources, before the tree changes."""

from vllm.engine.arg_utils import EngineArgs
from vllm.platforms import current_platform
from vllm.utils.argparse_utils import FlexibleArgumentParser

FLAG = "--speculative-disable-batch-threshold"

# vLLM builds no parser without a device, and an image build has none.
current_platform.device_type = current_platform.device_type or "cpu"
parser = EngineArgs.add_cli_args(FlexibleArgumentParser())


def threshold(*arguments: str) -> object:
    # An existing path, so that no model is looked up.
    parsed = parser.parse_args(["--model", "/", *arguments])
    return EngineArgs.from_cli_args(parsed).speculative_disable_batch_threshold


if (threshold(), threshold(FLAG, "8"), threshold(FLAG, "auto")) != (0, 8, "auto"):
    raise AssertionError(f"{FLAG} does not reach EngineArgs")
try:
    threshold(FLAG, "-1")
except ValueError:
    pass
else:
    raise AssertionError(f"{FLAG} takes a negative value")
