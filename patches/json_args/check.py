"""Runs in the serving interpreter, on the planned sources, before the tree changes."""

from contextlib import redirect_stderr, suppress
from io import StringIO
from tempfile import NamedTemporaryFile

from vllm.engine.arg_utils import EngineArgs
from vllm.platforms import current_platform
from vllm.utils.argparse_utils import FlexibleArgumentParser

# vLLM builds no parser without a device, and an image build has none.
current_platform.device_type = current_platform.device_type or "cpu"
parser = EngineArgs.add_cli_args(FlexibleArgumentParser())


def from_file(flag: str, text: str) -> object:
    with NamedTemporaryFile("w", suffix=".yaml") as file:
        print(text, file=file, flush=True)
        return vars(parser.parse_args([flag, file.name]))[flag[2:].replace("-", "_")]


# One flag for each way in which vLLM converts JSON.
for flag in ("--speculative-config", "--hf-overrides", "--override-generation-config"):
    if from_file(flag, "size: 1") != {"size": 1}:
        raise AssertionError(f"{flag} does not take a file")
if getattr(from_file("--eplb-config", "window_size: 7"), "window_size", None) != 7:
    raise AssertionError("--eplb-config does not take a file")

with redirect_stderr(StringIO()) as error, suppress(SystemExit):
    parser.parse_args(["--speculative-config", "{method:", "ngram}"])
if "--speculative-config.method ngram" not in error.getvalue():
    raise AssertionError("mangled JSON is not explained")
