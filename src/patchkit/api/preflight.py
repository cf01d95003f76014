"""Checking a launch command before a model loads."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from patchkit.api.status import PatchStatus, Status, status
from patchkit.host.dispatch import Location, as_options
from patchkit.host.errors import (
    Problem,
    explaining_os_errors,
    suggest_command,
    using_target_options,
)
from patchkit.host.launch.preflight import LaunchCheck, check_launch
from patchkit.host.progress import Progress, Step, silent
from patchkit.host.tree.import_checker import ImportChecker
from patchkit.host.tree.tree import Tree
from patchkit.remote.connect import HostReference, connect
from patchkit.snapshots.scratch import unpacker


@dataclass(frozen=True)
class Preflight:
    """The result of `preflight`. The command's keys and tokens are hidden in all of its texts."""

    tree: Tree
    python: str
    patches: Sequence[PatchStatus]
    model: str | None
    speculation: Mapping[str, object] | None
    """The settings in effect: empty if it is off, and None if the checks did not get that far."""
    problems: Sequence[Problem]
    unchecked: Sequence[str]
    notes: Sequence[str]
    is_sure: bool = True
    """Whether the framework's checks finished, with the real model and program."""

    @property
    def ok(self) -> bool:
        """Whether the checks finished and found no problem."""
        return self.is_sure and not self.problems


@explaining_os_errors()
def preflight(
    command: Sequence[str],
    *,
    target: Location = None,
    python: Location = None,
    host: HostReference = None,
    progress: Progress = silent,
) -> Preflight:
    """Run the framework's own argument checks on a launch command, given as a list of words.

    Problems with the launch are in the result. It raises only if nothing can be checked.
    """
    if isinstance(command, str):
        raise TypeError("command is a list of words, such as shlex.split gives")
    with connect(target, python, host, progress) as where:
        progress(Step("running the framework's checks"))
        checked = check_launch(where, [*map(str, command)], unpacker(progress))
        tree = checked.tree
        has_status = tree.has_patches and not checked.is_interrupted
        state = status(target=tree) if has_status else Status(tree)
        found: dict[str, list[Any]] = defaultdict(list)
        for kind, content in checked.findings:
            found[kind].append(content)
        refused = [
            Problem(cause, next_step, place, tuple(details))
            for cause, next_step, place, details in found["problem"]
        ]
        places = {problem.place for problem in refused}
        if isinstance(target, Tree | None):  # only the launch command named the tree
            target, python = None, checked.python
        with using_target_options(
            as_options(target, python, tree.host.name if tree.host else None)
        ):
            problems = [
                problem
                for problem in _patch_problems(checked, state)
                if problem.place is None or problem.place not in places
            ]
            problems += [_unknown(flag, flags, tree, state) for flag, flags in found["unknown"]]
        problems += refused
    short = [f"{typed} is taken as short for {flag}" for typed, flag in found["abbreviation"]]
    return Preflight(
        tree,
        checked.python,
        state.patches,
        next(iter(found["model"]), None),
        next(iter(found["speculation"]), None),
        [*dict.fromkeys(problems)],
        found["unchecked"],
        [*state.notes, *dict.fromkeys(short)],
        bool(found["speculation"]) and not found["unsure"],
    )


def _patch_problems(checked: LaunchCheck, state: Status) -> Iterator[Problem]:
    tree = checked.tree
    if checked.is_interrupted:
        yield Problem(
            "a change to this tree has not finished", f"run {suggest_command('status')} to undo it"
        )
    for patch in state.patches:
        if patch.state in ("lost", "partial"):
            files = tuple(
                f"{path} ({file_state})"
                for path, file_state in patch.files.items()
                if file_state != "applied"
            )
            back = "--lost" if patch.state == "lost" else patch.name
            next_step = (
                f"run {suggest_command('apply', back)}, or {suggest_command('revert', patch.name)}"
            )
            yield Problem(f"the patch {patch.name} is {patch.state}", next_step, None, files)
        elif patch.state == "shadowed":
            cause = f"Python imports another file instead of one that {patch.name} changes"
            yield Problem(cause, f"run {suggest_command('status')} to see which")
    # The framework's argument checks import few of the patched files.
    edited = {
        path for patch in state.patches for path in patch.files if patch.files[path] == "edited"
    }
    if paths := sorted(filter(tree.is_module, edited)):
        tree.prefetch(paths=paths)
        errors = ImportChecker(tree, checked.python).compile(
            [tree.read(path) or b"" for path in paths]
        )
        for path, error in zip(paths, errors, strict=True):
            if error:
                cause = f"an edited file does not compile: {error[0]}"
                yield Problem(cause, "fix the syntax error", tree.place(path, error[1]))


def _unknown(flag: str, flags: Sequence[str], tree: Tree, state: Status) -> Problem:
    from patchkit.patch.added_flags import flags_added  # late: it loads the catalogue

    cause, dashed = f"{tree.package} has no flag {flag}", flag.replace("_", "-")
    added = {name: patch for name, patch in flags_added(tree.package).items() if name not in flags}
    meant = [name for name in added if name.startswith(dashed)] if dashed.startswith("--") else []
    near = meant or get_close_matches(dashed, [*flags, *added], n=1, cutoff=0.75)
    if not near:
        return Problem(cause, "remove it, or look it up in this release's help")
    if near[0] not in added:
        return Problem(cause, f"did you mean {near[0]}?")
    patch = added[near[0]]
    what = "it" if near[0] == flag else near[0]
    is_lost = any((status.name, status.state) == (patch, "lost") for status in state.patches)
    command = suggest_command("apply", "--lost" if is_lost else patch)
    return Problem(cause, f"the patch {patch} adds {what}: run {command}")
