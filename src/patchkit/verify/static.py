"""The checks that need no import. Only what a change brings in counts against it."""

import ast
import sys
from collections import Counter
from collections.abc import Iterator, Sequence

from patchkit.agent.trial import compile_error
from patchkit.errors import PatchkitError, Problem
from patchkit.plan.broken import already_broken
from patchkit.plan.workspace import Workspace
from patchkit.syntax.source import split_lines
from patchkit.verify.findings import Finding, findings
from patchkit.verify.references import Reference, references, resolves
from patchkit.verify.trial import Trial

CORRECT_THE_PATCH = "correct the patch; `patchkit diff PATCH` shows what it would write"


def check_statically(
    workspace: Workspace,
    dependents: Sequence[str],
    trial: Trial | None = None,
    next_step: str = CORRECT_THE_PATCH,
) -> None:
    """Check the changed files, and the `dependents` that may import from them. Raises all faults.

    With a `trial`, compiling is left to its interpreter.
    """
    problems = []
    changed = workspace.changed()
    paths = list(dict.fromkeys([*changed, *dependents] if changed else []))
    paths = [path for path in paths if workspace[path] is not None]
    errors = _compile([workspace[path] or b"" for path in paths], trial)
    for path, error in zip(paths, errors, strict=True):
        live = workspace.live(path)
        if error and live is not None and (old := _compile([live], trial)[0]):
            problems.append(already_broken(workspace.tree.place(path, old[1]), old[0]))
            continue
        faults = [Finding(error[0], error[1] or 1)] if error else _new_faults(path, workspace)
        lines = split_lines((workspace[path] or b"").decode(errors="replace"))
        problems += [
            Problem(
                f"the result would be broken: {what}",
                next_step,
                workspace.tree.place(path, line),
                tuple(f"line: {text.strip()}" for text in lines[line - 1 : line]),
            )
            for what, line in faults
        ]
    if problems:
        raise PatchkitError(*problems)


def imports_of(path: str, content: bytes | None, workspace: Workspace) -> dict[Reference, int]:
    module = workspace.tree.module_of(path)
    package = module if path.endswith("/__init__.py") else module.rpartition(".")[0]
    return references(_tree(path, content, workspace), package)


def _compile(sources: Sequence[bytes], trial: Trial | None) -> list[tuple[str, int | None] | None]:
    if trial and trial.interpreter.version[:2] != sys.version_info[:2]:
        return trial.compile(sources)
    return [compile_error(source) for source in sources]


def _new_faults(path: str, workspace: Workspace) -> Iterator[Finding]:
    old, new = workspace.live(path), workspace[path]
    try:
        found = findings(workspace.parse(path, new or b"").tree)
        known = (
            Counter(it.what for it in findings(_tree(path, old, workspace))) if found else Counter()
        )
    except (SyntaxError, RecursionError) as error:
        yield Finding(f"patchkit's own Python cannot check it ({error})", 1)
        return
    excess = Counter(finding.what for finding in found) - known
    yield from {it.what: it for it in found if it.what in excess}.values()
    imported = imports_of(path, old, workspace)
    touched = set(map(workspace.tree.module_of, workspace.changed()))
    for reference, line in imports_of(path, new, workspace).items():
        is_suspect = reference not in imported or (
            not touched.isdisjoint({reference.module, str(reference)})
            and resolves(reference, workspace.as_live())
        )
        if is_suspect and not resolves(reference, workspace):
            yield Finding(f"{reference} is imported, and does not exist", line)


def _tree(path: str, content: bytes | None, workspace: Workspace) -> ast.Module:
    """No file, or one that does not parse, excuses nothing."""
    try:
        return workspace.parse(path, content).tree if content else ast.Module([], [])
    except SyntaxError:
        return ast.Module([], [])
