"""Import cycles that a change makes fail.

Many cycles are harmless, and one that fails does so only when a certain module is imported first.
So this follows the import of each module on a cycle, before the change and after it.
"""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from patchkit.host.ast_walk import COMPOUND, Function, bound_names, child_blocks, is_type_checking
from patchkit.host.errors import Problem
from patchkit.host.tree.import_graph import modules_in_cycles, with_parents
from patchkit.host.tree.tree import Tree
from patchkit.verify.references import block_names, expects, imported_module
from patchkit.workspace import Workspace

_NEXT_STEP = "move one of these imports into the function that needs it"


class _Step(NamedTuple):
    """`import module`, `from module import name`, or the reading of `module.name.name`."""

    module: str
    names: tuple[str, ...] = ()
    is_import: bool = True


class _Program(NamedTuple):
    """What a module does while it is imported."""

    path: str
    steps: list[tuple[_Step, int]]
    """Each with its line."""
    bound_after: dict[str, int]
    """For each of its names, the number of steps that come before it."""


class _Failure(NamedTuple):
    what: str
    path: str
    line: int
    chain: list[str]


def cycle_problems(workspace: Workspace, tree: Tree) -> Iterator[Problem]:
    before = workspace.as_live()
    changed = set(map(workspace.tree.module_of, workspace.modules()))
    new, old = (_programs(changed, changed, version) for version in (workspace, before))
    imports = [
        (module, imported)
        for module, program in new.items()
        for step in _riskier(program, old.get(module))
        for imported in _modules_of(step)
    ]
    if not imports:
        return
    planned = {
        module: [name for step, _ in program.steps for name in _modules_of(step)]
        for module, program in new.items()
    }
    members = set(modules_in_cycles(tree, planned, imports))
    workspace.tree.expect(members)
    unchanged = _programs(members - changed, changed, workspace)
    new, old = (
        unchanged | {module: programs[module] for module in members & programs.keys()}
        for programs in (new, old)
    )
    # An added module is never the first: only the patch's own code knows of it.
    for first in sorted(new.keys() & old.keys()):
        failure = _Import(new, workspace).failure_of(first)
        if failure and not _Import(old, before).failure_of(first):
            yield Problem(
                f"the result would be broken: `import {first}` would fail on an import cycle",
                _NEXT_STEP,
                workspace.tree.place(failure.path, failure.line),
                (f"cycle: {' -> '.join(failure.chain)}", f"not defined yet: {failure.what}"),
            )
            return


def _modules_of(step: _Step) -> list[str]:
    """Those that it may mean: only the tree tells a submodule from any other name."""
    return [step.module, ".".join([step.module, *step.names])]


def _riskier(new: _Program, old: _Program | None) -> Iterator[_Step]:
    """The steps that are new, or that now come before a name or a step that they followed."""
    if old is None:
        yield from (step for step, _ in new.steps)
        return
    old_places = {step: index for index, (step, _) in reversed([*enumerate(old.steps)])}
    seen, latest = set(), -1
    for index, (step, _) in enumerate(new.steps):
        place = old_places.get(step)
        if step not in seen and (
            place is None
            or place < latest
            or any(
                count <= place and new.bound_after.get(name, 0) > index
                for name, count in old.bound_after.items()
            )
        ):
            yield step
        seen.add(step)
        latest = max(latest, place or 0)


def _programs(modules: set[str], changed: set[str], workspace: Workspace) -> dict[str, _Program]:
    programs = {}
    for module in modules:
        if path := workspace.module_file(module):
            with suppress(SyntaxError):
                tree = workspace.syntax(path, workspace[path] or b"")
                programs[module] = _Reader(tree, path, workspace, module in changed).program
    return programs


class _Reader:
    """Makes a module's `_Program`.

    A conditional import counts only with `every_branch`. A change must be sound in each of its own
    branches, but other modules' branches may be for other hardware.
    """

    def __init__(self, tree: ast.Module, path: str, workspace: Workspace, every_branch: bool):
        self.program = _Program(path, [], {})
        self._workspace, self._every_branch = workspace, every_branch
        self._aliases: dict[str, str] = {}
        self._functions: dict[str, Function] = {}
        self._reads_annotations = True
        self._read(tree.body, is_top=True)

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
                for inner in self._blocks_that_run(node):
                    self._read(inner, is_top)
            names = block_names([node]) if isinstance(node, COMPOUND) else bound_names(node)
            for name in names if is_top else ():
                self.program.bound_after.setdefault(name, len(self.program.steps))
                if not isinstance(node, (ast.Import, ast.ImportFrom, *COMPOUND)):
                    self._aliases.pop(name, None)

    def _blocks_that_run(self, node: ast.stmt) -> list[list[ast.stmt]]:
        blocks = list(child_blocks(node))
        is_main = isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)
        if is_type_checking(node) or is_main:
            return blocks[1:]
        if expects(node, "ImportError", "AttributeError", "Exception"):
            return []
        return blocks if self._every_branch or isinstance(node, ast.With) else []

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
            if not isinstance(node, ast.Lambda | ast.GeneratorExp | ast.IfExp | ast.BoolOp):
                types = (getattr(node, "annotation", None), getattr(node, "returns", None))
                waiting += [
                    child
                    for child in ast.iter_child_nodes(node)
                    if not isinstance(child, ast.stmt)
                    and (self._reads_annotations or child not in types)
                ]

    def _add(self, step: _Step, node: ast.stmt | ast.expr) -> None:
        if step.module.partition(".")[0] == self._workspace.tree.package:
            self.program.steps.append((step, node.lineno))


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


class _Import:
    """One import in a new interpreter, as far as these modules take part in it."""

    def __init__(self, programs: Mapping[str, _Program], workspace: Workspace) -> None:
        self._programs, self._workspace = programs, workspace
        self._started: set[str] = set()
        self._unfinished: dict[str, int] = {}
        """The step that each is at, from the outermost module to the innermost."""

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
        """Yields the modules to import before it goes on."""
        program = self._programs[module]
        for index, (step, line) in enumerate(program.steps):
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
