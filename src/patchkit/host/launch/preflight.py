"""Running a launch command as far as its argument checks, through `scripts/preflight/`."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from patchkit.host.dispatch import TargetSpec, on_host
from patchkit.host.errors import refusal
from patchkit.host.launch.command import Launch, named_python, read_launch
from patchkit.host.tree.find import Unpack, tree_to_patch
from patchkit.host.tree.import_checker import supervised
from patchkit.host.tree.interpreter import script_command, serving_interpreter, source_of
from patchkit.host.tree.tree import Tree

# Each module comes after those that it imports.
_MODULES = ("report", "failures", "arguments", "speculation", "frameworks", "main")
_COMMAND_LINES = {"sglang": "sglang.cli.main", "vllm": "vllm.entrypoints.cli.main"}
_SERVERS = ("sglang.launch_server", "vllm.entrypoints.openai.api_server")
_OTHER_SERVER = re.compile(r" --omni\b| --model-type[ =](?!llm\b|auto\b)")


@dataclass(frozen=True)
class LaunchCheck:
    tree: Tree
    python: str
    findings: Sequence[tuple[str, Any]]
    """Pairs of kind and content, as `scripts/preflight/report.py` sends them."""
    is_interrupted: bool
    """Whether the tree has an unfinished change. `status` would roll it back, which writes."""


@on_host
def check_launch(where: TargetSpec, command: Sequence[str], unpack: Unpack) -> LaunchCheck:
    launch = read_launch(where, command)
    package = _framework(launch)
    named = None if where.target is None else tree_to_patch(where, [package], unpack)
    if named and where.python is None and (interpreter := serving_interpreter(named, where)):
        launch = read_launch(replace(where, python=interpreter.executable), command)
    python = _python(launch, where, package)
    findings: list[tuple[str, Any]] = []
    if launch.program is None and not (named and named.kind == "scratch"):
        findings.append(("unchecked", f"the program {package}: none was found, so its module ran"))
        findings.append(("unsure", None))
    names = [
        "patchkit.host.redaction",
        *(f"patchkit.host.scripts.preflight.{name}" for name in _MODULES),
    ]
    request = {
        "modules": {name: source_of(name) for name in names},
        "package": package,
        "module": launch.module,
        "command_line": _COMMAND_LINES[package],
        "script": launch.script,
        "arguments": list(launch.arguments),  # on standard input, out of the process list
        "folder": named and str(named.folder),
        "is_scratch": bool(named and named.kind == "scratch"),
    }
    script = script_command(python, "preflight.start", launch.python_options)
    with tempfile.TemporaryDirectory() as scratch:
        environment = launch.environment() | {"TMPDIR": scratch}
        answers, ending = supervised(script, request, environment)
    findings += map(tuple, answers)
    if "folder" not in dict(findings):
        raise refusal(f"{python} ran no check: {ending}", "preflight needs Python 3.10 or later")
    if "finished" not in dict(findings):
        cause = f"the checks did not finish: {ending}"
        findings.append(("problem", [cause, "run the command, to see what it prints", None, []]))
    tree = _imported(dict(findings)["folder"], named, python, package)
    return LaunchCheck(tree, python, findings, tree.store.journal.exists())


def _framework(launch: Launch) -> str:
    is_command_line = launch.module in (None, *_COMMAND_LINES.values())
    serves = [*launch.arguments[:1]] == ["serve"] if is_command_line else launch.module in _SERVERS
    if launch.framework and serves and not _OTHER_SERVER.search(" ".join(launch.arguments)):
        return launch.framework
    raise refusal(
        "this is not a launch command that preflight knows",
        "give the server's own command, as separate words, without a wrapper such as nohup",
        "it knows, for language models: vllm serve, sglang serve",
        *(f"and: python -m {module}" for module in _SERVERS),
    )


def _python(launch: Launch, where: TargetSpec, package: str) -> str:
    """The command's interpreter, which must be in the environment that --python names."""
    named = named_python(launch, where)
    is_bare_name = launch.program is None and launch.words[0] == package
    if python := launch.python or (named if is_bare_name else None):
        return python
    if launch.program:
        cause = f"{launch.program} is not a script for an installed Python"
        raise refusal(cause, "give the program that pip or uv installed, or install it again")
    cause = f"there is no program {launch.shown_program}"
    raise refusal(cause, "give its full path, or name its environment with --python")


def _imported(folder: str | None, named: Tree | None, python: str, package: str) -> Tree:
    if folder is None:
        raise refusal(f"{python} has no {package}", "name the serving interpreter with --python")
    if named and str(named.folder) != folder:
        raise refusal(
            f"the command imports another copy of {package} than the target",
            "leave out --target, or check the command's interpreter, PYTHONPATH and folder",
            f"target: {named.folder}",
            f"imports: {folder}",
        )
    return Tree(Path(folder))
