"""Code from a file, as a patch would give it."""

import ast
from collections.abc import Sequence

from patchkit.host.ast_walk import Placed, is_docstring
from patchkit.syntax.source import Source, last_line, split_lines


def quoted(source: Source, nodes: Sequence[Placed]) -> str:
    """From the first node's start to the last one's end."""
    start, end = source.start(nodes[0]), source.end(nodes[-1])
    first = source.line_of(start)
    return _dedented(source.indent(first) + source.text[start:end], source, first, nodes).strip()


def quoted_lines(source: Source, first: int, last: int, nodes: Sequence[Placed]) -> str:
    """Whole lines, with their comments, moved left as far as the first node allows."""
    text = "".join(source.lines[first - 1 : last])
    return _dedented(text, source, first, nodes).strip()


def one_line(source: Source, node: ast.expr) -> str:
    return source.code(node) if node.lineno == node.end_lineno else ast.unparse(node)


def _dedented(text: str, source: Source, first: int, nodes: Sequence[Placed]) -> str:
    width = len(source.indent(nodes[0].lineno))
    fixed = _inside_strings(source, nodes) if '"""' in text or "'''" in text else set()
    lines, is_continued = [], False
    for number, line in enumerate((it.rstrip("\r\n") for it in split_lines(text)), first):
        margin = 0 if number in fixed or is_continued else len(line) - len(line.lstrip(" \t"))
        lines.append(line[min(margin, width) :])
        is_continued = line.endswith("\\")
    return "\n".join(lines)


def _inside_strings(source: Source, nodes: Sequence[Placed]) -> set[int]:
    """The lines whose indentation is data. A docstring's moves with its code."""
    lines: set[int] = set()
    pending: list[ast.AST] = list(nodes)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Constant | ast.JoinedStr):
            if any(quotes in source.code(node) for quotes in ('"""', "'''")):
                lines.update(range(node.lineno + 1, last_line(node) + 1))
        elif not is_docstring(node) and getattr(node, "lineno", 0) != getattr(
            node, "end_lineno", 1
        ):
            pending += ast.iter_child_nodes(node)
    return lines
