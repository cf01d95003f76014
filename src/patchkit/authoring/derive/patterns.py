"""Patterns for a piece of code, from the one that outlives most changes to the most exact."""

import ast
from collections.abc import Iterator

from patchkit.authoring.derive.quoting import one_line, quoted
from patchkit.host.ast_walk import COMPOUND
from patchkit.syntax.clauses import header_span, list_of
from patchkit.syntax.source import Source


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


def _ending(start: str, source: Source, value: ast.expr) -> Iterator[str]:
    yield f"{start}..."
    yield from (start + it for it in call_outlines(source, value))
