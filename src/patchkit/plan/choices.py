"""Which named things a scope can return or assign, read without running it."""

import ast
import importlib.util
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from patchkit.host.ast_walk import Definition, child_blocks

Names = dict[str, set[str]]
"""The dotted names that each variable may stand for."""


@dataclass
class Choices:
    """Takes both ways at each condition, unless a pattern in `given` settles it.

    An instance counts as its class, and a string as the name that it spells.
    """

    module: str
    package: str
    into: str = ""
    given: Mapping[str, bool] = field(default_factory=dict)
    found: dict[str, int] = field(default_factory=dict)
    """Each dotted name that is returned or assigned to `into`, with its line."""

    def follow(self, block: list[ast.stmt], names: Names) -> Names | None:
        """The names at the end of a block, or None if that is never reached."""
        for statement in block:
            if (after := self._step(statement, dict(names))) is None:
                return None
            names = after
        return names

    def _step(self, statement: ast.stmt, names: Names) -> Names | None:
        match statement:
            case ast.Return(value=value):
                self._note(value, names)
                return None
            case ast.Raise():
                return None
            case ast.If(test=test, body=body, orelse=orelse):
                return _merged(
                    [self.follow(body if it else orelse, names) for it in self._ways(test)]
                )
            case ast.Import(names=aliases):
                names |= {it.asname: {it.name} for it in aliases if it.asname}
                tops = (it.name.partition(".")[0] for it in aliases if not it.asname)
                names |= {top: {top} for top in tops}
            case ast.ImportFrom(module=module, names=aliases, level=level):
                if level <= self.package.count(".") + 1:
                    source = importlib.util.resolve_name("." * level + (module or ""), self.package)
                    names |= {it.asname or it.name: {f"{source}.{it.name}"} for it in aliases}
            case (
                ast.Assign(targets=[*_, target], value=value)
                | ast.AnnAssign(target=target, value=value)
            ):
                if self.into and ast.unparse(target) == self.into:
                    self._note(value, names)
                if value and isinstance(target, ast.Name):
                    names[target.id] = self.meant(value, names)
            case _ if isinstance(statement, Definition):
                names[statement.name] = {f"{self.module}.{statement.name}"}
            case _:
                return _merged([names, *(self.follow(it, names) for it in child_blocks(statement))])
        return names

    def _note(self, value: ast.expr | None, names: Names) -> None:
        if value:
            self.found |= dict.fromkeys(sorted(self.meant(value, names)), value.lineno)

    def meant(self, value: ast.expr, names: Names) -> set[str]:
        match value:
            case ast.Name(id=name):
                return names.get(name, set())
            case ast.Attribute(value=owner, attr=name):
                return {f"{it}.{name}" for it in self.meant(owner, names)}
            case ast.Call(func=inner) | ast.Subscript(value=inner):
                return self.meant(inner, names)
            case ast.IfExp(test=test, body=body, orelse=orelse):
                ways = (body if it else orelse for it in self._ways(test))
                return {name for it in ways for name in self.meant(it, names)}
            case ast.Constant(value=str() as text):
                return {text}
        return set()

    def _ways(self, test: ast.expr) -> set[bool]:
        match test:
            case ast.BoolOp(op=operator, values=values):
                settling, parts = isinstance(operator, ast.Or), [*map(self._ways, values)]
                ways = {settling} if any(settling in it for it in parts) else set()
                return ways | ({not settling} if {settling} not in parts else set())
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return {not it for it in self._ways(operand)}
            case ast.Constant(value=value):
                return {bool(value)}
        text = ast.unparse(test)
        for pattern, truth in {"*TYPE_CHECKING": False, **self.given}.items():
            if re.fullmatch(".*".join(map(re.escape, pattern.replace('"', "'").split("*"))), text):
                return {truth}
        return {True, False}


def _merged(ends: list[Names | None]) -> Names | None:
    if not (reached := [it for it in ends if it is not None]):
        return None
    merged = dict(reached[0])
    for names in reached[1:]:
        merged |= {name: it | merged.get(name, set()) for name, it in names.items()}
    return merged
