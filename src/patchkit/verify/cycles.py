"""Finds the import cycles that a change would make fail.

Many cycles are harmless, and a harmful one fails only when a certain module is imported first.
So this simulates the import of each module on a cycle, before the change and after it.
"""

import ast
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from enum import IntEnum
from itertools import accumulate
from typing import NamedTuple

from patchkit.host.ast_walk import (
    COMPOUND,
    Function,
    bound_names,
    child_blocks,
    child_nodes,
    is_type_checking,
)
from patchkit.host.errors import Problem
from patchkit.host.tree.import_graph import modules_in_cycles, with_parents
from patchkit.host.tree.tree import Tree
from patchkit.verify.references import block_names, catches, imported_module
from patchkit.workspace import Workspace

_NEXT_STEP = "move one of these imports into the function that needs it"
_BLOCKS = ("body", "orelse", "finalbody")
_MAY_NOT_RUN = (ast.Lambda, ast.GeneratorExp, ast.IfExp, ast.BoolOp)


class Cycles(NamedTuple):
    problems: list[Problem]
    suspects: list[str]
    """Modules that fail to import if certain conditions in other modules hold."""


class _Context(IntEnum):
    """Where a step is in its module. Each simulation includes the steps up to one of these."""

    ALWAYS = 0
    TRY = 1
    """A failure is caught, which usually turns a feature off in silence."""
    BRANCH = 2
    """It may not run at all, for example on other hardware."""


class _Step(NamedTuple):
    """`import module`, `from module import name`, or reading `module.name.name`."""

    module: str
    names: tuple[str, ...] = ()
    is_import: bool = True


class _Program(NamedTuple):
    """What a module does while it is imported."""

    path: str
    steps: list[_Step]
    places: list[tuple[int, _Context]]
    """The line and the context of each step."""
    bound_after: dict[str, int]
    """For each of its names, the number of steps that run before it is defined."""


class _Failure(NamedTuple):
    name: str
    path: str
    line: int
    cycle: list[str]


_OUTCOMES = {
    _Context.ALWAYS: "fail on an import cycle",
    _Context.TRY: "hit an import cycle inside a `try`, which hides the error",
}


def find_cycles(workspace: Workspace, tree: Tree, local: Collection[str] = ()) -> Cycles:
    """`local` has the paths in which only the bodies of methods change."""
    before = workspace.without_changes()
    changed = set(map(workspace.tree.module_of, workspace.modules()))
    risky = {workspace.tree.module_of(path) for path in workspace.modules() if path not in local}
    old = _programs(risky, before, _Context.ALWAYS)
    new = _programs(risky, workspace, _Context.ALWAYS, old)
    imports = [
        (module, imported)
        for module, program in new.items()
        for step in _risky_steps(program, old.get(module))
        for imported in _modules_of(step)
    ]
    if not imports:
        return Cycles([], [])
    same_steps = _programs(changed - risky, workspace, _Context.ALWAYS)
    old, new = old | same_steps, new | same_steps
    planned = {
        module: [name for step in program.steps for name in _modules_of(step)]
        for module, program in new.items()
    }
    members = set(modules_in_cycles(tree, planned, imports))
    workspace.tree.prefetch(members)
    unchanged = _programs(members - changed, workspace, _Context.BRANCH)
    new = unchanged | {module: new[module] for module in members & new.keys()}
    old = unchanged | {module: old[module] for module in members & old.keys()}

    def new_failures(context: _Context) -> Iterator[tuple[str, _Failure]]:
        # An added module is never imported first: only the patch's own code knows of it.
        for first in sorted(new.keys() & old.keys()):
            failure = _Simulation(new, workspace, context).failure_of(first)
            if failure and not _Simulation(old, before, context).failure_of(first):
                yield first, failure

    for context, outcome in _OUTCOMES.items():
        for first, failure in new_failures(context):
            problem = Problem(
                f"the result would be broken: `import {first}` would {outcome}",
                _NEXT_STEP,
                workspace.tree.place(failure.path, failure.line),
                (f"cycle: {' -> '.join(failure.cycle)}", f"not defined yet: {failure.name}"),
            )
            return Cycles([problem], [])
    suspects: dict[tuple[str, int], str] = {}
    for first, failure in new_failures(_Context.BRANCH):
        suspects.setdefault((failure.path, failure.line), first)  # one is enough for each failure
    return Cycles([], list(suspects.values()))


