"""The checks that import nothing. Faults that were there before the change are ignored."""

import ast
import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from patchkit.host.ast_walk import Definition
from patchkit.host.dispatch import run_concurrently
from patchkit.host.errors import PatchkitError, Problem, suggest_command
from patchkit.host.tree.import_checker import ImportChecker
from patchkit.host.tree.shadowing import shadowing_files
from patchkit.linediff import Hunk, hunks
from patchkit.syntax.source import (
    Source,
    already_broken,
    decode,
    last_line,
    refusing_exceeded_limits,
    require_small,
    split_lines,
)
from patchkit.verify.cycles import find_cycles
from patchkit.verify.findings import Finding, findings, new_findings
from patchkit.verify.references import Reference, references, resolves, runtime_names
from patchkit.verify.usage import usage_faults
from patchkit.workspace import Workspace

_ADD_THE_DEPENDENCY = "add the change that this code depends on to the patch, or correct the code"

_GLOBAL_OR_DEL = re.compile(r"\b(global|del)\b")
_HEADER = re.compile(r"^(?:async def|def|class) (\w+)", re.M)
_GLOBAL = re.compile(r"global\b(?<!\wglobal)")  # much faster than with \b first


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
    problems = []
    # The serving Python compiles them, since libcst and `ast` both accept more than it does.
    errors, by_name = run_concurrently(
        checker, lambda: checker.compile(list(planned.values())), lambda: name_problems(workspace)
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
    with refusing_exceeded_limits(str(checker.tree.folder)):
        cycles = find_cycles(workspace.for_searching(), checker.tree)
        problems = [*by_name, *_shadow_problems(workspace, checker), *cycles.problems]
        for path, fault in usage_faults(workspace):
            problems.append(_problem(path, fault, workspace, _ADD_THE_DEPENDENCY))
    if problems:
        raise PatchkitError(*problems)
    return cycles.suspects


def correct_the_patch() -> str:
    """Return the next step for a patch that fails a check."""
    return f"correct the patch; {suggest_command('diff', 'PATCH')} shows what it would write"


def name_problems(workspace: Workspace, next_step: str | None = None) -> list[Problem]:
    """Undefined names, overridden definitions, and imports of things that do not exist."""
    excerpts = {path: _excerpt(path, workspace) for path in workspace.modules()}
    if not all(excerpts.values()):  # a name may be gone, and any module may have used it
        gone = {name for path in excerpts for name in removed_names(path, workspace)}
        excerpts = dict.fromkeys([*excerpts, *workspace.tree.modules_mentioning(gone)])
        workspace.tree.prefetch(paths=excerpts)
    found = [
        (path, item)
        for path, excerpt in excerpts.items()
        if workspace[path] is not None
        for item in _new_faults(path, excerpt, workspace)
    ]
    imports = [item.reference for _, item in found if isinstance(item, _ImportToCheck)]
    workspace.tree.prefetch(name for used in imports for name in (used.module, str(used)))
    problems, next_step = [], next_step or correct_the_patch()
    for path, item in found:
        if fault := item.fault(path, workspace) if isinstance(item, _ImportToCheck) else item:
            problems.append(_problem(path, fault, workspace, next_step))
    return problems


class _ImportToCheck(NamedTuple):
    """An import that is new, or that names a changed module."""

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
        before, after = (runtime_names(workspace.syntax(path, data)) for data in (old, new))
    except SyntaxError:
        return set()
    return before - after


class _Versions(NamedTuple):
    """A file before and after a change."""

    old: bytes
    new: bytes


class _Excerpt(NamedTuple):
    """A changed file without the bodies of its unchanged functions."""

    versions: _Versions
    imported: Collection[Reference]
    """The imports of the whole old file, noted while its syntax tree is still cached."""


def _excerpt(path: str, workspace: Workspace) -> _Excerpt | None:
    new = workspace[path]
    with suppress(SyntaxError):
        if new is not None and path not in workspace.origins:
            old = workspace.parse(path, workspace.live(path) or b"")
            if versions := _without_unchanged_bodies(old, new):
                with refusing_exceeded_limits(workspace.tree.place(path)):
                    return _Excerpt(versions, references(old.tree, path, workspace))
    return None


def _new_faults(
    path: str, excerpt: _Excerpt | None, workspace: Workspace
) -> Iterator[Finding | _ImportToCheck]:
    """Holds one syntax tree at a time, since two of a large file may not fit in memory."""
    origin = workspace.origin(path)
    whole = _Versions(origin.content or b"", workspace[path] or b"")
    old, new = excerpt.versions if excerpt else whole

    def tree(content: bytes) -> ast.Module:
        return workspace.syntax(path, content, cached=not excerpt)  # no other check reads excerpts

    with refusing_exceeded_limits(workspace.tree.place(path)):
        try:
            was_a_module = workspace.tree.is_module(origin.path)
            home = origin.path if was_a_module else path
            imported = excerpt.imported if excerpt else references(tree(whole.old), home, workspace)
        except SyntaxError:  # it was broken before, and there is nothing to compare with
            return
        try:
            new_tree = tree(new)
            found = findings(new_tree) if new != old else []
        except SyntaxError as error:
            yield Finding(f"it cannot be checked: {error}", error.lineno or 1)
            return
        imports = references(new_tree, path, workspace)
        del new_tree
        if found:
            yield from new_findings(found, tree(old))
    touched = set() if excerpt else set(map(workspace.tree.module_of, workspace.modules()))
    for reference, line in imports.items():
        is_new = not was_a_module or reference not in imported
        if is_new or not touched.isdisjoint({reference.module, str(reference)}):
            yield _ImportToCheck(reference, line, is_new)


def _problem(path: str, fault: Finding, workspace: Workspace, next_step: str) -> Problem:
    lines = split_lines((workspace[path] or b"").decode(errors="replace"))
    return Problem(
        f"the result would be broken: {fault.what}",
        next_step,
        workspace.tree.place(path, fault.line),
        tuple(f"line: {text.strip()}" for text in lines[fault.line - 1 : fault.line]),
    )


def _without_unchanged_bodies(old: Source, new: bytes) -> _Versions | None:
    """Both versions with the untouched functions emptied, which makes them quicker to check.

    A function's body sees its own names and the module's. So if a change removes no name from the
    module, it cannot break the names in other functions. Returns None if it may remove one. Line
    numbers are kept.
    """
    new_text, encoding = decode(new)
    old_lines, new_lines = list(old.lines), split_lines(new_text)
    changes = hunks(old_lines, new_lines)
    if _may_remove_a_name(old, new_lines, changes):
        return None
    for function, end in _functions(old.tree.body, len(old_lines), old):
        first = function.body[0]
        body = range(old.first_line(first) - 1, last_line(function))
        shares_header_line = old.text[old.line_start(body.start + 1) : old.start(first)].strip()
        if shares_header_line or _GLOBAL.search("".join(old_lines[body.start : body.stop])):
            continue
        # Lines added below a function, up to the next statement, may continue it.
        above = bisect_right(changes, end, key=lambda hunk: hunk.old.start)
        previous = changes[above - 1] if above else Hunk(range(-1), range(-1))
        if previous.old.stop < function.lineno - 1:
            shift = previous.new.stop - previous.old.stop
            stub = [old.indent(body.start + 1) + "pass\n", *["\n"] * (len(body) - 1)]
            old_lines[body.start : body.stop] = stub
            new_lines[body.start + shift : body.stop + shift] = stub
    return _Versions("".join(old_lines).encode(old.encoding), "".join(new_lines).encode(encoding))


def _may_remove_a_name(old: Source, new_lines: list[str], changes: list[Hunk]) -> bool:
    """Changes inside a function or a class remove none, unless they involve `global`."""
    for hunk in changes:  # quotes that open here and close elsewhere turn code into a string
        text = "".join(old.lines[index] for index in hunk.old)
        text += "".join(new_lines[index] for index in hunk.new)
        if any(text.count(mark * 3) % 2 for mark in "\"'"):
            return True
    added = "".join(new_lines[index] for hunk in changes for index in hunk.new)
    removed = {index for hunk in changes for index in hunk.old}
    defined = set(_HEADER.findall(added))
    for node in old.tree.body if removed else ():
        if isinstance(node, Definition):
            # Its header may change too, if the new lines define the same name.
            first = node.lineno - 1 if node.name in defined else node.lineno
            own = range(first, last_line(node))
            removed -= {index for index in own if not _GLOBAL.search(old.lines[index])}
    return bool(removed or _GLOBAL_OR_DEL.search(added))


def _functions(
    block: list[ast.stmt], block_end: int, source: Source
) -> Iterator[tuple[ast.FunctionDef | ast.AsyncFunctionDef, int]]:
    """Functions and methods, each with the index of the line where the next statement begins."""
    ends = [*(source.first_line(node) - 1 for node in block[1:]), block_end]
    for node, end in zip(block, ends, strict=False):
        if isinstance(node, ast.ClassDef):
            yield from _functions(node.body, end, source)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield node, end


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
