"""libcst moves statements into a block."""

import libcst as cst

from patchkit.syntax.fragment import cst_of, rewrite, rewrite_block


def unfolded(code: str) -> str:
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


class _UnfoldSuites(cst.CSTTransformer):
    """Turns `with lock: x` into a block that more lines can stand in."""

    def leave_SimpleStatementSuite(
        self, original_node: cst.SimpleStatementSuite, updated_node: cst.SimpleStatementSuite
    ) -> cst.IndentedBlock:
        line = cst.SimpleStatementLine(updated_node.body)
        return cst.IndentedBlock([line], header=updated_node.trailing_whitespace)
