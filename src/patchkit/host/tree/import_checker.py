"""Running steps in the serving interpreter, through `scripts/import_hook.py`."""

import glob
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
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from patchkit.host.dispatch import Host, on_host
from patchkit.host.redaction import without_values
from patchkit.host.tree.interpreter import probe, replies, script_command
from patchkit.host.tree.tree import Tree

TIME_LIMIT_SECONDS = 300
_SECONDS_TO_DIE = 10
_LONGEST_ERROR = 2000


class Failure(NamedTuple):
    error: str
    place: str | None
    kind: Literal["raised", "ended", "not tried"] = "raised"
    """A step may end the interpreter, by a crash or a hang. The later ones are then not tried."""


@dataclass(frozen=True)
class ImportChecker:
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
        answers, ending = self._run({}, steps)
        errors = [it and (it[0], it[1]) for it in answers]
        return errors + [(ending, None)] * (len(steps) - len(answers))

    @on_host
    def compiled_twins(self, paths: Sequence[str]) -> list[list[str]]:
        """For each module's source, the extension modules that Python would import instead."""
        twins = [self._compiled_beside(path.removesuffix(".py")) for path in paths]
        if self.python and self.tree.kind != "scratch" and any(twins):
            suffixes = probe(self.python, []).extension_suffixes  # others are for other Pythons
            return [
                [file for file in files if "".join(Path(file).suffixes) in suffixes]
                for files in twins
            ]
        return twins

    def _compiled_beside(self, stem: str) -> list[str]:
        tree = self.tree
        if not tree.is_compiled(tree.as_installed(stem).replace("/", ".")):
            return []
        files = tree.root.glob(f"{glob.escape(stem)}.*so")
        # A scratch copy knows that there is one, and lacks the file.
        return [file.relative_to(tree.root).as_posix() for file in files] or [f"{stem}.so"]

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
        answers, ending = self._run(planned, steps)
        results = [it and _raised(*it) for it in answers]
        if rest := steps[len(answers) :]:
            untried = Failure(f"not tried: at {rest[0]['module']}, {ending}", None, "not tried")
            results += [Failure(ending, None, "ended"), *[untried] * len(rest[1:])]
        return results

    def _run(
        self, planned: Mapping[str, bytes | None], steps: list[dict[str, str]]
    ) -> tuple[list[Any], str]:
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
        command = script_command(self.python or sys.executable, "import_hook")
        answers, ending = supervised(command, request, os.environ)
        return answers[: len(steps)], ending


def _raised(error: str, place: str | None, variables: Mapping[str, str]) -> Failure:
    """A wrapper script or the framework may have set `variables`."""
    return Failure(without_values(error, {**os.environ, **variables})[:_LONGEST_ERROR], place)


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
    """Run the script under `scripts/supervisor.py`, and say how it ended."""
    python, *script = script_command(sys.executable, "supervisor")
    environment = {**environment, "PYTHONDONTWRITEBYTECODE": "1"}
    order = [*map(os.fspath, command)], environment, stdin, output
    guard = subprocess.Popen(
        [python, "-I", "-S", *script],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        pass_fds=(stdin, output),
        start_new_session=True,
    )
    assert guard.stdin
    assert guard.stdout
    with guard.stdout:
        try:
            with guard.stdin:
                guard.stdin.write(marshal.dumps(order))
                if not select.select([guard.stdout], [], [], TIME_LIMIT_SECONDS)[0]:
                    return f"the interpreter hung, and was stopped after {TIME_LIMIT_SECONDS} s"
                said = guard.stdout.read()
        finally:
            with suppress(subprocess.TimeoutExpired):  # a process inside a driver may not die
                guard.wait(_SECONDS_TO_DIE)
    if not said:
        return "the interpreter could not be started"
    if (status := int(said)) < 0:
        return f"the interpreter crashed: {signal.strsignal(-status)}"
    return f"the interpreter exited with status {status}"
