"""The checks that need no import. Only what a change brings in counts against it."""

import ast
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from patchkit.host.ast_walk import Definition
from patchkit.host.dispatch import meanwhile
from patchkit.host.errors import PatchkitError, Problem, suggest_command
from patchkit.host.tree.import_checker import ImportChecker
from patchkit.linediff import Hunk, hunks
from patchkit.syntax.source import (
    Source,
    already_broken,
    decode,
    last_line,
    refusing_past_limits,
    require_small,
    split_lines,
)
from patchkit.verify.cycles import cycle_problems
from patchkit.verify.findings import Finding, findings
from patchkit.verify.references import Reference, references, resolves, runtime_names
from patchkit.verify.usage import usage_faults
from patchkit.workspace import Workspace

_BRING_THE_REST = "add the change that this code depends on to the patch, or correct the code"

_REACHES_THE_MODULE = re.compile(r"\b(global|del)\b")
_HEADER = re.compile(r"^(?:async def|def|class) (\w+)", re.M)
_GLOBAL = re.compile(r"global\b(?<!\wglobal)")  # with the word first, `re` finds it far sooner


def check_statically(workspace: Workspace, checker: ImportChecker) -> None:
    """Compile in the serving Python, as libcst and `ast` both accept more, and check the names."""
    planned = {path: it for path in workspace.modules() if (it := workspace[path]) is not None}
    for path, content in planned.items():
        with refusing_past_limits(workspace.tree.place(path)):
            require_small(len(content))
    problems = []
    errors, by_name = meanwhile(
        checker, lambda: checker.compile(list(planned.values())), lambda: name_problems(workspace)
    )
    for path, error in zip(planned, errors, strict=True):
        if error and (old := checker.compile([workspace.origin(path).content or b""])[0]):
            problems.append(
                already_broken(workspace.tree.place(workspace.origin(path).path, old[1]), old[0])
            )
        elif error:
            fault = Finding(error[0], error[1] or 1)
            problems.append(_problem(path, fault, workspace, correct_the_patch()))
    if problems := problems or by_name or _package_problems(workspace, checker):
        raise PatchkitError(*problems)


def correct_the_patch() -> str:
    """Return the next step for a patch that fails a check."""
    return f"correct the patch; {suggest_command('diff', 'PATCH')} shows what it would write"


def name_problems(workspace: Workspace, next_step: str | None = None) -> list[Problem]:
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
    next_step = next_step or correct_the_patch()
    return [_problem(path, fault, workspace, next_step) for path, fault in faults if fault]


def _package_problems(workspace: Workspace, checker: ImportChecker) -> list[Problem]:
    """What shows only in how the changed modules, each sound by itself, meet the rest."""
    with refusing_past_limits(str(checker.tree.folder)):
        return [
            *_shadow_problems(workspace, checker),
            *cycle_problems(workspace.unrecorded(), checker.tree),
            *(
                _problem(path, fault, workspace, _BRING_THE_REST)
                for path, fault in usage_faults(workspace)
            ),
        ]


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


class _Versions(NamedTuple):
    """A file before and after a change."""

    old: bytes
    new: bytes


class _Narrow(NamedTuple):
    versions: _Versions
    imported: Collection[Reference]
    """By the whole old file, whose tree may not be kept until its turn."""


def _narrowed(path: str, workspace: Workspace) -> _Narrow | None:
    new = workspace[path]
    with suppress(SyntaxError):
        if new is not None and path not in workspace.origins:
            old = workspace.parse(path, workspace.live(path) or b"")
            if versions := _narrowed_versions(old, new):
                with refusing_past_limits(workspace.tree.place(path)):
                    return _Narrow(versions, references(old.tree, path, workspace))
    return None


def _new_faults(
    path: str, narrow: _Narrow | None, workspace: Workspace
) -> Iterator[Finding | _Suspect]:
    """No tree is held while the next is parsed, as a large file's would not fit beside it."""
    origin = workspace.origin(path)
    whole = _Versions(origin.content or b"", workspace[path] or b"")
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


def _narrowed_versions(old: Source, new: bytes) -> _Versions | None:
    """Both versions with the untouched functions emptied, which makes them quicker to check.

    A function's body sees its own names and the module's. While a change takes no name from the
    module, the functions that it does not touch are as sound as they were. Returns None where it
    may take one. Line numbers are kept.
    """
    new_text, encoding = decode(new)
    old_lines, new_lines = list(old.lines), split_lines(new_text)
    changes = hunks(old_lines, new_lines)
    if _may_take_a_name(old, new_lines, changes):
        return None
    for function, end in _functions(old.tree.body, len(old_lines), old):
        first = function.body[0]
        body = range(old.first_line(first) - 1, last_line(function))
        shares_header_line = old.text[old.line_start(body.start + 1) : old.start(first)].strip()
        if shares_header_line or _GLOBAL.search("".join(old_lines[body.start : body.stop])):
            continue
        # Lines added below a function, up to the next statement, may continue it.
        above = bisect_right(changes, end, key=lambda it: it.old.start)
        previous = changes[above - 1] if above else Hunk(range(-1), range(-1))
        if previous.old.stop < function.lineno - 1:
            shift = previous.new.stop - previous.old.stop
            stub = [old.indent(body.start + 1) + "pass\n", *["\n"] * (len(body) - 1)]
            old_lines[body.start : body.stop] = stub
            new_lines[body.start + shift : body.stop + shift] = stub
    return _Versions("".join(old_lines).encode(old.encoding), "".join(new_lines).encode(encoding))


def _may_take_a_name(old: Source, new_lines: list[str], changes: list[Hunk]) -> bool:
    """A function or a class gives the module its own name, and without `global` no other."""
    for hunk in changes:  # quotes that open here and close elsewhere turn code into a string
        text = "".join([*(old.lines[it] for it in hunk.old), *(new_lines[it] for it in hunk.new)])
        if any(text.count(mark * 3) % 2 for mark in "\"'"):
            return True
    added = "".join(new_lines[index] for hunk in changes for index in hunk.new)
    removed = {index for hunk in changes for index in hunk.old}
    defined = set(_HEADER.findall(added))
    for node in old.tree.body if removed else ():
        if isinstance(node, Definition):
            own = range(node.lineno - (node.name in defined), last_line(node))
            removed.difference_update(it for it in own if not _GLOBAL.search(old.lines[it]))
    return bool(removed or _REACHES_THE_MODULE.search(added))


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
    """Changed modules that Python would never read, as it finds another of that name first."""
    tree, paths = workspace.tree, workspace.modules()
    tree.expect(map(tree.module_of, paths))
    for path, compiled in zip(paths, checker.compiled_twins(paths), strict=True):
        removed = {
            other for other in compiled if workspace.is_planned(other) and not workspace[other]
        }
        if rivals := sorted({*compiled} - removed):
            next_step = "install the package from source, without that compiled module"
        elif workspace[path] is not None and workspace.module_file(tree.module_of(path)) != path:
            rivals, next_step = [f"{path.removesuffix('.py')}/"], "change that package instead"
        else:
            continue
        yield Problem(
            f"the change would have no effect: Python imports {rivals[0]} in this file's place",
            next_step,
            tree.place(path),
        )
