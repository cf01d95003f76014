"""The flags that a framework's parser would have, from a walk through the code that builds it."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from patchkit.host.ast_walk import Definition, Function, child_blocks
from patchkit.host.probe.fields import declared, kinds_of
from patchkit.host.probe.names import Names
from patchkit.host.probe.scopes import Binding
from patchkit.host.probe.values import Code, Values

_PARSER = Code("parser")


@dataclass(frozen=True)
class Argument:
    """One call of `add_argument`. Options that come from a field have it under `field`."""

    spellings: list[str]
    options: dict[str, Any]
    place: str


def arguments(names: Names, function: Binding, owner: Binding | None = None) -> list[Argument]:
    """What a function adds to the parser that it is given. `owner` is its `cls`."""
    assert isinstance(function.statement, Function)
    parameters = [it.arg for it in function.statement.args.args if it.arg not in ("cls", "self")]
    values = Values(names, function.module, dict.fromkeys(parameters[:1], _PARSER))
    return list(_Walk(values, function, owner).block(function.statement.body))


@dataclass(frozen=True)
class _Walk:
    values: Values
    function: Binding
    owner: Binding | None

    def block(self, block: list[ast.stmt]) -> Iterator[Argument]:
        """Takes every branch, and each turn of a loop over what is known."""
        for statement in block:
            match statement:
                case ast.For(target, items) if type(turns := self.values.of(items)) is list:
                    for turn in turns:
                        self._assign(target, turn)
                        yield from self.block(statement.body)
                case ast.Expr(ast.Call() as call) | ast.Return(ast.Call() as call):
                    yield from self._call(call)
                case ast.Assign([target], ast.Call() as call):
                    yield from self._call(call)
                    self._assign(target, self._result(call))
                case ast.Assign([target], ast.Subscript(ast.Call() as call, ast.Constant(key))):
                    self._assign(target, _as_options(self._result(call)).get(key))
                case ast.Assign([target], value):
                    self._assign(target, self.values.of(value))
                case _ if not isinstance(statement, Definition):
                    for inner in child_blocks(statement):
                        yield from self.block(inner)

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.values.variables[name] = value
            case ast.Tuple(parts) if type(value) is list:
                for part, item in zip(parts, value, strict=False):
                    self._assign(part, item)
            case ast.Subscript(owner, ast.Constant(key)):
                if type(options := self.values.of(owner)) is dict:
                    options[key] = value

    def _result(self, call: ast.Call) -> Any:
        match call:
            case ast.Call(ast.Name("get_kwargs"), [config]):  # vLLM's
                return {it.names[-1]: self._options(it) for it in self._fields(config)}
            case ast.Call(ast.Attribute(_, "add_argument_group" | "add_mutually_exclusive_group")):
                return _PARSER
            case ast.Call(_, [ast.Name(name), *_]):  # a parser or its options are handed back
                given = self.values.variables.get(name)
                if given is _PARSER or type(given) is dict:
                    return given
        return self.values.of(call)

    def _call(self, call: ast.Call) -> Iterator[Argument]:
        match call:
            case ast.Call(ast.Attribute(_, "add_argument"), given, keywords):
                options: dict[str, Any] = {}
                for keyword in keywords:
                    value = self.values.of(keyword.value)
                    options |= {keyword.arg: value} if keyword.arg else _as_options(value)
                place = f"{self.function.module.path}:{call.lineno}"
                is_generated = "field" in options and not isinstance(given[0], ast.Constant)
                spellings = self.values.all_of(given)
                yield Argument(
                    spellings, options, options["field"].place if is_generated else place
                )
            case ast.Call(ast.Name("add_cli_args_from_dataclass"), [_, record]):  # SGLang's
                yield from filter(None, map(self._annotated, self._fields(record)))
            case ast.Call(function, [ast.Name() as first, *_]) if self.values.of(first) is _PARSER:
                found = self._meant_by(function)
                if found and found != self.function and isinstance(found.statement, Function):
                    owner = self._meant_by(getattr(function, "value", None))
                    yield from arguments(self.values.names, found, owner)

    def _meant_by(self, code: ast.expr | None) -> Binding | None:
        if isinstance(code, ast.Name) and code.id == "cls":
            return self.owner
        return self.values.names.meant_by(code, self.function.module)

    def _fields(self, record: ast.expr) -> list[Binding]:
        found = self._meant_by(record)
        members = self.values.names.members(found).values() if found else ()
        return [it for it in members if _is_field(it)]

    def _options(self, field: Binding) -> dict[str, Any]:
        options = {"field": field, "default": self.values.default_of(field), "help": field.doc}
        kinds = kinds_of(declared(field).type)
        is_switch = "bool" in kinds and kinds != {"bool", "str", "None"}
        return options | ({"action": Code("BooleanOptionalAction")} if is_switch else {})

    def _annotated(self, field: Binding) -> Argument | None:
        values, given = Values(self.values.names, field.module, {}), declared(field).options
        options = {name: values.of(it) for name, it in (given or {}).items() if name != "choices"}
        if given is None or options.get("no_cli"):
            return None
        flag = options.get("cli_name") or "--" + field.names[-1].replace("_", "-")
        default = values.default_of(field)
        options |= {"field": field} | ({"default": default} if default else {"required": True})
        options |= _as_options(options.get("action_kwargs"))
        return Argument([flag, *(options.get("aliases") or ())], options, field.place)


def _is_field(member: Binding) -> bool:
    match member.statement:
        case ast.AnnAssign(_, ast.Subscript(ast.Name("ClassVar" | "InitVar"))):
            return False
        case ast.AnnAssign(ast.Name()):
            return True
    return False


def _as_options(value: object) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}
