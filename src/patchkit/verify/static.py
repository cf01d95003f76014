"""The checks that import nothing. Faults that were there before the change are ignored."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

from patchkit.host.dispatch import run_concurrently
from patchkit.host.errors import PatchkitError, Problem, suggest_command
from patchkit.host.tree.import_checker import ImportChecker
from patchkit.host.tree.shadowing import shadowing_files
from patchkit.syntax.outline import NodeFilter, Outline, overlapping
from patchkit.syntax.source import (
    already_broken,
    refusing_exceeded_limits,
    require_small,
    split_lines,
)
from patchkit.verify.comparison import Comparison, compare
from patchkit.verify.cycles import find_cycles
from patchkit.verify.findings import Finding, findings, new_findings
from patchkit.verify.references import (
    Reference,
    loses_names,
    module_exists,
    references,
    resolves,
    runtime_names,
)
from patchkit.verify.usage import usage_faults
from patchkit.workspace import Workspace

_ADD_THE_DEPENDENCY = "add the change that this code depends on to the patch, or correct the code"


def check_statically(
    workspace: Workspace, checker: ImportChecker, *, exhaustive: bool = False
) -> list[str]:
    """Raise if the planned modules are broken, or break the rest of the package.

    Returns the modules that may fail on a new import cycle, which only importing them can settle.
    With `exhaustive`, undefined names do not keep the slower checks from running.
    """
    planned = {
        path: content for path in workspace.modules() if (content := workspace[path]) is not None
    }
    for path, content in planned.items():
        with refusing_exceeded_limits(workspace.tree.place(path)):
            require_small(len(content))
    problems, compared = [], cache(partial(compare, workspace=workspace))
    # The serving Python compiles them, since libcst and `ast` both accept more than it does.
    errors, by_name = run_concurrently(
        checker,
        lambda: checker.compile(list(planned.values())),
        lambda: _name_problems(workspace, compared, correct_the_patch()),
    )
    for path, error in zip(planned, errors, strict=True):
        origin = workspace.origin(path)
        if error and (old := checker.compile([origin.content or b""])[0]):
            problems.append(already_broken(workspace.tree.place(origin.path, old[1]), old[0]))
        elif error:
            fault = Finding(error[0], error[1] or 1)
            problems.append(_problem(path, fault, workspace, correct_the_patch()))
    if problems or (by_name and not exhaustive):
        raise PatchkitError(*problems or by_name)
    local = {path for path in planned if (comparison := compared(path)) and comparison.is_local}
    with refusing_exceeded_limits(str(checker.tree.folder)):
        cycles = find_cycles(workspace.for_searching(), checker.tree, local)
        problems = [*by_name, *_shadow_problems(workspace, checker), *cycles.problems]
        for path, fault in usage_faults(workspace, local):
            problems.append(_problem(path, fault, workspace, _ADD_THE_DEPENDENCY))
    if problems:
        raise PatchkitError(*problems)
    return cycles.suspects


def correct_the_patch() -> str:
    """Return the next step for a patch that fails a check."""
    return f"correct the patch; {suggest_command('diff', 'PATCH')} shows what it would write"


def name_problems(workspace: Workspace, next_step: str | None = None) -> list[Problem]:
    """Undefined names, overridden definitions, and imports of things that do not exist."""
    compared = cache(partial(compare, workspace=workspace))
    return _name_problems(workspace, compared, next_step or correct_the_patch())


def _name_problems(
    workspace: Workspace, compared: Callable[[str], Comparison | None], next_step: str
) -> list[Problem]:
    changed = workspace.modules()
    reduced = [path for path in changed if _may_lose_names(path, compared(path), workspace)]
    paths = dict.fromkeys([*changed, *_importers_of_removed_names(reduced, workspace)])
    workspace.tree.prefetch(paths=paths)
    providers = set(map(workspace.tree.module_of, reduced))
    found = [
        (path, item)
        for path in paths
        if workspace[path] is not None
        for item in _new_faults(path, compared(path), providers, workspace)
    ]
    imports = [item.reference for _, item in found if isinstance(item, _ImportToCheck)]
    workspace.tree.prefetch(name for used in imports for name in (used.module, str(used)))
    problems = []
    for path, item in found:
        if fault := item.fault(path, workspace) if isinstance(item, _ImportToCheck) else item:
            problems.append(_problem(path, fault, workspace, next_step))
    return problems


class _ImportToCheck(NamedTuple):
    """An import that is new, or from a module that may lose names."""

    reference: Reference
    line: int
    is_new: bool

    def fault(self, path: str, workspace: Workspace) -> Finding | None:
        counts = self.is_new or resolves(self.reference, path, workspace.without_changes())
        if counts and not resolves(self.reference, path, workspace):
            return Finding(f"{self.reference} is imported, and does not exist", self.line)
        return None


def removed_names(path: str, workspace: Workspace) -> set[str]:
    """The top-level names that a module loses, or its own name if it is removed."""
    old, new = workspace.live(path) or b"", workspace[path]
    if new is None:
        return {workspace.tree.module_of(path).rpartition(".")[2]}
    try:
        before, after = (runtime_names(workspace.outline(path, data).tree) for data in (old, new))
    except SyntaxError:
        return set()
    return before - after


def _importers_of_removed_names(paths: list[str], workspace: Workspace) -> list[str]:
    """The modules that may import a name which one of these loses.

    Such a name is often a common one, like `logger`. But an import also has the last part of the
    module's name, unless it is a relative one from inside a package.
    """
    gone = {name for path in paths for name in removed_names(path, workspace)}
    if not gone:
        return []
    tree = workspace.tree
    modules = set(map(tree.module_of, paths))
    folders = tuple(f"{tree.path_of(module)}/" for module in modules)
    naming = set(tree.modules_mentioning({module.rpartition(".")[2] for module in modules}))
    users = tree.modules_mentioning(gone)
    return [path for path in users if path in naming or path.startswith(folders)]


def _may_lose_names(path: str, comparison: Comparison | None, workspace: Workspace) -> bool:
    old, new = workspace.live(path), workspace[path]
    if old is None:  # it may take the place of another file
        return module_exists(workspace.tree.module_of(path), workspace.without_changes())
    if comparison is None or new is None:
        return True
    return not comparison.is_local and loses_names(
        workspace.outline(path, old), workspace.outline(path, new)
    )


def _new_faults(
    path: str, comparison: Comparison | None, providers: set[str], workspace: Workspace
) -> Iterator[Finding | _ImportToCheck]:
    """A module's new findings, its new imports, and its imports from the `providers`."""
    with refusing_exceeded_limits(workspace.tree.place(path)):
        if comparison:
            yield from _in_affected_code(path, comparison, providers, workspace)
        else:
            yield from _in_whole_module(path, providers, workspace)


