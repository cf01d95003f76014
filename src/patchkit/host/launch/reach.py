"""Whether the patches would reach the Python that a command starts."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from patchkit.host.dispatch import Where, on_host
from patchkit.host.errors import refusal
from patchkit.host.launch.command import Launch
from patchkit.host.launch.overlay import PREFIX
from patchkit.host.scripts.startup import DEAF_PYTHON
from patchkit.host.tree.interpreter import probe

_ELSEWHERE = "sudo|su|gosu|runuser|setpriv|ssh|docker|podman|kubectl|apptainer|singularity|sbatch"
_REPLACES_THE_PATH = re.compile(r"\bPYTHONPATH=(?!\S*\$\{?PYTHONPATH\b)|(?:unset|-u) +PYTHONPATH\b")
_SERVER = r"\b(?:python[\d.]*|sglang serve|vllm serve) "
_FILE_NAME = re.compile(r"(?<![\w.~/+-])(?=[\w~+-]*[./])[\w.~/+-]+")
_MOST_SCRIPTS = 50
_LONGEST_SCRIPT = 2**20
_MOVE_IT = "put `patchkit run ... --` before the server's own command, or use `patchkit apply`"


@on_host
def require_reach(launch: Launch, where: Where) -> None:
    program = launch.words[0]
    if launch.program is None:
        raise refusal(
            f"there is no program {launch.shown_program!r}",
            "give its full path, or name its environment with --python",
        )
    if any(
        PREFIX in launch.environment().get(name, "")
        for name in ("PYTHONPATH", "PYTHONPYCACHEPREFIX")
    ):
        raise refusal("this is inside another `patchkit run`", "give all the patches to one")
    if re.fullmatch(_ELSEWHERE, os.path.basename(program)):
        raise refusal(f"the patches would not reach what {program} starts", _MOVE_IT)
    if launch.python is None:
        for text, place, is_named in _scripts(launch):
            if fault := _fault_in(text, is_named):
                cause = f"the command {fault}, so the patches would not reach the server"
                raise refusal(cause, _MOVE_IT, place=place)
    elif deaf := [it for it in launch.python_options if re.fullmatch(r"-\w*[IES]\w*", it)]:
        raise refusal(
            f"under {deaf[0]}, Python would not take the patches",
            f"start Python without {deaf[0]}, or use `patchkit apply`",
            place=launch.program,
        )
    elif where.python and _home(named := probe(where.python, []).executable) != _home(
        launch.python
    ):
        raise refusal(
            f"the command runs {launch.python}, and --python names {named}",
            "leave out --python, or start the command from that environment",
        )


@on_host
def set_variables(where: Where, variables: Mapping[str, str | None]) -> dict[str, str | None]:
    """For the interpreters that patchkit asks. Gives the values as they were."""
    before = {name: os.environ.pop(name, None) for name in variables}
    os.environ.update({name: value for name, value in variables.items() if value is not None})
    return before


def _fault_in(script: str, is_named: bool) -> str | None:
    if deaf := DEAF_PYTHON.search(script):
        return "runs env -i" if deaf[1].startswith("env") else f"starts Python with {deaf[1]}"
    if elsewhere := re.search(rf"(?:^|[;&|(]|\bexec) *({_ELSEWHERE}) .*{_SERVER}", script, re.M):
        return f"goes through {elsewhere[1]}"
    # The bytecode that is planted makes up for this, though only in the Pythons known beforehand.
    return "replaces PYTHONPATH" if is_named and _REPLACES_THE_PATH.search(script) else None


def _scripts(launch: Launch) -> Iterator[tuple[str, str | None, bool]]:
    """The command's words, the shell scripts among them, and those that these name in turn.

    Each comes without its comments, and with whether the command itself names it.
    """
    command = " ".join(launch.words)
    yield command, None, True
    named = [str(launch.program), *launch.words[1:]]
    waiting, seen = [*named, *_FILE_NAME.findall(command)], set[str]()
    while waiting and len(seen) < _MOST_SCRIPTS:
        file = os.path.expanduser(waiting.pop(0))
        if os.path.realpath(file) not in seen and (text := _shell_script(file)):
            seen.add(os.path.realpath(file))
            yield text, file, file in named
            for name in _FILE_NAME.findall(text):  # perhaps after $DIR or $(dirname "$0")
                waiting += [name, f"{os.path.dirname(file) or '.'}/{name}"]


def _shell_script(file: str) -> str | None:
    if os.path.isfile(file):
        with suppress(OSError), open(file, errors="replace") as stream:
            text = stream.read(_LONGEST_SCRIPT)
            if file.endswith(".sh") or re.match(r"#!.*sh\b", text):
                return re.sub(r"(?m)^[ \t]*#.*|\\\n", "", text)
    return None


def _home(python: str) -> str:
    return os.path.realpath(os.path.dirname(python))
