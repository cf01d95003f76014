"""A script that rewrites newer Python for an older parser, keeping every name and line number.

The result is only good for reading: it is never run or written. It has one line more, at the top,
which defines the type parameters.
"""

import sys
from collections.abc import Iterator

import libcst as cst

_code = cst.Module([]).code_for_node


class _Downgrade(cst.CSTTransformer):
    def __init__(self) -> None:
        self.type_parameters = ["__type_params__"]

    def on_visit(self, node: cst.CSTNode) -> bool:
        return not _is_formatted(node) and super().on_visit(node)

    def on_leave(self, original_node: cst.CSTNode, updated_node: cst.CSTNode) -> cst.CSTNode:  # type: ignore[override]
        match node := updated_node:
            case _ if _is_formatted(node):
                values = "".join(f"({_code(value)})," for value in self._interpolated(node))
                return _expression(f"''.format({values}", ")", like=node)
            case cst.TypeParam(param=parameter):
                self.type_parameters.append(parameter.name.value)
            case cst.FunctionDef() | cst.ClassDef() if node.type_parameters:
                gap = cst.SimpleWhitespace("\\\n" * _code(node.type_parameters).count("\n"))
                return node.with_changes(type_parameters=None, whitespace_after_name=gap)
            case cst.TypeAlias(name=name, value=value):  # its value is evaluated late
                late = _expression(f"(lambda: {_code(value)}", ")", like=node)
                return cst.Assign([cst.AssignTarget(name)], late)
            case cst.TryStar():
                return self._plain_try(node)
            case cst.ExceptHandler(type=cst.Tuple(lpar=[]) as kinds):
                return node.with_changes(type=cst.parse_expression(f"({_code(kinds)})"))
            case cst.Index(star="*"):
                return node.with_changes(star=None, whitespace_after_star=None)
            case cst.Annotation(annotation=cst.StarredElement(value=value)):
                return node.with_changes(annotation=value)
        return node

    def _interpolated(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        for child in node.children:
            if child is getattr(node, "expression", None):
                yield child.visit(self)
            else:
                yield from self._interpolated(child)

    def _plain_try(self, node: cst.TryStar) -> cst.Try:
        handlers = [
            cst.ExceptHandler(
                handler.body,
                cst.parse_expression(f"({_code(handler.type)})"),
                handler.name,
                handler.leading_lines,
                cst.SimpleWhitespace(" "),
            )
            for handler in node.handlers
        ]
        return cst.Try(node.body, handlers, node.orelse, node.finalbody, node.leading_lines)


def _is_formatted(node: cst.CSTNode) -> bool:
    if isinstance(node, cst.ConcatenatedString):
        return any(map(_is_formatted, node.children))
    return type(node).__name__ in ("FormattedString", "TemplatedString")


def _expression(start: str, end: str, like: cst.CSTNode) -> cst.BaseExpression:
    """Parse `start + end`, padded in between to span as many lines as `like`."""
    padding = "\n" * (_code(like).count("\n") - start.count("\n"))
    return cst.parse_expression(start + padding + end)


if __name__ == "__main__":
    downgrade = _Downgrade()
    module = cst.parse_module(sys.stdin.buffer.read()).visit(downgrade)
    first_line = " = ".join([*downgrade.type_parameters, "None\n"])
    sys.stdout.buffer.write((first_line + module.code).encode())
