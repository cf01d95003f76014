"""Compiling and importing planned modules in the serving interpreter (`scripts/import_hook.py`)."""

import json
import marshal
import os
import select
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from patchkit.host.dispatch import Host, on_host
from patchkit.host.redaction import without_values
from patchkit.host.tree.interpreter import replies, script_command
from patchkit.host.tree.tree import Tree

TIME_LIMIT_SECONDS = 300
_SECONDS_TO_EXIT = 10
_MAX_ERROR_LENGTH = 2000


class Failure(NamedTuple):
    error: str
    place: str | None
    kind: Literal["raised", "ended", "not tried"] = "raised"
    """After a step that crashes or hangs the interpreter, the later ones are not tried."""


@dataclass(frozen=True)
class ImportChecker:
    tree: Tree
    python: str | None = None
    """Defaults to the Python that runs patchkit on the tree's machine."""
    others: Sequence[tuple[Tree, Mapping[str, bytes | None]]] = ()
    """The other packages of the transaction, with their planned modules."""

    @property
    def host(self) -> Host | None:
        return self.tree.host

    @on_host
    def compile(self, sources: Sequence[bytes]) -> list[tuple[str, int | None] | None]:
        """Each source's error and its line, if any."""
        steps = [{"do": "compile", "source": source.decode("latin-1")} for source in sources]
        answers, ending = self._run({}, steps)
        errors = [answer and (answer[0], answer[1]) for answer in answers]
        return errors + [(ending, None)] * (len(steps) - len(answers))

    @on_host
    def imports(
        self,
        planned: Mapping[str, bytes | None],
        modules: Sequence[str],
        checks: Sequence[tuple[str, bytes]] = (),
        users: Sequence[str] = (),
    ) -> list[Failure | None]:
        """Import `modules`, run the (module, code) `checks`, and then import `users`.

        `planned` replaces the tree's files. There is one result for each step, in that order.
        """
        steps = [{"do": "import", "module": module} for module in modules]
        steps += [
            {"do": "check", "module": module, "source": code.decode("latin-1")}
            for module, code in checks
        ]
        steps += [{"do": "import", "module": module} for module in users]
        answers, ending = self._run(planned, steps)
        results = [answer and _raised(*answer) for answer in answers]
        if rest := steps[len(answers) :]:
            untried = Failure(f"not tried: at {rest[0]['module']}, {ending}", None, "not tried")
            results += [Failure(ending, None, "ended"), *[untried] * len(rest[1:])]
        return results

    def imports_unpatched(self, modules: Sequence[str]) -> list[Failure | None]:
        """Import `modules` with every package as it is on disk."""
        return replace(self, others=()).imports({}, modules)

    def _run(
        self, planned: Mapping[str, bytes | None], steps: list[dict[str, str]]
    ) -> tuple[list[Any], str]:
        packages = [*self.others, (self.tree, planned)]
        request = {
            "packages": {str(tree.folder): _encoded(tree, files) for tree, files in packages},
            "steps": steps,
        }
        command = script_command(self.python or sys.executable, "import_hook")
        answers, ending = supervised(command, request, os.environ)
        return answers[: len(steps)], ending


def _encoded(tree: Tree, planned: Mapping[str, bytes | None]) -> dict[str, tuple[str, str | None]]:
    """Each module's file and source. latin-1 carries any bytes through JSON."""
    return {
        tree.module_of(path): (
            tree.place(path),
            None if content is None else content.decode("latin-1"),
        )
        # Removals go first, since a package may replace a module of the same name.
        for path, content in sorted(planned.items(), key=lambda item: item[1] is not None)
    }


def _raised(error: str, place: str | None, variables: Mapping[str, str]) -> Failure:
    """Hides the values of `variables` too, which a wrapper or the framework may have set."""
    return Failure(without_values(error, {**os.environ, **variables})[:_MAX_ERROR_LENGTH], place)


def supervised(
    command: Sequence[str], request: object, environment: Mapping[str, str]
) -> tuple[list[Any], str]:
    """Send a request to a script. Returns its replies, and a description of how it ended."""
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
    """Run the script under `scripts/supervisor.py`, and say how it ended."""
    python, *script = script_command(sys.executable, "supervisor")
    environment = {**environment, "PYTHONDONTWRITEBYTECODE": "1"}
    job = [*map(os.fspath, command)], environment, stdin, output
    supervisor = subprocess.Popen(
        [python, "-I", "-S", *script],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        pass_fds=(stdin, output),
        start_new_session=True,
    )
    assert supervisor.stdin
    assert supervisor.stdout
    with supervisor.stdout:
        try:
            with supervisor.stdin:
                supervisor.stdin.write(marshal.dumps(job))
                if not select.select([supervisor.stdout], [], [], TIME_LIMIT_SECONDS)[0]:
                    return f"the interpreter hung, and was stopped after {TIME_LIMIT_SECONDS} s"
                exit_code = supervisor.stdout.read()
        finally:
            with suppress(subprocess.TimeoutExpired):  # a process inside a driver may not die
                supervisor.wait(_SECONDS_TO_EXIT)
    if not exit_code:
        return "the interpreter could not be started"
    if (status := int(exit_code)) < 0:
        return f"the interpreter crashed: {signal.strsignal(-status)}"
    return f"the interpreter exited with status {status}"