def _in_affected_code(
    path: str, comparison: Comparison, providers: set[str], workspace: Workspace
) -> Iterator[Finding | _ImportToCheck]:
    before, after = workspace.live(path) or b"", workspace[path] or b""
    new = workspace.outline(path, after)
    if after != before and (found := findings(new.tree, _needed(new, comparison.new_lines))):
        old = workspace.outline(path, before)
        yield from new_findings(found, old.tree, _needed(old, comparison.old_lines))
    lines = new.lines_with(["import"]) if providers else sorted(comparison.new_lines)
    if imports := references(new.tree, path, workspace, only=overlapping(lines)):
        old = workspace.outline(path, before)
        known = references(old.tree, path, workspace, only=old.mentioning(["import"]))
        yield from _to_check(imports, known, providers)


def _needed(outline: Outline, affected: set[int]) -> NodeFilter:
    """The affected code, and what binds a name from inside a function or an expression."""
    return overlapping(sorted({*affected, *outline.declaring_lines(), *outline.lines_with([":="])}))


def _in_whole_module(
    path: str, providers: set[str], workspace: Workspace
) -> Iterator[Finding | _ImportToCheck]:
    """Holds one syntax tree at a time, since two of a large file may not fit in memory."""
    origin = workspace.origin(path)
    old, new = origin.content or b"", workspace[path] or b""
    try:
        tree = workspace.syntax(path, old)
    except SyntaxError:  # it was broken before, and there is nothing to compare with
        return
    was_a_module = workspace.tree.is_module(origin.path)
    known = references(tree, origin.path, workspace) if was_a_module else {}
    del tree
    try:
        tree = workspace.syntax(path, new)
        found = findings(tree) if new != old else []
    except SyntaxError as error:
        yield Finding(f"it cannot be checked: {error}", error.lineno or 1)
        return
    imports = references(tree, path, workspace)
    del tree
    if found:
        yield from new_findings(found, workspace.syntax(path, old))
    yield from _to_check(imports, known, providers)


def _to_check(
    imports: dict[Reference, int], known: dict[Reference, int], providers: set[str]
) -> Iterator[_ImportToCheck]:
    for reference, line in imports.items():
        is_new = reference not in known
        if is_new or not providers.isdisjoint({reference.module, str(reference)}):
            yield _ImportToCheck(reference, line, is_new)


def _problem(path: str, fault: Finding, workspace: Workspace, next_step: str) -> Problem:
    lines = split_lines((workspace[path] or b"").decode(errors="replace"))
    return Problem(
        f"the result would be broken: {fault.what}",
        next_step,
        workspace.tree.place(path, fault.line),
        tuple(f"line: {text.strip()}" for text in lines[fault.line - 1 : fault.line]),
    )


def _shadow_problems(workspace: Workspace, checker: ImportChecker) -> Iterator[Problem]:
    """Changed modules that Python would not read, because another file has the same module name."""
    tree, paths = workspace.tree, workspace.modules()
    tree.prefetch(map(tree.module_of, paths))
    on_disk = shadowing_files(checker.tree, paths, checker.python)
    for path in paths:
        compiled = [
            file
            for file in on_disk.get(path, ())
            if file.endswith(".so") and (not workspace.is_planned(file) or workspace[file])
        ]
        if compiled:
            other = compiled[0]
            next_step = "install the package from source, without that compiled module"
        elif workspace[path] is not None and workspace.module_file(tree.module_of(path)) != path:
            other, next_step = f"{path.removesuffix('.py')}/", "change that package instead"
        else:
            continue
        yield Problem(
            f"the change would have no effect: Python imports {other} instead of this file",
            next_step,
            tree.place(path),
        )
