"""Running steps in the serving interpreter, through `agent/trial.py`."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from patchkit.target.host import Host, on_host
from patchkit.target.interpreter import agent_command, replies
from patchkit.target.tree import Tree

TIME_LIMIT_SECONDS = 300


class Failure(NamedTuple):
    error: str
    place: str | None


@dataclass(frozen=True)
class Trial:
    tree: Tree
    python: str | None = None
    """By default, the one that runs patchkit on the tree's machine."""

    @property
    def host(self) -> Host | None:
        return self.tree.host

    @on_host
    def compile(self, sources: Sequence[bytes]) -> list[tuple[str, int | None] | None]:
        """Each source's error and its line, if any."""
        steps = [{"do": "compile", "source": source.decode("latin-1")} for source in sources]
        return [reply and (reply[0], reply[1]) for reply in self._run({}, steps)]

    @on_host
    def imports(
        self,
        planned: Mapping[str, bytes | None],
        modules: Sequence[str],
        checks: Sequence[tuple[str, bytes]] = (),
    ) -> list[Failure | None]:
        """Import modules, then run (module, code) checks, with `planned` in place of files."""
        steps = [{"do": "import", "module": module} for module in modules]
        steps += [
            {"do": "check", "module": module, "source": code.decode("latin-1")}
            for module, code in checks
        ]
        return [reply and Failure(*reply) for reply in self._run(planned, steps)]

    def _run(self, planned: Mapping[str, bytes | None], steps: list[dict[str, str]]) -> list[Any]:
        request = {
            "package_folder": str(self.tree.folder),
            # latin-1 carries any bytes through JSON.
            "planned": {
                self.tree.module_of(path): (
                    self.tree.place(path),
                    None if content is None else content.decode("latin-1"),
                )
                # A module may give way to a package of its name, so the removed ones go first.
                for path, content in sorted(planned.items(), key=lambda it: it[1] is not None)
            },
            "steps": steps,
        }
        command = agent_command(self.python or sys.executable, "trial")
        answers, ending = supervised(command, request, os.environ)
        return answers + [(ending, None)] * (len(steps) - len(answers))


def supervised(
    command: Sequence[str], request: object, environment: Mapping[str, str]
) -> tuple[list[Any], str]:
    """A script's replies to a request, and how it ended."""
    # Files, not pipes: a child that the framework leaves running would hold a pipe open.
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as output:
        stdin.write(json.dumps(request).encode())
        stdin.seek(0)
        ending = _supervise(command, environment, stdin.fileno(), output.fileno())
        output.seek(0)
        return [json.loads(reply) for reply in replies(output.read())], ending


def _supervise(
    command: Sequence[str], environment: Mapping[str, str], stdin: int, output: int
) -> str:
    """Run the script, end it with all its children, and say how it ended."""
    with subprocess.Popen(
        command,
        stdin=stdin,
        stdout=output,
        stderr=subprocess.DEVNULL,
        env={**environment, "PYTHONDONTWRITEBYTECODE": "1"},
        start_new_session=True,
    ) as process:
        waiter = threading.Thread(target=process.wait)  # wait(timeout) polls, and returns late
        try:
            waiter.start()
            waiter.join(TIME_LIMIT_SECONDS)
            if process.returncode is None:
                return f"the interpreter was stopped after {TIME_LIMIT_SECONDS} s"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode < 0:
        return f"the interpreter crashed: {signal.strsignal(-process.returncode)}"
    return f"the interpreter exited with status {process.returncode}"
