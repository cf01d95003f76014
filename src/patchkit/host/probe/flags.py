"""Finding a server's flags by interpreting the code that builds its argument parser."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

from patchkit.host.ast_walk import Definition, Function, child_blocks
from patchkit.host.errors import refusal
from patchkit.host.probe.answer import Answer
from patchkit.host.probe.evaluate import Code, Values, declared, union_members
from patchkit.host.probe.names import Binding, Names

_BUILDERS = {
    "sglang": ("sglang.srt.server_args", "ServerArgs.add_cli_args"),
    "vllm": ("vllm.entrypoints.cli.serve", "make_arg_parser"),
}
_SWITCH_DEFAULTS = {
    "store_true": "False",
    "store_false": "True",
    "DeprecatedStoreTrueAction": "False",
}
_OPPOSITES = {"--enable-": "--disable-", "--disable-": "--enable-"}
_MAX_SUGGESTIONS = 5

_PARSER = Code("parser")


def server_flags(names: Names) -> dict[str, Answer]:
    """Return the server's flags, keyed by every spelling."""
    tree = names.modules.tree
    module, path = _BUILDERS.get(tree.package, ("", ""))
    builder_module = names.modules.get(module) if module else None
    builder = builder_module and names.resolve(ast.parse(path, mode="eval").body, builder_module)
    if not builder or not isinstance(builder.statement, Function):
        raise refusal(
            f"{module}:{path} does not exist, so the flags cannot be read"
            if module
            else f"flags are read from {' and '.join(_BUILDERS)} only, and this is {tree.package}",
            "name another tree with --target, or ask the server's own --help",
            place=str(tree.folder),
        )
    utilities = names.modules.get(f"{tree.package}.utils.argparse_utils")
    has_opposites = utilities and names.resolve(ast.Name("EnableDisableAction"), utilities)
    flags: dict[str, Answer] = {}
    for argument in _parser_arguments(names, builder):
        if spellings := _spellings(argument, bool(has_opposites)):
            flags |= dict.fromkeys(spellings, _describe(argument, spellings))
    return flags


def find_flag(typed: str, flags: dict[str, Answer], package: str) -> Answer:
    flag = typed.partition(".")[0] if package == "vllm" else typed  # as in --json-flag.key
    dashed = flag.replace("_", "-")
    if found := flags.get(flag) or flags.get(dashed):
        if flag not in flags and package == "sglang":
            found = replace(found, remark=found.remark or f"SGLang takes it only as {dashed}")
        return replace(found, name=typed)
    usable = [name for name, answer in flags.items() if answer.state == "found"]
    longer = [name for name in usable if name.startswith(dashed)]
    containing = [
        name for name in usable if f"-{dashed.lstrip('-')}" in name and not name.startswith("--no-")
    ]
    close = get_close_matches(dashed, usable, _MAX_SUGGESTIONS, cutoff=0.75)
    near = list(dict.fromkeys([*longer, *close, *containing]))[:_MAX_SUGGESTIONS]
    remark = f"the parser takes it as short for {longer[0]}" if len(longer) == 1 else None
    return Answer(typed, "missing", "flag", remark=remark, near=near)


@dataclass(frozen=True)
class _Argument:
    """One call of `add_argument`. If it comes from a dataclass field, `options["field"]` is set."""

    spellings: list[str]
    options: dict[str, Any]
    place: str


def _spellings(argument: _Argument, has_opposites: bool) -> list[str]:
    given = [name for name in argument.spellings if isinstance(name, str) and name.startswith("-")]
    if not str(argument.options.get("action")).endswith("BooleanOptionalAction"):
        return given
    negated = [f"--no-{name[2:]}" for name in given if name.startswith("--")]
    opposite = []
    if has_opposites:
        for name in given:
            for prefix, replacement in _OPPOSITES.items():
                if name.startswith(prefix):
                    opposite.append(name.replace(prefix, replacement, 1))
    return [*given, *negated, *opposite]


def _describe(argument: _Argument, spellings: list[str]) -> Answer:
    options = argument.options
    action, help = str(options.get("action", "")), options.get("help")
    default = repr(options["default"]) if "default" in options else None
    # SGLang keeps a removed flag in its parser, to refuse it with advice.
    refused_with = options.get("error_message")
    return Answer(
        spellings[0],
        "missing" if refused_with else "found",
        "flag",
        spellings[0],
        argument.place,
        _type(argument, action),
        None if default == "argparse.SUPPRESS" else default or _default(argument, action),
        help.replace("%%", "%") if isinstance(help, str) else None,
        spellings[1:],
        refused_with and str(refused_with),
    )


