"""The import check: runs planned modules and the patches' own checks in the serving interpreter."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from patchkit.edits.files import read_script
from patchkit.host.ast_walk import Function, bound_names, statements
from patchkit.host.errors import PatchkitError, Problem
from patchkit.host.tree.import_checker import Failure, ImportChecker
from patchkit.host.tree.import_graph import import_time_users
from patchkit.linediff import hunks
from patchkit.patch.model import Check
from patchkit.verify.references import references
from patchkit.verify.static import correct_the_patch
from patchkit.workspace import Workspace

_MAX_DEPENDENTS = 20  # each costs an import
_MAX_SUSPECTS = 3  # each costs an interpreter
_NAME_THE_PYTHON = "or, if the server has another Python, give --python"
_UNPATCHED = {
    "raised": "the unpatched tree fails to import too",
    "ended": "the import does not finish, with or without the patch",
}


@dataclass(frozen=True)
class Verification:
    """Which checks ran. Every module passed the static ones.

    The values say why a module was not imported, or a check not run; None means that it passed.
    """

    modules: Mapping[str, str | None]
    checks: Mapping[str, str | None]
    stand_in: str | None = None
    """The Python that was used instead, if none was found that serves the tree."""

    @classmethod
    def static(cls, modules: Sequence[str], checks: Sequence[Check], reason: str) -> "Verification":
        claims = [check.claim for check in checks]
        return cls(dict.fromkeys(modules, reason), dict.fromkeys(claims, reason))

    @property
    def levels(self) -> dict[str, Literal["imported", "static"]]:
        return {name: "static" if why else "imported" for name, why in self.modules.items()}


def check_imports(
    workspace: Workspace,
    checker: ImportChecker,
    paths: Sequence[str],
    checks: Sequence[Check],
    is_stand_in: bool = False,
    cycle_suspects: Sequence[str] = (),
) -> Verification:
    """Raise if a patch breaks an import or fails a check.

    A failure is ignored if it also happens without the patches, or if the Python is only a
    stand-in and lacks one of the server's dependencies.
    """
    files = {workspace.tree.module_of(path): path for path in paths}
    added = [module for module, path in files.items() if workspace.live(path) is None]
    # Added modules go last, so that the others see the same state with and without the patch.
    modules = _without([*files, *(check.module for check in checks)], added)
    planned = {path: workspace[path] for path in workspace.modules()}
    scripts = [(check.module, read_script(check.source)) for check in checks]
    # A stand-in seldom gets far enough for these, so it is not worth searching for them up front.
    dependents = [] if is_stand_in else _dependents(workspace, checker)
    results = iter(checker.imports(planned, [*modules, *added], scripts, dependents))
    failures = {module: failure for module in (*modules, *added) if (failure := next(results))}
    outcomes = [next(results) for _ in checks]

    problems, skip_reasons = [], {}
    if failures:
        needed = [
            name
            for module in added
            for name in _modules_imported_by(module, files[module], workspace)
        ]
        existing = _without([*modules, *needed], added)
        unpatched = dict(zip(existing, checker.imports_unpatched(existing), strict=True))
        for module, failure in failures.items():
            baselines = list(unpatched.values()) if module in added else [unpatched[module]]
            if failure.kind == "not tried":
                skip_reasons[module] = failure.error
            elif any(other and _summary(other) == _summary(failure) for other in baselines):
                skip_reasons[module] = f"{_UNPATCHED[failure.kind]}: {_summary(failure)}"
            elif unwritten := _unwritten_file(failure, workspace):
                skip_reasons[module] = unwritten
            elif is_stand_in and _lacks_a_dependency(failure, workspace, any(baselines)):
                skip_reasons[module] = _summary(failure)
            else:
                problems.append(_problem(f"{module} would not import", failure, checker))
    else:
        if is_stand_in and (dependents := _dependents(workspace, checker)):
            results = iter(checker.imports(planned, dependents))
        problems += _newly_failing(dict(zip(dependents, results, strict=True)), workspace, checker)
        for module in cycle_suspects[:_MAX_SUSPECTS]:  # a cycle shows only if it is imported first
            [result] = checker.imports(planned, [module])
            problems += _newly_failing({module: result}, workspace, checker)
    not_run: dict[str, str | None] = {}
    for check, outcome in zip(checks, outcomes, strict=True):
        if not outcome or check.module in failures:
            not_run[check.claim] = skip_reasons.get(check.module)
        elif outcome.kind == "not tried":
            not_run[check.claim] = outcome.error
        elif unwritten := _unwritten_file(outcome, workspace):
            not_run[check.claim] = unwritten
        elif is_stand_in and _lacks_a_dependency(outcome, workspace, True):
            not_run[check.claim] = _summary(outcome)
        else:
            problems.append(_problem(f'the check "{check.claim}" fails', outcome, checker))
    if problems and is_stand_in:
        next_step = f"{correct_the_patch()}; {_NAME_THE_PYTHON}"
        raise PatchkitError(*(replace(problem, next_step=next_step) for problem in problems))
    if problems:
        raise PatchkitError(*problems)
    reasons = {module: skip_reasons.get(module) for module in files}
    return Verification(reasons, not_run, checker.python if is_stand_in else None)


def _without(modules: Sequence[str], others: Sequence[str]) -> list[str]:
    return [module for module in dict.fromkeys(modules) if module not in others]


def _dependents(workspace: Workspace, checker: ImportChecker) -> list[str]:
    """The unchanged modules that use a changed definition while they are imported."""
    changed = [workspace.tree.module_of(path) for path in workspace.modules()]
    dependents = import_time_users(checker.tree, _changed_names(workspace))
    return _without(dependents, changed)[:_MAX_DEPENDENTS]


def _changed_names(workspace: Workspace) -> list[tuple[str, str, bool]]:
    """The module and name of each changed definition, and whether only its functions change."""
    names = []
    for path in workspace.modules():
        old, new = workspace.live(path) or b"", workspace[path] or b""
        try:
            tree = workspace.syntax(path, old)
        except SyntaxError:
            continue
        # Lines that are added right below a definition may extend it.
        changes = hunks(old.splitlines(), new.splitlines())
        lines = {index + 1 for hunk in changes for index in hunk.old or [hunk.old.start - 1]}
        for stmts in statements(tree, nested=False):
            if touched := _lines_in(stmts.first, lines):
                is_function_only = touched == _lines_in_functions(stmts.first, touched)
                module = workspace.tree.module_of(path)
                names += [(module, name, is_function_only) for name in _defined_names(stmts.first)]
    return names


def _lines_in(node: ast.stmt, lines: set[int]) -> set[int]:
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    return {line for line in lines if first <= line <= (node.end_lineno or first)}


def _lines_in_functions(node: ast.stmt, lines: set[int]) -> set[int]:
    members = node.body if isinstance(node, ast.ClassDef) else [node]
    functions = (member for member in members if isinstance(member, Function))
    return {line for function in functions for line in _lines_in(function, lines)}


def _defined_names(node: ast.stmt) -> list[str]:
    """The names that a statement binds, or fills as in `TABLE["key"] = value`."""
    match node:
        case ast.Import() | ast.ImportFrom():
            return []
        case (
            ast.Assign(targets=[ast.Subscript(value=ast.Name(id=name))])
            | ast.AugAssign(target=ast.Name(id=name))
        ):
            return [name]
    return bound_names(node)


def _newly_failing(
    results: Mapping[str, Failure | None], workspace: Workspace, checker: ImportChecker
) -> Iterator[Problem]:
    """Problems for the unchanged modules that import without the patches, and not with them."""
    failures = {
        module: failure
        for module, failure in results.items()
        if failure
        and failure.kind != "not tried"
        and not _missing_package(failure, workspace)
        and not _unwritten_file(failure, workspace)
    }
    unpatched = checker.imports_unpatched(list(failures)) if failures else []
    for (module, failure), baseline in zip(failures.items(), unpatched, strict=True):
        if baseline is None:
            yield _problem(f"{module} would no longer import", failure, checker)


def _missing_package(failure: Failure, workspace: Workspace) -> str | None:
    """The other package whose absence caused the failure, if that is the cause."""
    missing = re.match(r"ModuleNotFoundError: No module named '(\w+)'", failure.error)
    return missing[1] if missing and missing[1] != workspace.tree.package else None


def _lacks_a_dependency(failure: Failure, workspace: Workspace, was_failing: bool) -> bool:
    """Whether a package is missing that the tree already imports, or any with `was_failing`."""
    if not (missing := _missing_package(failure, workspace)):
        return False
    return was_failing or bool(
        workspace.tree.modules_mentioning({f"import {missing}", f"from {missing}"})
    )


def _unwritten_file(failure: Failure, workspace: Workspace) -> str | None:
    """Only modules are served from memory, so a file that is yet to be added cannot be opened."""
    for path in workspace.changed() if failure.error.startswith("FileNotFoundError") else ():
        if workspace.live(path) is None and path.rpartition("/")[2] in failure.error:
            return f"it reads {path}, which is not written yet"
    return None


def _modules_imported_by(module: str, path: str, workspace: Workspace) -> list[str]:
    """The imports of an added module, which are tested in place of an unpatched version."""
    names = [module.rpartition(".")[0]]
    for reference in references(workspace.syntax(path, workspace[path] or b""), path, workspace):
        names.append(str(reference) if workspace.module_file(str(reference)) else reference.module)
    return names


def _summary(failure: Failure) -> str:
    """The start of an error, without the memory addresses that differ from run to run."""
    line = " ".join(" ".join(failure.error.splitlines()[:2]).split())
    return re.sub(r"0x[0-9a-f]+", "0x", line)


def _problem(cause: str, failure: Failure, checker: ImportChecker) -> Problem:
    next_step = correct_the_patch()
    if failure.error.startswith("ModuleNotFoundError"):
        next_step = f"install what is missing, or {next_step}; {_NAME_THE_PYTHON}"
    details = (f"python: {checker.python}",)
    return Problem(f"{cause}: {_summary(failure)}", next_step, failure.place, details)
