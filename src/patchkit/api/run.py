"""Running a command with patches, without changing the install."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from signal import SIGTERM

from patchkit.api.apply import ApplyResult, VerifyMode, apply
from patchkit.host.dispatch import Location, TargetSpec
from patchkit.host.errors import explaining_os_errors, refusal, suggest_command
from patchkit.host.launch.command import Launch, read_launch
from patchkit.host.launch.overlay import Overlay
from patchkit.host.launch.run import (
    Command,
    catching_signals,
    run_relayed,
    set_variables,
    should_mount,
)
from patchkit.host.progress import Progress, silent
from patchkit.host.tree.find import tree_to_patch
from patchkit.host.tree.interpreter import NOT_FOUND_BY_ITSELF
from patchkit.remote.connect import HostReference, connect
from patchkit.resolve.references import PatchReference
from patchkit.snapshots.scratch import unpacker
from patchkit.state.transaction import NOT_WRITABLE


@dataclass(frozen=True)
class RunResult:
    planned: ApplyResult
    """The patches that were in effect, as the result of a dry run of `apply`."""
    returncode: int
    """As in `subprocess`: -N if signal N ended the command."""


def run(
    *patches: PatchReference,
    command: Sequence[str | os.PathLike[str]],
    target: Location = None,
    python: Location = None,
    host: HostReference = None,
    verify: VerifyMode = "auto",
    base: Location = None,
    recount: bool = False,
    exclude: Sequence[str] = (),
    progress: Progress = silent,
) -> RunResult:
    """Run a command and wait for it, with the patches in effect and the tree untouched.

    It writes to this process's standard output and error, and gets the signals that are sent here.
    """
    if isinstance(command, str):
        raise TypeError(f"command is a list of words, as in {command.split()[:2]!r}")
    words = [os.fspath(word) for word in command]
    with connect(target, python, host, progress, relays_signals=True) as where:
        planned, ready = prepare(patches, words, where, verify, base, progress, recount, exclude)
        return RunResult(planned, run_and_wait(ready))


@explaining_os_errors()
def prepare(
    patches: Sequence[PatchReference],
    words: Sequence[str],
    where: TargetSpec,
    verify: VerifyMode,
    base: Location,
    progress: Progress,
    recount: bool = False,
    exclude: Sequence[str] = (),
) -> tuple[ApplyResult, Command]:
    """Plan and verify, in the command's own interpreter and with its variables."""
    launch = read_launch(where, words)
    is_mounted = should_mount(launch, where)
    target, python = where.target, launch.python or where.python
    with _variables_of(launch, where):
        if launch.framework and target is None:  # an environment may have both
            target = tree_to_patch(
                replace(where, python=python), [launch.framework], unpacker(progress)
            )
        planned = apply(
            *patches,
            target=target,
            python=python,
            host=where.host,
            dry_run=True,
            verify=verify,
            base=base,
            recount=recount,
            exclude=exclude,
            progress=progress,
        )
    tree, unused = planned.tree, ""
    if others := [path for path in planned.files if not tree.is_module(path)]:
        raise refusal(
            f"run can only patch {tree.package}'s modules, and the patches change other files",
            f"use {suggest_command('apply')}, or take those edits out of the patch",
            *others,
        )
    # These notes do not apply: nothing is written, and the import hook finds the tree.
    notes = [
        note
        for note in planned.notes
        if NOT_WRITABLE not in note and NOT_FOUND_BY_ITSELF not in note
    ]
    if launch.python is None:
        unused = (
            f"patchkit run: warning: no process was seen to import the patched {tree.package}\n"
        )
    activated = planned.python if where.python or where.target else None
    overlay = Overlay(tree, planned.contents, is_mounted, unused, planned.python)
    return replace(planned, notes=notes), Command(launch, overlay, activated)


@explaining_os_errors()
def run_and_wait(command: Command) -> int:
    if command.host is None:
        return command.wait()
    pending: list[int] = []

    def relay(*streams: str) -> list[int]:
        for descriptor, text in enumerate(streams, start=1):
            try:
                _write(descriptor, text.encode("latin-1"))
            except BrokenPipeError:
                pending.append(SIGTERM)  # nobody reads the output any more
        return [pending.pop(0) for _ in list(pending)]

    with catching_signals(pending.append):
        return run_relayed(command, relay)


def _write(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


@contextmanager
def _variables_of(launch: Launch, where: TargetSpec) -> Iterator[None]:
    """Set the command's variables, except those that would move patchkit's folders and tools."""
    variables = {
        name: value
        for name, value in launch.variables.items()
        if name.startswith("PYTHON") or (value is not None and not name.startswith("XDG_"))
    }
    before = set_variables(where, variables) if variables else {}
    try:
        yield
    finally:
        if before:
            set_variables(where, before)
