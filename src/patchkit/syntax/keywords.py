"""libcst adds a keyword to a call."""

import libcst as cst

from patchkit.syntax.commas import insert_item


def with_keyword(code: str, after: str | None, module: cst.Module) -> cst.Module:
    """Give the call that `module` is the keyword that the call `code` has."""
    line = cst.ensure_type(module.body[0], cst.SimpleStatementLine)
    call = cst.ensure_type(cst.ensure_type(line.body[0], cst.Expr).value, cst.Call)
    arguments = list(map(_bracket_generator, call.args))
    index = len(arguments)
    if after:
        index = [it.keyword and it.keyword.value for it in arguments].index(after) + 1
    else:
        while index and arguments[index - 1].star == "**":
            index -= 1
    new = cst.ensure_type(cst.parse_expression(code), cst.Call).args[0]
    arguments = insert_item(arguments, index, new, call.whitespace_before_args)
    return module.with_deep_changes(call, args=arguments)


def _bracket_generator(argument: cst.Arg) -> cst.Arg:
    """A generator can go without brackets only while it is the sole argument."""
    value = argument.value
    if isinstance(value, cst.GeneratorExp) and not value.lpar:
        value = value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
    return argument.with_changes(value=value)