def _default(argument: _Argument, action: str) -> str | None:
    return None if argument.options.get("required") else _SWITCH_DEFAULTS.get(action, "None")


def _type(argument: _Argument, action: str) -> str:
    options = argument.options
    if "field" in options and (annotation := declared(options["field"]).type):
        return ast.unparse(annotation)
    if action in _SWITCH_DEFAULTS or action.endswith("BooleanOptionalAction"):
        return "bool"
    item = repr(options.get("type", Code("str")))
    return f"list[{item}]" if options.get("nargs") in ("*", "+") or action == "append" else item


def _parser_arguments(
    names: Names, function: Binding, owner: Binding | None = None
) -> list[_Argument]:
    """Return the arguments that a function adds to a parser. `owner` is its `cls`."""
    assert isinstance(function.statement, Function)
    parameters = [arg.arg for arg in function.statement.args.args if arg.arg not in ("cls", "self")]
    values = Values(names, function.module, dict.fromkeys(parameters[:1], _PARSER))
    return list(_Walk(values, function, owner).block(function.statement.body))


@dataclass(frozen=True)
class _Walk:
    """Interprets the body of a function that adds arguments to a parser."""

    values: Values
    function: Binding
    owner: Binding | None

    def block(self, block: list[ast.stmt]) -> Iterator[_Argument]:
        """Walk every branch of a block, and every iteration of a loop over known values."""
        for statement in block:
            match statement:
                case ast.For(target, items) if type(elements := self.values.of(items)) is list:
                    for element in elements:
                        self._assign(target, element)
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
                return {field.names[-1]: self._options(field) for field in self._fields(config)}
            case ast.Call(ast.Attribute(_, "add_argument_group" | "add_mutually_exclusive_group")):
                return _PARSER
            case ast.Call(_, [ast.Name(name), *_]):  # assume that it returns its first argument
                given = self.values.variables.get(name)
                if given is _PARSER or type(given) is dict:
                    return given
        return self.values.of(call)

    def _call(self, call: ast.Call) -> Iterator[_Argument]:
        match call:
            case ast.Call(ast.Attribute(_, "add_argument"), given, keywords):
                options: dict[str, Any] = {}
                for keyword in keywords:
                    value = self.values.of(keyword.value)
                    options |= {keyword.arg: value} if keyword.arg else _as_options(value)
                place = f"{self.function.module.path}:{call.lineno}"
                is_generated = "field" in options and not isinstance(given[0], ast.Constant)
                spellings = self.values.all_of(given)
                yield _Argument(
                    spellings, options, options["field"].place if is_generated else place
                )
            case ast.Call(ast.Name("add_cli_args_from_dataclass"), [_, record]):  # SGLang's
                yield from filter(None, map(self._annotated, self._fields(record)))
            case ast.Call(function, [ast.Name() as first, *_]) if self.values.of(first) is _PARSER:
                found = self._resolve(function)
                if found and found != self.function and isinstance(found.statement, Function):
                    owner = self._resolve(getattr(function, "value", None))
                    yield from _parser_arguments(self.values.names, found, owner)

    def _resolve(self, code: ast.expr | None) -> Binding | None:
        if isinstance(code, ast.Name) and code.id == "cls":
            return self.owner
        return self.values.names.resolve(code, self.function.module)

    def _fields(self, record: ast.expr) -> list[Binding]:
        found = self._resolve(record)
        members = self.values.names.members(found).values() if found else ()
        return [member for member in members if _is_field(member)]

    def _options(self, field: Binding) -> dict[str, Any]:
        options = {"field": field, "default": self.values.default_of(field), "help": field.doc}
        kinds = union_members(declared(field).type)
        is_switch = "bool" in kinds and kinds != {"bool", "str", "None"}
        return options | ({"action": Code("BooleanOptionalAction")} if is_switch else {})

    def _annotated(self, field: Binding) -> _Argument | None:
        values, given = Values(self.values.names, field.module, {}), declared(field).options
        options = {
            name: values.of(code) for name, code in (given or {}).items() if name != "choices"
        }
        if given is None or options.get("no_cli"):
            return None
        flag = options.get("cli_name") or "--" + field.names[-1].replace("_", "-")
        default = values.default_of(field)
        options |= {"field": field} | ({"default": default} if default else {"required": True})
        options |= _as_options(options.get("action_kwargs"))
        return _Argument([flag, *(options.get("aliases") or ())], options, field.place)


def _is_field(member: Binding) -> bool:
    match member.statement:
        case ast.AnnAssign(_, ast.Subscript(ast.Name("ClassVar" | "InitVar"))):
            return False
        case ast.AnnAssign(ast.Name()):
            return True
    return False


def _as_options(value: object) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}
