"""Quoting code for a patch, and patterns for it, from the most tolerant to the most exact."""

import ast
from collections.abc import Iterator, Sequence

from patchkit.host.ast_walk import COMPOUND, Placed, is_docstring
from patchkit.syntax.branches import header_span, list_of
from patchkit.syntax.source import Source, last_line, split_lines

LONG_PATTERN = 80  # characters


def outlines(source: Source, node: ast.stmt) -> Iterator[str]:
    def line(part: ast.expr) -> str:
        return one_line(source, part)

    match node:
        case ast.Assign(targets=targets, value=value):
            yield from _ending(" = ".join([*map(line, targets), ""]), source, value)
        case ast.AnnAssign(target=target, value=value):
            yield f"{line(target)}: ..." + " = ..." * bool(value)
        case ast.AugAssign(target=target, op=operator, value=value):
            yield ast.unparse(ast.AugAssign(target, operator, ast.Constant(...)))
        case ast.Return(value=ast.expr() as value):
            yield from _ending("return ", source, value)
        case ast.Raise(exc=ast.expr() as error, cause=None):
            yield from (f"raise {it}" for it in call_outlines(source, error))
        case ast.Assert(test=test, msg=ast.expr()):
            yield f"assert {line(test)}, ..."
        case ast.Expr(value=value):
            yield from call_outlines(source, value)
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
            yield "async " * isinstance(node, ast.AsyncFunctionDef) + f"def {name}(): ..."
        case ast.ClassDef(name=name):
            yield f"class {name}: ..."
        case ast.With(items=[ast.withitem(context_expr=context, optional_vars=name)]):
            ending = f" as {line(name)}: ..." if name else ": ..."
            yield from (f"with {it}{ending}" for it in call_outlines(source, context))
        case ast.Try(handlers=handlers):
            caught = [
                f"except {line(it.type)}: ..." if it.type else "except: ..." for it in handlers
            ]
            yield "\n".join(["try: ...", *(caught or ["finally: ..."])])
    if isinstance(node, COMPOUND) and not hasattr(node, "handlers") and list_of(node, "body"):
        yield header(source, node)
        if not hasattr(node, "name"):
            first = next(outlines(source, list_of(node, "body")[0])).replace("\n", "\n    ")
            yield f"{header(source, node).removesuffix(' ...')}\n    {first}\n    ..."
    if not isinstance(node, COMPOUND):
        yield quoted(source, [node])


def short_outlines(source: Source, node: ast.stmt) -> Iterator[str]:
    """Anchors for a statement whose usual outline is long. Each keeps what the statement does."""
    if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple):
        yield from call_outlines(source, node.value)
    elif isinstance(node, ast.Import | ast.ImportFrom):
        yield ast.unparse(node)
    elif isinstance(node, ast.If | ast.For | ast.While):
        yield header(source, node)


def header(source: Source, node: ast.stmt, decorators: bool = False) -> str:
    """As `if ready: ...`. An `elif` is written as an `if`."""
    start, end = header_span(source, node, decorators=decorators)
    lines = source.text[start:end].splitlines()
    text = "\n".join(it.removeprefix(source.indent(node.lineno)) for it in lines)
    return (text[2:] if text.startswith("elif") else text) + " ..."


def call_outlines(source: Source, node: ast.expr) -> Iterator[str]:
    if isinstance(node, ast.Await):
        yield from (f"await {it}" for it in call_outlines(source, node.value))
    if not isinstance(node, ast.Call):
        return
    function = one_line(source, node.func)
    # `log("...")` and `add_argument("--flag")` are told by their text, not by their name.
    is_told_by_text = node.args and isinstance(node.args[0], ast.Constant | ast.JoinedStr)
    if not is_told_by_text:
        yield f"{function}(...)"
    if node.args:
        yield f"{function}({one_line(source, node.args[0])}, ...)"
    for keyword in (it for it in node.keywords if it.arg):
        yield f"{function}(..., {keyword.arg}={one_line(source, keyword.value)})"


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


def _ending(start: str, source: Source, value: ast.expr) -> Iterator[str]:
    yield f"{start}..."
    yield from (start + it for it in call_outlines(source, value))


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
