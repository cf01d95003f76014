"""Faults that can be seen in one file's syntax tree."""

import ast
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from pyflakes import messages
from pyflakes.checker import AnnotationState, Binding, Checker, FunctionScope, Importation

from patchkit.host.ast_walk import (
    COMPOUND,
    Definition,
    bound_names,
    child_blocks,
    declared_flags,
    is_target,
    statements,
)
from patchkit.syntax.outline import NodeFilter, everything
from patchkit.verify.references import runtime_names, type_only_names

_Definition = tuple[str, int, list[ast.AST]]
"""A description of what is defined, its line, and its code."""

_READING = (ast.Expr, ast.Return, ast.Raise, ast.Assert, ast.Attribute, ast.Subscript)
_REDEFINING = ("overload", "setter", "deleter", "getter")
_UNDEFINED = (messages.UndefinedName, messages.UndefinedLocal, messages.UndefinedExport)


class Finding(NamedTuple):
    what: str
    line: int
    overridden_by: str | None = None
    """For a name or a key that is defined twice, the code of the later definition."""


def findings(tree: ast.Module, only: NodeFilter = everything) -> list[Finding]:
    """Code that `only` rejects still binds its names, but is not checked."""
    checker = _Checker(tree, only)
    reported = [message for message in checker.messages if isinstance(message, _UNDEFINED)]
    if reported and "__getattr__" in runtime_names(tree):  # which can provide what __all__ lists
        reported = [
            message for message in reported if not isinstance(message, messages.UndefinedExport)
        ]
    harmless = set(_quoted_parameter_types(tree, only)) if reported else set()
    undefined = [
        Finding(f"the name {message.message_args[0]} is undefined", message.lineno)
        for message in reported
        if (message.lineno, message.col) not in harmless
    ]
    return [*undefined, *checker.findings, *_block_findings(tree, only)]


def new_findings(
    found: list[Finding], old: ast.Module, only: NodeFilter = everything
) -> list[Finding]:
    """Those that the old version of the file does not have.

    Defining something twice is legal, and the last definition wins. So a repeat only counts if the
    winner is old code, which leaves the new code without effect.
    """
    excess = Counter(finding.what for finding in found)
    excess -= Counter(finding.what for finding in findings(old, only))
    new = [finding for finding in found if finding.what in excess]
    old_code = _one_line(old) if any(finding.overridden_by for finding in new) else ""
    counted = {
        finding.what: finding
        for finding in new
        if finding.overridden_by is None or finding.overridden_by in old_code
    }
    return list(counted.values())


def _quoted_parameter_types(tree: ast.Module, only: NodeFilter) -> Iterator[tuple[int, int]]:
    """The positions of quoted annotations of functions. Unlike a field's, these never run."""
    for stmts in statements(tree, only=only):
        if isinstance(function := stmts.first, ast.FunctionDef | ast.AsyncFunctionDef):
            parameters = ast.iter_child_nodes(function.args)
            annotations = [getattr(parameter, "annotation", None) for parameter in parameters]
            for annotation in (*annotations, function.returns):
                if isinstance(annotation, ast.Constant):
                    yield annotation.lineno, annotation.col_offset


class _Checker(Checker):  # type: ignore[misc]
    """pyflakes, extended with three checks that it lacks."""

    def __init__(self, tree: ast.Module, only: NodeFilter) -> None:
        self._only = only
        self.findings: list[Finding] = []
        self._type_only = type_only_names(tree)
        super().__init__(tree, withDoctest=False)

    def handleNode(self, node: ast.AST | None, parent: ast.AST) -> None:
        may_skip = isinstance(parent, ast.stmt) and _only_reads(node)
        if node and (not may_skip or self._only(node)):
            super().handleNode(node, parent)

    def handleAnnotation(self, annotation: ast.expr | None, parent: ast.AST) -> None:
        if annotation and self._only(annotation):
            super().handleAnnotation(annotation, parent)

    def FUNCTIONDEF(self, node: Definition) -> None:
        if not self._only(node):
            self.addBinding(node, Binding(node.name, node))
        elif isinstance(node, ast.ClassDef):
            super().CLASSDEF(node)
        else:
            super().FUNCTIONDEF(node)

    ASYNCFUNCTIONDEF = CLASSDEF = FUNCTIONDEF

    def DICT(self, node: ast.Dict) -> None:
        items = zip(node.keys, node.values, strict=True)
        self.findings += _overridden(
            (f"the key {ast.unparse(key)}", key.lineno, [key, value]) for key, value in items if key
        )
        self.handleChildren(node)

    def CALL(self, node: ast.Call) -> None:
        # A call is never a type: in `Annotated[int, Group("spec")]`, "spec" names nothing.
        with self._enter_annotation(AnnotationState.NONE):
            super().CALL(node)

    def NAME(self, node: ast.Name) -> None:
        if node.id in self._type_only and isinstance(node.ctx, ast.Load):
            is_local = any(node.id in scope for scope in self.scopeStack[1:])
            if not is_local and not self._in_annotation:
                what = f"the name {node.id} exists only under TYPE_CHECKING"
                self.findings.append(Finding(what, node.lineno))
        super().NAME(node)

    def addBinding(self, node: ast.stmt, binding: Binding) -> None:
        name = binding.name
        if isinstance(binding, Importation) and name not in self.scope:
            uses = (scope[name].used for scope in self.scopeStack[:-1] if name in scope)
            if isinstance(self.scope, FunctionScope) and any(
                use and use[0] is self.scope for use in uses
            ):
                what = f"the name {name} is used above the import that makes it local"
                self.findings.append(Finding(what, node.lineno))
        super().addBinding(node, binding)


