"""Runs in the serving interpreter, on the planned sources, before the tree changes."""

import os
from contextlib import suppress
from unittest.mock import patch

from sglang.srt.server_args import prepare_server_args

KEY = "not-a-real-key"
# SGLang skips its hardware and model look-ups for a model named "dummy".
MODEL = ["--model-path", "dummy"]

with patch.dict(os.environ, SGLANG_API_KEY=KEY, SGLANG_ADMIN_API_KEY=KEY):
    if prepare_server_args(MODEL).api_key != KEY:
        raise AssertionError("SGLANG_API_KEY does not reach ServerArgs")
    with suppress(ValueError):
        prepare_server_args([*MODEL, "--grpc-mode"])
        raise AssertionError("the gRPC server, which checks no key, is not refused")
    args = prepare_server_args([*MODEL, "--api-key", KEY])
if KEY in f"{args} {getattr(args, 'launch_command', '')}":
    raise AssertionError("ServerArgs shows a key")
