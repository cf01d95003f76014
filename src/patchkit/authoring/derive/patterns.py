"""Quoting code for a patch, and patterns for it, from the most tolerant to the most exact."""

import ast
from collections.abc import Iterator, Sequence

from patchkit.host.ast_walk import COMPOUND, Placed, is_docstring
from patchkit.syntax.branches import header_span, list_of
from patchkit.syntax.source import Source, last_line, split_lines

LONG_PATTERN = 80  # characters


def patterns_for(source: Source, node: ast.stmt) -> Iterator[str]:
    """Yield patterns that match a statement, from the loosest to the most exact."""

    def line(part: ast.expr) -> str:
        return one_line(source, part)

    match node:
        case ast.Assign(targets=targets, value=value):
            yield from _ending(" = ".join([*map(line, targets), ""]), source, value)
        case ast.AnnAssign(target=target, value=value):
            yield f"{line(target)}: ... = ..." if value else f"{line(target)}: ..."
        case ast.AugAssign(target=target, op=operator, value=value):
            yield ast.unparse(ast.AugAssign(target, operator, ast.Constant(...)))
        case ast.Return(value=ast.expr() as value):
            yield from _ending("return ", source, value)
        case ast.Raise(exc=ast.expr() as error, cause=None):
            yield from (f"raise {call}" for call in call_patterns(source, error))
        case ast.Assert(test=test, msg=ast.expr()):
            yield f"assert {line(test)}, ..."
        case ast.Expr(value=value):
            yield from call_patterns(source, value)
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
            keyword = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
            yield f"{keyword} {name}(): ..."
        case ast.ClassDef(name=name):
            yield f"class {name}: ..."
        case ast.With(items=[ast.withitem(context_expr=context, optional_vars=name)]):
            ending = f" as {line(name)}: ..." if name else ": ..."
            yield from (f"with {call}{ending}" for call in call_patterns(source, context))
        case ast.Try(handlers=handlers):
            caught = [
                f"except {line(handler.type)}: ..." if handler.type else "except: ..."
                for handler in handlers
            ]
            yield "\n".join(["try: ...", *(caught or ["finally: ..."])])
    if isinstance(node, COMPOUND) and not hasattr(node, "handlers") and list_of(node, "body"):
        yield header(source, node)
        if not hasattr(node, "name"):
            first = next(patterns_for(source, list_of(node, "body")[0])).replace("\n", "\n    ")
            yield f"{header(source, node).removesuffix(' ...')}\n    {first}\n    ..."
    if not isinstance(node, COMPOUND):
        yield quoted(source, [node])


def short_patterns(source: Source, node: ast.stmt) -> Iterator[str]:
    """Anchors for a statement whose usual outline is long. Each keeps what the statement does."""
    if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple):
        yield from call_patterns(source, node.value)
    elif isinstance(node, ast.Import | ast.ImportFrom):
        yield ast.unparse(node)
    elif isinstance(node, ast.If | ast.For | ast.While):
        yield header(source, node)


def header(source: Source, node: ast.stmt, decorators: bool = False) -> str:
    """Return a statement's header as a pattern, like `if ready: ...`. `elif` becomes `if`."""
    start, end = header_span(source, node, decorators=decorators)
    lines = source.text[start:end].splitlines()
    text = "\n".join(line.removeprefix(source.indent(node.lineno)) for line in lines)
    return (text[2:] if text.startswith("elif") else text) + " ..."


def call_patterns(source: Source, node: ast.expr) -> Iterator[str]:
    """Yield patterns that match a call, from the loosest to the most exact."""
    if isinstance(node, ast.Await):
        yield from (f"await {call}" for call in call_patterns(source, node.value))
    if not isinstance(node, ast.Call):
        return
    function = one_line(source, node.func)
    # `log("...")` and `add_argument("--flag")` are identified by their text, not their name.
    starts_with_text = node.args and isinstance(node.args[0], ast.Constant | ast.JoinedStr)
    if not starts_with_text:
        yield f"{function}(...)"
    if node.args:
        yield f"{function}({one_line(source, node.args[0])}, ...)"
    for keyword in node.keywords:
        if keyword.arg:
            yield f"{function}(..., {keyword.arg}={one_line(source, keyword.value)})"


def quoted(source: Source, nodes: Sequence[Placed]) -> str:
    """Return the code from the start of the first node to the end of the last, dedented."""
    start, end = source.start(nodes[0]), source.end(nodes[-1])
    first = source.line_of(start)
    return _dedented(source.indent(first) + source.text[start:end], source, first, nodes).strip()


def quoted_lines(source: Source, first: int, last: int, nodes: Sequence[Placed]) -> str:
    """Return whole lines with their comments, dedented as far as the first node allows."""
    text = "".join(source.lines[first - 1 : last])
    return _dedented(text, source, first, nodes).strip()


def one_line(source: Source, node: ast.expr) -> str:
    return source.code(node) if node.lineno == node.end_lineno else ast.unparse(node)


def _ending(start: str, source: Source, value: ast.expr) -> Iterator[str]:
    yield f"{start}..."
    yield from (start + call for call in call_patterns(source, value))


def _dedented(text: str, source: Source, first: int, nodes: Sequence[Placed]) -> str:
    width = len(source.indent(nodes[0].lineno))
    fixed = _inside_strings(source, nodes) if '"""' in text or "'''" in text else set()
    lines, is_continued = [], False
    for number, whole_line in enumerate(split_lines(text), first):
        line = whole_line.rstrip("\r\n")
        margin = 0 if number in fixed or is_continued else len(line) - len(line.lstrip(" \t"))
        lines.append(line[min(margin, width) :])
        is_continued = line.endswith("\\")
    return "\n".join(lines)


def _inside_strings(source: Source, nodes: Sequence[Placed]) -> set[int]:
    """Return the lines inside multi-line strings, other than docstrings. They keep their indent."""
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