def _only_reads(node: ast.AST | None) -> bool:
    """Whether some code binds no name, other than with `:=`."""
    return isinstance(node, _READING) or (isinstance(node, ast.expr) and not is_target(node))


def _block_findings(tree: ast.Module, only: NodeFilter) -> Iterator[Finding]:
    """Repeats count only within one block: the branches of an `if` may define the same name."""
    compound = statements(tree, only=lambda node: isinstance(node, COMPOUND) and only(node))
    for owner in (tree, *(stmts.first for stmts in compound)):
        for block in child_blocks(owner):
            yield from _overridden(_definitions(block, isinstance(owner, ast.ClassDef)))
            yield from _repeated_flags(block)
        if isinstance(owner, ast.ClassDef):
            yield from _late_required_fields(owner)


def _late_required_fields(owner: ast.ClassDef) -> Iterator[Finding]:
    decorators = "".join(map(ast.unparse, owner.decorator_list))
    if "dataclass" not in decorators or "kw_only" in decorators:
        return
    fields = [node for node in owner.body if isinstance(node, ast.AnnAssign)]
    if all(later.value for earlier, later in pairwise(fields) if earlier.value):
        return  # without the slow `unparse`
    follows_default = False
    for node in fields:
        if "ClassVar" in ast.unparse(node.annotation):
            continue
        if "KW_ONLY" in ast.unparse(node.annotation):
            return
        if follows_default and not node.value:
            name = ast.unparse(node.target)
            yield Finding(f"the field {name} has no default, and follows one that has", node.lineno)
        if node.value and not isinstance(node.value, ast.Call):
            follows_default = True


def _definitions(block: list[ast.stmt], is_class: bool) -> Iterator[_Definition]:
    """Yields nothing if no name is repeated, as in most blocks."""
    candidates = [node for node in block if is_class or isinstance(node, Definition)]
    counts = Counter(name for node in candidates for name in bound_names(node))
    if len(counts) == counts.total():
        return
    for node in candidates:
        if isinstance(node, Definition):
            decorators = {ast.unparse(part).rpartition(".")[2] for part in node.decorator_list}
            if node.name != "_" and decorators.isdisjoint(_REDEFINING):
                yield f"the definition of {node.name}", node.lineno, [node]
        else:
            names = (name for name in ast.walk(node) if isinstance(name, ast.Name))
            read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
            for name in set(bound_names(node)) - read:  # `a = a + 1` builds on the first
                yield f"the definition of {name}", node.lineno, [node]


def _overridden(definitions: Iterable[_Definition]) -> Iterator[Finding]:
    earlier: dict[str, _Definition] = {}
    for what, line, code in definitions:
        if what in earlier:
            _, earlier_line, earlier_code = earlier[what]
            texts = [": ".join(map(_one_line, nodes)) for nodes in (earlier_code, code)]
            if texts[0] != texts[1]:  # an exact copy changes nothing
                message = f"{what} has no effect, since a later one overrides it"
                yield Finding(message, earlier_line, texts[1])
        earlier[what] = what, line, code


def _repeated_flags(block: list[ast.stmt]) -> Iterator[Finding]:
    """argparse raises an error for these."""
    parsers: dict[str, Hashable] = {}  # a group shares its parser's flags
    seen = set()
    for node in block:
        match node:
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner, attr="add_argument"))):
                name = owner.id if isinstance(owner, ast.Name) else ast.unparse(owner)
                for flag in declared_flags(node):
                    if (flag, parsers.get(name, name)) in seen:
                        yield Finding(f"the flag {flag} is added twice", node.lineno)
                    seen.add((flag, parsers.get(name, name)))
            case ast.Assign(
                targets=[ast.Name(id=name)],
                value=ast.Call(func=ast.Attribute(value=ast.Name(id=parent), attr=method)),
            ) if method.endswith("_group"):
                parsers[name] = parsers.get(parent, parent)
            case ast.Assign(targets=[ast.Name(id=name)]):
                parsers[name] = node


def _one_line(node: ast.AST) -> str:
    return " ".join(ast.unparse(node).split())
