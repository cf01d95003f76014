"""What a launch command would start: which interpreter, on which code, with which arguments."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from patchkit.host.dispatch import Host, TargetSpec, on_host
from patchkit.host.errors import refusal
from patchkit.host.redaction import Secrets
from patchkit.host.tree.command_line import python_line, script_line, without_prefix
from patchkit.host.tree.interpreter import probe
from patchkit.host.tree.layout import FRAMEWORKS

_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")


@dataclass(frozen=True, repr=False)  # the words and the variables may hold a key
class Launch:
    words: Sequence[str]
    """The command, without any leading variables and `env`."""
    variables: Mapping[str, str | None]
    """The variables that the command sets. None unsets one."""
    program: str | None
    """The path of the first word, or None if there is no such program."""
    python: str | None = None
    """None if the program is missing, or is neither Python nor a script for it."""
    python_options: Sequence[str] = ()
    """Those of the command or of the script's first line, such as `-u`."""
    module: str | None = None
    """What follows `-m`."""
    script: str | None = None
    arguments: Sequence[str] = ()
    """The arguments of the module or the script."""
    host: Host | None = field(default=None, kw_only=True)

    @property
    def framework(self) -> str | None:
        program = os.path.basename(self.script or self.words[0])
        name = self.module.partition(".")[0] if self.module else program
        return name if name in FRAMEWORKS else None

    @property
    def shown_program(self) -> str:
        """The first word with secrets hidden, since it may be a misplaced flag with a key."""
        secrets = Secrets()
        secrets.learn_words(self.words)
        return secrets.hidden(self.words[0])

    def environment(self) -> dict[str, str]:
        """The command's full environment. Call it on the command's machine."""
        merged = {**os.environ, **self.variables}
        return {name: value for name, value in merged.items() if value is not None}


@on_host
def read_launch(where: TargetSpec, command: Sequence[str]) -> Launch:
    """Parse a command. A bare program name is looked up first in the target's environment."""
    variables, words = without_prefix(command)
    if not words:
        raise refusal("there is no command to launch", "put the server's command after --")
    launch = Launch(words, variables, _program(words[0], variables, where), arguments=words[1:])
    if launch.program is None and len(words[0].split()) > 1:  # not quoted: it may hold a key
        raise refusal(
            "the command is one word with spaces in it, and no program has that name",
            "leave out the quotes around the command, or put `sh -c` before them",
        )
    if _is_python(words[0]):
        return _with_python(launch, launch.program, words[1:])
    line = script_line(launch.program) if launch.program else []
    if not line or not _is_python(line[0]):
        return launch
    python = _program(line[0], variables, where)
    return _with_python(launch, python, [*line[1:], str(launch.program), *words[1:]])


def named_python(launch: Launch, where: TargetSpec) -> str | None:
    """The interpreter that `--python` names. Refuses a command that runs another environment's."""
    if not where.python:
        return None
    named = probe(where.python, []).executable
    if launch.python and _bin_folder(launch.python) != _bin_folder(named):
        raise refusal(
            f"the command runs {launch.python}, and --python names {named}",
            "leave out --python, or start the command from that environment",
        )
    return named


def _bin_folder(python: str) -> str:
    return os.path.realpath(os.path.dirname(python))


def _with_python(launch: Launch, python: str | None, words: Sequence[str]) -> Launch:
    options, module, script, arguments = python_line(words)
    return replace(
        launch,
        python=python,
        python_options=options,
        module=module,
        script=script,
        arguments=arguments,
    )


def _is_python(program: str) -> bool:
    return bool(_PYTHON.fullmatch(os.path.basename(program)))


def _program(name: str, variables: Mapping[str, str | None], where: TargetSpec) -> str | None:
    """A program's absolute path. Links are not resolved, since that would leave a venv."""
    python, target = (
        os.path.expanduser(location or "") for location in (where.python, where.target)
    )
    first = [os.path.join(prefix, "bin") for prefix in (python, target) if os.path.isdir(prefix)]
    if not os.path.isdir(python) and (named := shutil.which(python)):
        first.insert(0, os.path.dirname(os.path.abspath(named)))
        name = named if name in ("python", "python3") and "PATH" not in variables else name
    path = variables.get("PATH") or os.pathsep.join([*first, *os.get_exec_path()])
    found = shutil.which(os.path.expanduser(name), path=path)
    return found and os.path.abspath(found)
