"""For the engine suites: every flag of a framework's real parser, against what `probe` reads."""

import ast
import json
import subprocess
import time

import patchkit
from patchkit.host.dispatch import TargetSpec
from patchkit.host.probe.flags import server_flags
from patchkit.host.probe.names import Modules, Names

BUILD = {
    "sglang": """
from argparse import ArgumentParser
from sglang.srt.server_args import ServerArgs
ServerArgs.add_cli_args(parser := ArgumentParser(add_help=False))
""",
    "vllm": """
from vllm.entrypoints.cli.serve import make_arg_parser
from vllm.utils.argparse_utils import FlexibleArgumentParser
parser = make_arg_parser(FlexibleArgumentParser(add_help=False))
""",
}
REPORT = """
import json
actions = parser._option_string_actions
print("\\n" + json.dumps({name: (repr(each.default), each.help) for name, each in actions.items()}))
"""


def assert_agrees(package, python, root, environment):
    """Check that `probe` finds the same flags, and the same literal defaults and help."""
    # vLLM fills in the help only when it is asked for.
    command = [python, "-c", BUILD[package] + REPORT, "--help"]
    started = time.monotonic()
    output = subprocess.check_output(command, env=environment, cwd="/")
    seconds = time.monotonic() - started
    real = json.loads(output.splitlines()[-1])
    result = patchkit.probe(*real, target=root)
    read = server_flags(Names(Modules(result.tree, TargetSpec(root))))
    assert read.keys() == real.keys(), read.keys() ^ real.keys()

    found = [answer for answer in result.answers if answer.state == "found"]
    defaults = [answer for answer in found if _is_literal(answer.default)]
    # vLLM 0.20 loses the help of the fields that FrontendArgs inherits.
    helps = [
        answer
        for answer in found
        if answer.help and "{" not in answer.help and _words(real[answer.name][1])
    ]
    wrong = [
        *(
            (answer.name, answer.default, real[answer.name][0])
            for answer in defaults
            if _default_differs(answer, real)
        ),
        *(
            (answer.name, answer.help)
            for answer in helps
            if _words(answer.help) not in _words(real[answer.name][1])
        ),
    ]
    print(
        f"\n{package} {result.tree.version}: {len(real)} spellings, {len(found)} usable, "
        f"{len(defaults)} defaults, {len(helps)} helps; the real parser took {seconds:.1f} s"
    )
    assert not wrong, wrong
    assert min(len(defaults), len(helps)) > 0.8 * len(found)


def _is_literal(code):
    try:
        ast.literal_eval(code)
    except ValueError:
        return False
    return True


def _default_differs(answer, real):
    return repr(ast.literal_eval(answer.default)) != real[answer.name][0]


def _words(text):
    return " ".join((text or "").replace("%", "").split())  # vLLM escapes some twice
