"""Whether the patches would reach the Python that a command starts."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from patchkit.agent.startup import DEAF_PYTHON
from patchkit.errors import refusal
from patchkit.launching.launch import Launch
from patchkit.launching.overlay import PREFIX
from patchkit.target.host import Where, on_host
from patchkit.target.interpreter import probe

_ELSEWHERE = "sudo|su|gosu|runuser|setpriv|ssh|docker|podman|kubectl|apptainer|singularity|sbatch"
_IN_A_SCRIPT = {
    "replaces PYTHONPATH": re.compile(
        r"""\bPYTHONPATH=(?!\S*\$\{?PYTHONPATH\b)"""
        r"|(?:unset|-u) +PYTHONPATH\b|\benv +-(?:i|-ignore-environment)?\s"
    ),
    "starts Python with -I, -E or -S": DEAF_PYTHON,
}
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
    if PREFIX in launch.environment().get("PYTHONPATH", ""):
        raise refusal("this is inside another `patchkit run`", "give all the patches to one")
    if re.fullmatch(_ELSEWHERE, os.path.basename(program)):
        raise refusal(f"the patches would not reach what {program} starts", _MOVE_IT)
    if launch.python is None:
        for text, place in _scripts(launch):
            for fault, pattern in _IN_A_SCRIPT.items():
                if pattern.search(text):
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


def _scripts(launch: Launch) -> Iterator[tuple[str, str | None]]:
    """The command's words, and the shell scripts among them, less their comments."""
    yield " ".join(launch.words), None
    for word in [str(launch.program), *launch.words[1:]]:
        if os.path.isfile(word):
            with suppress(OSError), open(word, errors="replace") as file:
                text = file.read(_LONGEST_SCRIPT)
                if word.endswith(".sh") or re.match(r"#!.*sh\b", text):
                    yield re.sub(r"(?m)^[ \t]*#.*", "", text), word


def _home(python: str) -> str:
    return os.path.realpath(os.path.dirname(python))
