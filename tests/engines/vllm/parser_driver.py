"""Runs in the engine's environment: parses one command line per input line with vLLM's parser."""

import json
import os
import re
import sys
from argparse import _SubParsersAction
from contextlib import redirect_stderr, redirect_stdout, suppress
from io import StringIO
from unittest.mock import patch

from vllm.entrypoints.cli.main import main
from vllm.utils.argparse_utils import FlexibleArgumentParser

RANDOM = re.compile(r" at 0x[0-9a-f]+|engine_id='[\w-]+'|vllm_mm_[\w-]+")


def real_parser():
    stop = patch.object(FlexibleArgumentParser, "parse_args", autospec=True, side_effect=SystemExit)
    with stop as parse_args, suppress(SystemExit):
        main()
    return parse_args.call_args.args[0]


def commands(parser, path=""):
    nested = [action for action in parser._actions if isinstance(action, _SubParsersAction)]
    if not nested:
        yield path.strip(), parser
        return
    for name, inner in nested[0].choices.items():
        yield from commands(inner, f"{path} {name}")


def outline(parser):
    """Each command's flags, with what their help says."""
    flags = {}
    for path, command in commands(parser):
        options = [action for action in command._actions if action.option_strings]
        flags[path] = {option.option_strings[0]: option.help or "" for option in options}
    return flags


def parse(parser, words, cwd):
    os.chdir(cwd)
    FlexibleArgumentParser._search_keyword = None
    exit_code, values = 0, {}
    with redirect_stdout(StringIO()) as output, redirect_stderr(output):
        try:
            values = vars(parser.parse_args(words))
        except SystemExit as stop:
            exit_code = stop.code
    values = {name: RANDOM.sub("", repr(value)) for name, value in values.items()}
    return {"exit_code": exit_code, "output": RANDOM.sub("", output.getvalue()), "values": values}


if __name__ == "__main__":
    parser = real_parser()
    print("\nreply", json.dumps(outline(parser)), flush=True)
    for line in sys.stdin:
        print("\nreply", json.dumps(parse(parser, **json.loads(line))), flush=True)
