"""Evaluating expressions, and a field's type, default and help, without running any code."""

import ast
from dataclasses import dataclass
from typing import Any, NamedTuple

from patchkit.host.probe.names import Binding, Module, Names


@dataclass(frozen=True)
class Code:
    """An expression that could not be evaluated, kept as source text."""

    text: str

    def __repr__(self) -> str:
        return self.text


class Values:
    """Evaluates expressions within one function: literals, loop variables and f-strings."""

    def __init__(self, names: Names, module: Module, variables: dict[str, Any]) -> None:
        self.names, self.module, self.variables = names, module, variables

    def of(self, code: ast.expr) -> Any:
        try:
            return self._of(code)
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
            return Code(ast.unparse(code))

    def all_of(self, items: list[ast.expr]) -> list[Any]:
        values = []
        for item in items:
            value = self.of(item.value if isinstance(item, ast.Starred) else item)
            values += value if isinstance(item, ast.Starred) and type(value) is list else [value]
        return values

    def default_of(self, field: Binding) -> Code | None:
        text = default_of(field, self.names)
        return None if text is None else Code(text)

    def _of(self, code: ast.expr) -> Any:
        match code:
            case ast.Constant(value):
                return value
            case ast.Name(name) if name in self.variables:
                return self.variables[name]
            case ast.List(items) | ast.Tuple(items):
                return self.all_of(items)
            case ast.Dict(keys, values):
                pairs = zip(keys, map(self.of, values), strict=True)
                parts = ({self.of(key): value} if key else value for key, value in pairs)
                return {key: value for part in parts for key, value in part.items()}
            case ast.Subscript(owner, key):
                return self.of(owner)[self.of(key)]
            case ast.JoinedStr(parts):
                return "".join(map(_format_in_string, self.all_of(parts)))
            case ast.FormattedValue(inner):
                return self.of(inner)
            case ast.BinOp(left, ast.Add(), right):
                if str in map(type, sides := self.all_of([left, right])):
                    return "".join(map(_format_in_string, sides))
            case ast.Call(ast.Attribute(owner, "items")):
                return [list(item) for item in self.of(owner).items()]
            case ast.Call(ast.Attribute(owner, "replace" | "pop" | "get" as method), arguments):
                return getattr(self.of(owner), method)(*self.all_of(arguments))
            case ast.Call(ast.Name("_declared_default"), [ast.Constant(str(name))]):  # SGLang's
                return self.of(ast.Attribute(ast.Name("ServerArgs"), name))
        return self._resolve_name(code)

    def _resolve_name(self, code: ast.expr) -> Any:
        found = None if self._is_foreign(code) else self.names.resolve(code, self.module)
        if found and found.in_class and _has_useful_value(found, self.names):
            return self.default_of(found)
        if found and found.value and not found.in_class:
            itself = {found.names[0]: Code(found.names[0])}
            value = Values(self.names, found.module, itself).of(found.value)
            if not isinstance(value, Code):
                return value
        return Code(ast.unparse(code))

    def _is_foreign(self, code: ast.expr) -> bool:
        """Return whether a name is from another package, which is slow to resolve."""
        while isinstance(code, ast.Attribute):
            code = code.value
        bound = Binding(self.module).members().get(getattr(code, "id", ""))
        match bound and bound.statement:
            case ast.Import([ast.alias(module), *_]) | ast.ImportFrom(str(module), _, 0):
                return module.partition(".")[0] != self.names.modules.tree.package
        return False


class Declared(NamedTuple):
    """A field's type and its command-line options."""

    type: ast.expr | None
    options: dict[str, ast.expr] | None
    """The keywords of SGLang's `Arg(...)`, or None if the field has no flag. A string is help."""


def declared(field: Binding) -> Declared:
    match annotation := getattr(field.statement, "annotation", None):
        case ast.Subscript(ast.Name("A" | "Annotated"), ast.Tuple([inner, *metadata])):
            for item in metadata:
                match item:
                    case ast.Call(ast.Name("Arg"), arguments, keywords):
                        given = {keyword.arg: keyword.value for keyword in keywords if keyword.arg}
                        return Declared(inner, dict(zip(["help"], arguments, strict=False)) | given)
                    case ast.Constant(str()) | ast.JoinedStr() | ast.BinOp():
                        return Declared(inner, {"help": item})
            return Declared(inner, None)
    return Declared(annotation, None)


def default_of(field: Binding, names: Names, depth: int = 0) -> str | None:
    """Return a field's default as code, following `field(...)`, other fields and constants."""
    value = field.value
    match value:
        case ast.Call(ast.Name("field" | "Field") | ast.Attribute(attr="field" | "Field")):
            given = {keyword.arg: keyword.value for keyword in value.keywords}
            if factory := given.get("default_factory"):
                body = factory.body if isinstance(factory, ast.Lambda) else None
                code = ast.unparse(body or ast.Call(factory, [], []))
                return {"list()": "[]", "dict()": "{}"}.get(code, code)
            value = given.get("default", next(iter(value.args), None))
        case ast.Call(ast.Name("get_field"), [owner, ast.Constant(str(name))]):
            value = ast.Attribute(owner, name)
    other = names.resolve(value, field.module) if depth < 5 else None
    if other and _has_useful_value(other, names):
        return default_of(other, names, depth + 1)
    return ast.unparse(value) if value else None


def union_members(annotation: ast.expr | None) -> set[str]:
    """Return the members of a union annotation."""
    match annotation:
        case ast.BinOp(left, ast.BitOr(), right):
            return union_members(left) | union_members(right)
        case ast.Subscript(ast.Name("Optional"), inner):
            return union_members(inner) | {"None"}
        case ast.Subscript(ast.Name("Union"), ast.Tuple(members)):
            return {kind for member in members for kind in union_members(member)}
        case ast.Subscript(ast.Name("SkipValidation"), inner):
            return union_members(inner)
    return {ast.unparse(annotation)} if annotation else set()


def _format_in_string(value: object) -> str:
    return f"{{{value}}}" if isinstance(value, Code) else str(value)


def _has_useful_value(binding: Binding, names: Names) -> bool:
    """Return whether the value is more informative than the name, unlike an enum member's."""
    if not binding.module.name.startswith(names.modules.tree.package):
        return False
    if binding.in_class:
        return isinstance(binding.statement, ast.AnnAssign)
    return isinstance(binding.value, ast.Constant | ast.List | ast.Tuple | ast.BinOp)
