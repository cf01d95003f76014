"""The checks that need no import. Only what a change brings in counts against it."""

import ast
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from patchkit.host.dispatch import meanwhile
from patchkit.host.errors import PatchkitError, Problem
from patchkit.host.tree.import_checker import Trial
from patchkit.syntax.broken import already_broken
from patchkit.syntax.limits import refusing_past_limits, require_small
from patchkit.syntax.source import split_lines
from patchkit.verify.cycles import cycle_problems
from patchkit.verify.exports import runtime_names
from patchkit.verify.findings import Finding, findings
from patchkit.verify.narrow import Versions, narrowed
from patchkit.verify.references import Reference, references, resolves
from patchkit.verify.shadows import shadow_problems
from patchkit.verify.usage import usage_faults
from patchkit.workspace import Workspace

CORRECT_THE_PATCH = "correct the patch; `patchkit diff PATCH` shows what it would write"
_BRING_THE_REST = "add the change that this code depends on to the patch, or correct the code"


def check_statically(workspace: Workspace, trial: Trial) -> None:
    """Compile in the serving Python, as libcst and `ast` both accept more, and check the names."""
    planned = {path: it for path in workspace.modules() if (it := workspace[path]) is not None}
    for path, content in planned.items():
        with refusing_past_limits(workspace.tree.place(path)):
            require_small(len(content))
    problems = []
    errors, by_name = meanwhile(
        trial, lambda: trial.compile(list(planned.values())), lambda: name_problems(workspace)
    )
    for path, error in zip(planned, errors, strict=True):
        if error and (old := trial.compile([workspace.origin(path).content or b""])[0]):
            problems.append(
                already_broken(workspace.tree.place(workspace.origin(path).path, old[1]), old[0])
            )
        elif error:
            fault = Finding(error[0], error[1] or 1)
            problems.append(_problem(path, fault, workspace, CORRECT_THE_PATCH))
    if problems := problems or by_name or _package_problems(workspace, trial):
        raise PatchkitError(*problems)


def _package_problems(workspace: Workspace, trial: Trial) -> list[Problem]:
    """What shows only in how the changed modules, each sound by itself, meet the rest."""
    with refusing_past_limits(str(trial.tree.folder)):
        return [
            *shadow_problems(workspace, trial),
            *cycle_problems(workspace.unrecorded(), trial.tree),
            *(
                _problem(path, fault, workspace, _BRING_THE_REST)
                for path, fault in usage_faults(workspace)
            ),
        ]


def name_problems(workspace: Workspace, next_step: str = CORRECT_THE_PATCH) -> list[Problem]:
    """Undefined and repeated names, and imports that lead nowhere."""
    versions = {path: _narrowed(path, workspace) for path in workspace.modules()}
    if not all(versions.values()):  # a name may be gone, and any module may have used it
        gone = {name for path in versions for name in _names_gone(path, workspace)}
        versions = dict.fromkeys([*versions, *workspace.tree.modules_mentioning(gone)])
        workspace.tree.expect(paths=versions)
    found = [
        (path, it)
        for path, narrow in versions.items()
        if workspace[path] is not None
        for it in _new_faults(path, narrow, workspace)
    ]
    suspects = [it.reference for _, it in found if isinstance(it, _Suspect)]
    workspace.tree.expect(name for it in suspects for name in (it.module, str(it)))
    faults = (
        (path, it.fault(path, workspace) if isinstance(it, _Suspect) else it) for path, it in found
    )
    return [_problem(path, fault, workspace, next_step) for path, fault in faults if fault]


class _Suspect(NamedTuple):
    """An import that is new, or that names a changed module."""

    reference: Reference
    line: int
    is_new: bool

    def fault(self, path: str, workspace: Workspace) -> Finding | None:
        counts = self.is_new or resolves(self.reference, path, workspace.as_live())
        if counts and not resolves(self.reference, path, workspace):
            return Finding(f"{self.reference} is imported, and does not exist", self.line)
        return None


def _names_gone(path: str, workspace: Workspace) -> set[str]:
    old, new = workspace.live(path) or b"", workspace[path]
    if new is None:
        return {workspace.tree.module_of(path).rpartition(".")[2]}
    try:
        before, after = (runtime_names(workspace.syntax(path, it)) for it in (old, new))
    except SyntaxError:
        return set()
    return before - after


class _Narrow(NamedTuple):
    versions: Versions
    imported: Collection[Reference]
    """By the whole old file, whose tree may not be kept until its turn."""


def _narrowed(path: str, workspace: Workspace) -> _Narrow | None:
    new = workspace[path]
    with suppress(SyntaxError):
        if new is not None and path not in workspace.origins:
            old = workspace.parse(path, workspace.live(path) or b"")
            if versions := narrowed(old, new):
                with refusing_past_limits(workspace.tree.place(path)):
                    return _Narrow(versions, references(old.tree, path, workspace))
    return None


def _new_faults(
    path: str, narrow: _Narrow | None, workspace: Workspace
) -> Iterator[Finding | _Suspect]:
    """No tree is held while the next is parsed, as a large file's would not fit beside it."""
    origin = workspace.origin(path)
    whole = Versions(origin.content or b"", workspace[path] or b"")
    old, new = narrow.versions if narrow else whole

    def tree(content: bytes) -> ast.Module:
        return workspace.syntax(path, content)

    with refusing_past_limits(workspace.tree.place(path)):
        try:
            was_a_module = workspace.tree.is_module(origin.path)
            home = origin.path if was_a_module else path
            imported = narrow.imported if narrow else references(tree(whole.old), home, workspace)
        except SyntaxError:  # it was broken before, and there is nothing to compare with
            return
        try:
            found = findings(tree(new)) if new != old else []
        except SyntaxError as error:
            yield Finding(f"it cannot be checked: {error}", error.lineno or 1)
            return
        imports = references(tree(new), path, workspace)
        if found:
            known = Counter(it.what for it in findings(tree(old)))
            excess = Counter(it.what for it in found) - known
            yield from {it.what: it for it in found if it.what in excess}.values()
    touched = set() if narrow else set(map(workspace.tree.module_of, workspace.modules()))
    for reference, line in imports.items():
        is_new = not was_a_module or reference not in imported
        if is_new or not touched.isdisjoint({reference.module, str(reference)}):
            yield _Suspect(reference, line, is_new)


def _problem(path: str, fault: Finding, workspace: Workspace, next_step: str) -> Problem:
    lines = split_lines((workspace[path] or b"").decode(errors="replace"))
    return Problem(
        f"the result would be broken: {fault.what}",
        next_step,
        workspace.tree.place(path, fault.line),
        tuple(f"line: {text.strip()}" for text in lines[fault.line - 1 : fault.line]),
    )