def _modules_of(step: _Step) -> list[str]:
    """The modules that a step may import. Only the tree can tell a submodule from another name."""
    return [step.module, ".".join([step.module, *step.names])]


def _risky_steps(new: _Program, old: _Program | None) -> Iterator[_Step]:
    """The steps that are new, or that now run before a name or a step that they used to follow."""
    if old is None:
        yield from new.steps
        return
    old_indexes = {step: index for index, step in reversed([*enumerate(old.steps)])}
    # For each old step, how long it now takes to define all the names that it followed.
    waits = [0] * (len(old.steps) + 1)
    for name, count in old.bound_after.items():
        waits[count] = max(waits[count], new.bound_after.get(name, 0))
    waits = list(accumulate(waits, max))
    seen, latest = set(), -1
    for index, step in enumerate(new.steps):
        old_index = old_indexes.get(step)
        if step not in seen and (
            old_index is None or old_index < latest or waits[old_index] > index
        ):
            yield step
        seen.add(step)
        latest = max(latest, old_index or 0)


def _programs(
    modules: set[str],
    workspace: Workspace,
    branches: _Context,
    old: Mapping[str, _Program] | None = None,
) -> dict[str, _Program]:
    programs = {}
    for module in modules:
        old_steps = None
        if old is not None:
            old_steps = old[module].steps if module in old else []
        if path := workspace.module_file(module):
            with suppress(SyntaxError):
                programs[module] = _Reader(path, workspace, branches, old_steps).program
    return programs


class _Reader:
    """Builds a module's `_Program`.

    `branches` is the context of conditional code: a changed module must work in each of its own
    branches. Steps in a `try` that are not among `old_steps` are left out, since the patch that
    adds them expects them to fail.
    """

    def __init__(
        self,
        path: str,
        workspace: Workspace,
        branches: _Context,
        old_steps: Collection[_Step] | None,
    ) -> None:
        self.program = _Program(path, [], [], {})
        self._workspace, self._branches, self._old_steps = workspace, branches, old_steps
        self._aliases: dict[str, str] = {}
        self._functions: dict[str, Function] = {}
        self._reads_annotations = True
        self._context = _Context.ALWAYS
        self._read(workspace.outline(path, workspace[path] or b"").tree.body, is_top=True)

    def _read(self, block: list[ast.stmt], is_top: bool) -> None:
        for node in block:
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._read_import(node)
            else:
                self._read_expressions(node)
            if isinstance(node, Function) and is_top:
                self._functions[node.name] = node
            elif isinstance(node, ast.ClassDef):
                self._read(node.body, is_top=False)
            elif isinstance(node, COMPOUND) and not isinstance(node, Function):
                outer = self._context
                for inner, context in self._blocks(node):
                    self._context = max(outer, context)
                    self._read(inner, is_top)
                self._context = outer
            names = block_names([node]) if isinstance(node, COMPOUND) else bound_names(node)
            for name in names if is_top else ():
                self.program.bound_after.setdefault(name, len(self.program.steps))
                if not isinstance(node, (ast.Import, ast.ImportFrom, *COMPOUND)):
                    self._aliases.pop(name, None)

    def _blocks(self, node: ast.stmt) -> list[tuple[list[ast.stmt], _Context]]:
        """The blocks of a compound statement that may run during an import."""
        first, *others = child_blocks(node)
        is_main = isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)
        if is_type_checking(node) or is_main:
            return [(block, _Context.ALWAYS) for block in others]
        if catches(node, "ImportError", "AttributeError", "Exception"):
            return [(first, _Context.TRY), *((block, _Context.BRANCH) for block in others)]
        context = _Context.ALWAYS if isinstance(node, ast.With | ast.Try) else self._branches
        return [(first, context), *((block, self._branches) for block in others)]

    def _read_import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                self._add(_Step(alias.name), node)
                top = alias.name.partition(".")[0]
                self._aliases[alias.asname or top] = alias.name if alias.asname else top
            else:
                module = imported_module(node, self.program.path, self._workspace)
                self._add(_Step(module, () if alias.name == "*" else (alias.name,)), node)
                self._aliases[alias.asname or alias.name] = f"{module}.{alias.name}"
                if (module, alias.name) == ("__future__", "annotations"):
                    self._reads_annotations = False

    def _read_expressions(self, statement: ast.stmt) -> None:
        skipped = _BLOCKS if self._reads_annotations else (*_BLOCKS, "annotation", "returns")
        waiting: list[ast.AST] = [statement]
        while waiting:
            node = waiting.pop()
            match node:
                case ast.Attribute(ctx=ast.Load()) if names := _dotted(node):
                    if module := self._aliases.get(names[0]):
                        self._add(_Step(module, names[1:], is_import=False), node)
                    continue
                case ast.Call(func=ast.Name(id=name)) if name in self._functions:
                    body = self._functions.pop(name).body
                    self._read([*_until_a_branch(body)], is_top=False)
            if not isinstance(node, _MAY_NOT_RUN):
                waiting += child_nodes(node, skipped)

    def _add(self, step: _Step, node: ast.stmt | ast.expr) -> None:
        is_new = self._old_steps is not None and step not in self._old_steps
        if is_new and self._context == _Context.TRY:
            return
        if step.module.partition(".")[0] == self._workspace.tree.package:
            self.program.steps.append(step)
            self.program.places.append((node.lineno, self._context))


