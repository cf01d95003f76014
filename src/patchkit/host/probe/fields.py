"""A field's type, default and help, however the framework declares them."""

import ast
from typing import NamedTuple

from patchkit.host.probe.names import Names
from patchkit.host.probe.scopes import Binding


class Declared(NamedTuple):
    type: ast.expr | None
    options: dict[str, ast.expr] | None
    """SGLang's `Arg(...)`, for which a string is short. None for a field that makes no flag."""


def declared(field: Binding) -> Declared:
    match annotation := getattr(field.statement, "annotation", None):
        case ast.Subscript(ast.Name("A" | "Annotated"), ast.Tuple([inner, *marks])):
            for mark in marks:
                match mark:
                    case ast.Call(ast.Name("Arg"), arguments, keywords):
                        given = {it.arg: it.value for it in keywords if it.arg}
                        return Declared(inner, dict(zip(["help"], arguments, strict=False)) | given)
                    case ast.Constant(str()) | ast.JoinedStr() | ast.BinOp():
                        return Declared(inner, {"help": mark})
            return Declared(inner, None)
    return Declared(annotation, None)


def default_of(field: Binding, names: Names, depth: int = 0) -> str | None:
    """As code, through `field(...)`, other classes' fields, and constants."""
    value = field.value
    match value:
        case ast.Call(ast.Name("field" | "Field") | ast.Attribute(attr="field" | "Field")):
            given = {it.arg: it.value for it in value.keywords}
            if factory := given.get("default_factory"):
                made = factory.body if isinstance(factory, ast.Lambda) else None
                code = ast.unparse(made or ast.Call(factory, [], []))
                return {"list()": "[]", "dict()": "{}"}.get(code, code)
            value = given.get("default", next(iter(value.args), None))
        case ast.Call(ast.Name("get_field"), [owner, ast.Constant(str(name))]):
            value = ast.Attribute(owner, name)
    other = names.meant_by(value, field.module) if depth < 5 else None
    if other and is_plain(other, names):
        return default_of(other, names, depth + 1)
    return ast.unparse(value) if value else None


def is_plain(binding: Binding, names: Names) -> bool:
    """Whether its value says more than its name, as that of an enum's member does not."""
    if not binding.module.name.startswith(names.modules.tree.package):
        return False
    if binding.in_class:
        return isinstance(binding.statement, ast.AnnAssign)
    return isinstance(binding.value, ast.Constant | ast.List | ast.Tuple | ast.BinOp)


def kinds_of(annotation: ast.expr | None) -> set[str]:
    """The members of a union."""
    match annotation:
        case ast.BinOp(left, ast.BitOr(), right):
            return kinds_of(left) | kinds_of(right)
        case ast.Subscript(ast.Name("Optional"), inner):
            return kinds_of(inner) | {"None"}
        case ast.Subscript(ast.Name("Union"), ast.Tuple(members)):
            return {kind for member in members for kind in kinds_of(member)}
        case ast.Subscript(ast.Name("SkipValidation"), inner):
            return kinds_of(inner)
    return {ast.unparse(annotation)} if annotation else set()
