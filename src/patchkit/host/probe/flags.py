"""Whether the server has a flag."""

import ast
from dataclasses import replace
from difflib import get_close_matches

from patchkit.host.ast_walk import Function
from patchkit.host.errors import refusal
from patchkit.host.probe.answer import Answer
from patchkit.host.probe.fields import declared
from patchkit.host.probe.names import Names
from patchkit.host.probe.parser import Argument, arguments
from patchkit.host.probe.values import Code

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
_MOST_NEAR = 5


def server_flags(names: Names) -> dict[str, Answer]:
    """By each of their spellings."""
    tree = names.modules.tree
    module, path = _BUILDERS.get(tree.package, ("", ""))
    home = names.modules.get(module) if module else None
    builder = home and names.meant_by(ast.parse(path, mode="eval").body, home)
    if not builder or not isinstance(builder.statement, Function):
        raise refusal(
            f"{module}:{path} is gone, so the flags cannot be read"
            if module
            else f"flags are read from {' and '.join(_BUILDERS)} only, and this is {tree.package}",
            "name another tree with --target, or ask the server's own --help",
            place=str(tree.folder),
        )
    utilities = names.modules.get(f"{tree.package}.utils.argparse_utils")
    has_opposites = utilities and names.meant_by(ast.Name("EnableDisableAction"), utilities)
    flags: dict[str, Answer] = {}
    for argument in arguments(names, builder):
        if spellings := _spellings(argument, bool(has_opposites)):
            flags |= dict.fromkeys(spellings, _described(argument, spellings))
    return flags


def find_flag(typed: str, flags: dict[str, Answer], package: str) -> Answer:
    flag = typed.partition(".")[0] if package == "vllm" else typed  # as in --json-flag.key
    dashed = flag.replace("_", "-")
    if found := flags.get(flag) or flags.get(dashed):
        if flag not in flags and package == "sglang":
            found = replace(found, remark=found.remark or f"SGLang takes it only as {dashed}")
        return replace(found, name=typed)
    usable = [name for name, it in flags.items() if it.state == "found"]
    longer = [it for it in usable if it.startswith(dashed)]
    around = [it for it in usable if f"-{dashed.lstrip('-')}" in it and it[:5] != "--no-"]
    close = get_close_matches(dashed, usable, _MOST_NEAR, cutoff=0.75)
    near = list(dict.fromkeys([*longer, *close, *around]))[:_MOST_NEAR]
    remark = f"the parser takes it as short for {longer[0]}" if len(longer) == 1 else None
    return Answer(typed, "missing", "flag", remark=remark, near=near)


def _spellings(argument: Argument, has_opposites: bool) -> list[str]:
    given = [it for it in argument.spellings if isinstance(it, str) and it.startswith("-")]
    if not str(argument.options.get("action")).endswith("BooleanOptionalAction"):
        return given
    negated = [f"--no-{it[2:]}" for it in given if it.startswith("--")]
    pairs = _OPPOSITES.items() if has_opposites else ()
    opposite = [it.replace(a, b, 1) for it in given for a, b in pairs if it.startswith(a)]
    return [*given, *negated, *opposite]


def _described(argument: Argument, spellings: list[str]) -> Answer:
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


def _default(argument: Argument, action: str) -> str | None:
    return None if argument.options.get("required") else _SWITCH_DEFAULTS.get(action, "None")


def _type(argument: Argument, action: str) -> str:
    options = argument.options
    if "field" in options and (annotation := declared(options["field"]).type):
        return ast.unparse(annotation)
    if action in _SWITCH_DEFAULTS or action.endswith("BooleanOptionalAction"):
        return "bool"
    item = repr(options.get("type", Code("str")))
    return f"list[{item}]" if options.get("nargs") in ("*", "+") or action == "append" else item