def _until_a_branch(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        if isinstance(node, COMPOUND):
            return
        yield node


def _dotted(node: ast.expr) -> tuple[str, ...]:
    """The parts of `a.b.c`, and none for any other expression."""
    names: list[str] = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    return (node.id, *reversed(names)) if isinstance(node, ast.Name) else ()


class _Simulation:
    """One import in a new interpreter, limited to the given modules."""

    def __init__(
        self, programs: Mapping[str, _Program], workspace: Workspace, context: _Context
    ) -> None:
        self._programs, self._workspace, self._context = programs, workspace, context
        self._started: set[str] = set()
        self._unfinished: dict[str, int] = {}
        """The current step of each, from the outermost module to the innermost."""

    def failure_of(self, first: str) -> _Failure | None:
        # A stack of generators, since a chain of imports may be deeper than Python recurses.
        stack: list[Iterator[str | _Failure]] = [iter(with_parents(first))]
        while stack:
            match next(stack[-1], None):
                case None:
                    stack.pop()
                case _Failure() as failure:
                    return failure
                case str(module) if module in self._programs and module not in self._started:
                    self._started.add(module)
                    stack.append(self._run(module))
        return None

    def _run(self, module: str) -> Iterator[str | _Failure]:
        """Yields the modules that must be imported before it continues."""
        program = self._programs[module]
        for index, step in enumerate(program.steps):
            line, context = program.places[index]
            if context > self._context:
                continue
            self._unfinished[module] = index
            if step.is_import:
                yield from with_parents(_modules_of(step)[-1])
            if missing := self._missing(step):
                chain = [*self._unfinished]
                owner, name = missing
                start = owner if owner in chain else f"{owner}.{name}"
                cycle = [*chain[chain.index(start) :], start]
                yield _Failure(f"{owner}.{name}", program.path, line, cycle)
        self._unfinished.pop(module, None)

    def _missing(self, step: _Step) -> tuple[str, str] | None:
        owner = step.module
        for name in step.names:
            member = f"{owner}.{name}"
            # A package gets a submodule as its attribute only once that has been imported.
            if member in self._unfinished and not step.is_import:
                return owner, name
            if self._comes_later(owner, name) and not self._workspace.module_file(member):
                return owner, name
            owner = member
        return None

    def _comes_later(self, module: str, name: str) -> bool:
        if module not in self._unfinished:
            return False
        bound_after, done = self._programs[module].bound_after, self._unfinished[module]
        counts = [
            bound_after[given] for given in (name, "*", "__getattr__") if given in bound_after
        ]
        return name in bound_after and min(counts) > done
