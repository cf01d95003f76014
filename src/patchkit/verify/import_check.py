"""The import check: planned modules and the patches' own checks, in the serving interpreter."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from patchkit.edits.files import read_script
from patchkit.host.errors import PatchkitError, Problem
from patchkit.host.tree.import_checker import Failure, ImportChecker
from patchkit.patch.model import Check
from patchkit.verify.references import references
from patchkit.verify.static import correct_the_patch
from patchkit.workspace import Workspace

_UNPATCHED = {
    "raised": "the unpatched tree fails to import too",
    "ended": "the import does not finish, with or without the patch",
}


@dataclass(frozen=True)
class Verification:
    """What ran. Every module had the static checks.

    The values say why a module was not imported, or a check not run; None means that it passed.
    """

    modules: Mapping[str, str | None]
    checks: Mapping[str, str | None]
    stand_in: str | None = None
    """The Python that did the importing, where none was found that serves the tree."""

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
) -> Verification:
    """Raises where a patch is at fault. What fails alike without the patches is let through.

    So is the lack of a dependency that the server has, in a Python that only stands in for its own.
    """
    files = {workspace.tree.module_of(path): path for path in paths}
    added = [module for module, path in files.items() if workspace.live(path) is None]
    # Added modules go last, so that the others meet the same state with and without the patch.
    modules = [it for it in dict.fromkeys([*files, *(c.module for c in checks)]) if it not in added]
    planned = {path: workspace[path] for path in workspace.modules()}
    scripts = [(check.module, read_script(check.source)) for check in checks]
    results = checker.imports(planned, [*modules, *added], scripts)
    imported = dict(zip([*modules, *added], results, strict=False))
    failures = {module: failure for module, failure in imported.items() if failure}

    problems, excuses = [], {}
    if failures:
        needed = [it for module in added for it in _needs(module, files[module], workspace)]
        existing = [it for it in dict.fromkeys([*modules, *needed]) if it not in added]
        unpatched = dict(zip(existing, checker.imports({}, existing), strict=True))
        for module, failure in failures.items():
            peers = list(unpatched.values()) if module in added else [unpatched[module]]
            if failure.kind == "not tried":
                excuses[module] = failure.error
            elif any(peer and _gist(peer) == _gist(failure) for peer in peers):
                excuses[module] = f"{_UNPATCHED[failure.kind]}: {_gist(failure)}"
            elif unwritten := _unwritten(failure, workspace):
                excuses[module] = unwritten
            elif is_stand_in and _lacks_a_dependency(failure, workspace, any(peers)):
                excuses[module] = _gist(failure)
            else:
                problems.append(_problem(f"{module} would not import", failure, checker))
    not_run: dict[str, str | None] = {}
    for check, outcome in zip(checks, results[len(imported) :], strict=True):
        if not outcome or check.module in failures:
            not_run[check.claim] = excuses.get(check.module)
        elif outcome.kind == "not tried":
            not_run[check.claim] = outcome.error
        elif unwritten := _unwritten(outcome, workspace):
            not_run[check.claim] = unwritten
        elif is_stand_in and _lacks_a_dependency(outcome, workspace, True):
            not_run[check.claim] = _gist(outcome)
        else:
            problems.append(_problem(f'the check "{check.claim}" fails', outcome, checker))
    if problems and is_stand_in:
        next_step = f"{correct_the_patch()}; or, if the server has another Python, give --python"
        raise PatchkitError(*(replace(problem, next_step=next_step) for problem in problems))
    if problems:
        raise PatchkitError(*problems)
    reasons = {module: excuses.get(module) for module in files}
    return Verification(reasons, not_run, checker.python if is_stand_in else None)


def _lacks_a_dependency(failure: Failure, workspace: Workspace, was_failing: bool) -> bool:
    """One that the package imports already; or any, where nothing worked in this Python before."""
    missing = re.match(r"ModuleNotFoundError: No module named '(\w+)'", failure.error)
    if not missing or missing[1] == workspace.tree.package:
        return False
    return was_failing or bool(
        workspace.tree.modules_mentioning({f"import {missing[1]}", f"from {missing[1]}"})
    )


def _unwritten(failure: Failure, workspace: Workspace) -> str | None:
    """Only modules are served from memory, so a file that is yet to be added cannot be opened."""
    for path in workspace.changed() if failure.error.startswith("FileNotFoundError") else ():
        if workspace.live(path) is None and path.rpartition("/")[2] in failure.error:
            return f"it reads {path}, which is not written yet"
    return None


def _needs(module: str, path: str, workspace: Workspace) -> list[str]:
    """An added module has no unpatched self. The modules that it imports stand in for that."""
    names = [module.rpartition(".")[0]]
    for reference in references(workspace.syntax(path, workspace[path] or b""), path, workspace):
        names.append(str(reference) if workspace.module_file(str(reference)) else reference.module)
    return names


def _gist(failure: Failure) -> str:
    """An error's beginning, without the addresses that differ from run to run."""
    line = " ".join(" ".join(failure.error.splitlines()[:2]).split())
    return re.sub(r"0x[0-9a-f]+", "0x", line)


def _problem(cause: str, failure: Failure, checker: ImportChecker) -> Problem:
    return Problem(
        f"{cause}: {_gist(failure)}",
        correct_the_patch(),
        failure.place,
        (f"python: {checker.python}",),
    )
