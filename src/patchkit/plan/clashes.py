"""Finding the applied patch that makes another patch's edits fail."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from patchkit.host.errors import PatchkitError, Problem, suggest_command
from patchkit.host.store.ledger import Ledger
from patchkit.patch.model import Patch
from patchkit.plan.planner import plan
from patchkit.state.merge import Overlap, undo_change
from patchkit.state.tree_state import Health
from patchkit.workspace import Workspace


def name_clashes(
    patch: Patch, problems: Sequence[Problem], workspace: Workspace, ledger: Ledger, health: Health
) -> list[Problem]:
    """Blame another patch for each problem that goes away without it.

    `workspace` and `ledger` are as they were before `patch` was planned.
    """
    result = list(problems)
    unexplained = {index: problem for index, problem in enumerate(problems) if _is_edit(problem)}
    if not unexplained:
        return result
    earlier = workspace.branch()
    for record in reversed(ledger.records):
        files = set()
        for path, change in record.changes.items():
            # What looks like a lost patch's code is upstream's.
            if health.layers(ledger, path, workspace[path])[record.name].state != "lost":
                # Not simply its backup, which may have other patches that are lost by now.
                with suppress(Overlap):
                    earlier[path] = undo_change(change, earlier[path])
                files.add(workspace.tree.place(path))
        suspects = [index for index, problem in unexplained.items() if _file_of(problem) in files]
        if record.name == patch.name or not suspects:
            continue
        remaining = _failures(patch, earlier.branch())
        for index in suspects:
            if _edit_of(problems[index]) not in remaining:
                result[index] = _clash(patch.name, record.name, unexplained.pop(index))
    return result


def _failures(patch: Patch, workspace: Workspace) -> set[tuple[str, ...]]:
    try:
        plan(patch, workspace)
    except PatchkitError as error:
        return {_edit_of(problem) for problem in error.problems}
    return set()


def _is_edit(problem: Problem) -> bool:
    return any(line.startswith("edit: ") for line in problem.details[:1])


def _file_of(problem: Problem) -> str:
    return re.sub(r":\d+$", "", problem.place or "")


def _edit_of(problem: Problem) -> tuple[str, ...]:
    """Identify the failed edit by its file and by its description, which is the first detail."""
    return _file_of(problem), *problem.details[:1]


def _clash(name: str, other: str, problem: Problem) -> Problem:
    return replace(
        problem,
        cause=f"{name} conflicts with {other}, which changes the same code",
        next_step=f"use only one of them ({suggest_command('revert', other)} if it is applied), "
        f"or recreate {name} on top of {other}",
        details=tuple(line for line in problem.details if not line.startswith("upstream:")),
    )
