"""As much of an expression's value, or of a field's type, default and help, as the source shows."""

import ast
from dataclasses import dataclass
from typing import Any, NamedTuple

from patchkit.host.probe.names import Binding, Module, Names


@dataclass(frozen=True)
class Code:
    """A value that is known only by its code."""

    text: str

    def __repr__(self) -> str:
        return self.text


class Values:
    """Evaluates within one function: literals, and what loops and f-strings make of them."""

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
                return "".join(map(_in_text, self.all_of(parts)))
            case ast.FormattedValue(inner):
                return self.of(inner)
            case ast.BinOp(left, ast.Add(), right):
                if str in map(type, sides := self.all_of([left, right])):
                    return "".join(map(_in_text, sides))
            case ast.Call(ast.Attribute(owner, "items")):
                return [list(item) for item in self.of(owner).items()]
            case ast.Call(ast.Attribute(owner, "replace" | "pop" | "get" as method), arguments):
                return getattr(self.of(owner), method)(*self.all_of(arguments))
            case ast.Call(ast.Name("_declared_default"), [ast.Constant(str(name))]):  # SGLang's
                return self.of(ast.Attribute(ast.Name("ServerArgs"), name))
        return self._named(code)

    def _named(self, code: ast.expr) -> Any:
        found = None if self._is_foreign(code) else self.names.meant_by(code, self.module)
        if found and found.in_class and _is_plain(found, self.names):
            return self.default_of(found)
        if found and found.value and not found.in_class:
            itself = {found.names[0]: Code(found.names[0])}
            value = Values(self.names, found.module, itself).of(found.value)
            if not isinstance(value, Code):
                return value
        return Code(ast.unparse(code))

    def _is_foreign(self, code: ast.expr) -> bool:
        """Another package's names are left as they are, which spares starting its interpreter."""
        while isinstance(code, ast.Attribute):
            code = code.value
        bound = Binding(self.module).members().get(getattr(code, "id", ""))
        match bound and bound.statement:
            case ast.Import([ast.alias(home), *_]) | ast.ImportFrom(str(home), _, 0):
                return home.partition(".")[0] != self.names.modules.tree.package
        return False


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
    if other and _is_plain(other, names):
        return default_of(other, names, depth + 1)
    return ast.unparse(value) if value else None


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


def _in_text(value: object) -> str:
    return f"{{{value}}}" if isinstance(value, Code) else str(value)


def _is_plain(binding: Binding, names: Names) -> bool:
    """Whether its value says more than its name, as that of an enum's member does not."""
    if not binding.module.name.startswith(names.modules.tree.package):
        return False
    if binding.in_class:
        return isinstance(binding.statement, ast.AnnAssign)
    return isinstance(binding.value, ast.Constant | ast.List | ast.Tuple | ast.BinOp)
