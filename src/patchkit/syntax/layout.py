"""libcst lays out new code."""

import libcst as cst

from patchkit.syntax.fragment import cst_of


def indented(code: str, indent: str, unit: str) -> str:
    """`code` as whole lines, indented by `indent` and by `unit` for each level within."""
    typed = cst_of(code + "\n")
    module = typed.visit(_Reindent(typed.default_indent, unit, indent))
    module = module.with_changes(default_indent=unit)
    first, *rest = module.body
    # libcst hangs the comments above the first statement on the module.
    first = first.with_changes(leading_lines=[*module.header, *first.leading_lines])
    if indent:
        block = cst.IndentedBlock([first, *rest], indent=indent, footer=module.footer)
        return module.code_for_node(block).removeprefix("\n")
    return module.with_changes(header=[], body=[first, *rest]).code


def in_parentheses(code: str) -> str:
    """An expression inside one pair of parentheses, which may be a pair that it already has."""
    wrapped = f"({code})"
    [statement] = cst.ensure_type(cst_of(wrapped).body[0], cst.SimpleStatementLine).body
    return code if len(cst.ensure_type(statement, cst.Expr).value.lpar) > 1 else wrapped


class _Reindent(cst.CSTTransformer):
    """Converts the indentation that libcst keeps as typed: continuation lines and docstrings."""

    def __init__(self, typed_unit: str, unit: str, indent: str) -> None:
        self._typed_unit, self._unit, self._indent = typed_unit, unit, indent

    def _convert(self, line: str) -> str:
        text = line.lstrip(" \t")
        return line[: len(line) - len(text)].replace(self._typed_unit, self._unit) + text

    def leave_EmptyLine(
        self, original_node: cst.EmptyLine, updated_node: cst.EmptyLine
    ) -> cst.EmptyLine:
        return updated_node if updated_node.comment else cst.EmptyLine(indent=False)

    def leave_ParenthesizedWhitespace(
        self, original_node: cst.ParenthesizedWhitespace, updated_node: cst.ParenthesizedWhitespace
    ) -> cst.ParenthesizedWhitespace:
        last_line = cst.SimpleWhitespace(self._convert(updated_node.last_line.value))
        return updated_node.with_changes(last_line=last_line)

    def leave_IndentedBlock(
        self, original_node: cst.IndentedBlock, updated_node: cst.IndentedBlock
    ) -> cst.IndentedBlock:
        return updated_node.with_changes(indent=None)

    def leave_Expr(self, original_node: cst.Expr, updated_node: cst.Expr) -> cst.Expr:
        string = updated_node.value
        if not isinstance(string, cst.SimpleString):
            return updated_node
        first, *rest = string.value.split("\n")
        lines = [first, *(line and self._indent + self._convert(line) for line in rest)]
        return updated_node.with_changes(value=string.with_changes(value="\n".join(lines)))
