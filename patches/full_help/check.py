"""Runs in the serving interpreter, on the planned sources, before the tree changes."""

from vllm.utils.argparse_utils import FlexibleArgumentParser

parser = FlexibleArgumentParser(usage="serve [options]")
parser.add_argument_group("Group").add_argument("--some-flag")
if "--some-flag" not in parser.format_help():
    raise AssertionError("--help does not list a group's flag")
