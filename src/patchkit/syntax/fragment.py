"""Running a libcst transform on one piece of a file."""

from collections.abc import Callable

import libcst as cst

from patchkit.linediff import hunks
from patchkit.syntax.mismatch import Unworkable, parse_piece, unread
from patchkit.syntax.source import MOST_LEVELS, split_lines

ModuleTransform = Callable[[cst.Module], cst.Module]


def cst_of(code: str) -> cst.Module:
    """libcst's parser has no limit of its own: on a long chain it would crash the process."""
    if len(code) > MOST_LEVELS:
        parse_piece(code)
    try:
        return cst.parse_module(code)
    except cst.ParserSyntaxError as error:
        raise unread("libcst", error.message) from None


def rewrite(
    text: str, newline: str, transform: ModuleTransform, *, before: str = "", after: str = ""
) -> str:
    """Transform `text`, which `before` and `after` complete to a module.

    libcst does not give back every byte (form feeds, `except E :`, mixed line endings), so only
    the lines that the transform changed are taken from its output.
    """
    lines = split_lines(before + text + after)
    try:
        module = cst_of("".join(_with_lf(line) for line in lines))
        old, new = split_lines(module.code), split_lines(transform(module).code)
    except cst.CSTValidationError as error:
        raise Unworkable(f"libcst cannot make this edit: {str(error).splitlines()[0]}") from error
    if len(old) != len(lines):
        raise Unworkable("libcst cannot keep the lines of this code as they are")
    for hunk in reversed(hunks(old, new)):
        changed = [new[index].replace("\n", newline) for index in hunk.new]
        lines[hunk.old.start : hunk.old.stop] = changed
    return "".join(lines).removeprefix(before).removesuffix(after)


def rewrite_block(
    text: str, newline: str, transform: Callable[[cst.IndentedBlock], cst.IndentedBlock]
) -> str:
    """Transform whole lines that are indented, and so are no module by themselves."""

    def inside_header(module: cst.Module) -> cst.Module:
        header = cst.ensure_type(module.body[0], cst.If)
        block = cst.ensure_type(header.body, cst.IndentedBlock)
        return module.with_changes(body=[header.with_changes(body=transform(block))])

    return rewrite(text, newline, inside_header, before="if 1:\n")


def unfold(code: str) -> str:
    return cst_of(code).visit(_UnfoldSuites()).code


def reindented(body: str, old: str, new: str, newline: str) -> str:
    """libcst moves code, comments and continuation lines, and leaves the inside of strings."""
    if old:
        return rewrite_block(body, newline, lambda block: block.with_changes(indent=new))
    if not new:
        return body

    def indent(module: cst.Module) -> cst.Module:
        block = cst.IndentedBlock(module.body, indent=new)
        return module.with_changes(body=[cst.If(cst.Integer("1"), block)])

    return rewrite(body, newline, indent).removeprefix(f"if 1:{newline}")


def _with_lf(line: str) -> str:
    text = line.rstrip("\r\n")
    return text if text == line else text + "\n"


class _UnfoldSuites(cst.CSTTransformer):
    """Turns `with lock: x` into a block that more lines can stand in."""

    def leave_SimpleStatementSuite(
        self, original_node: cst.SimpleStatementSuite, updated_node: cst.SimpleStatementSuite
    ) -> cst.IndentedBlock:
        line = cst.SimpleStatementLine(updated_node.body)
        return cst.IndentedBlock([line], header=updated_node.trailing_whitespace)
