"""The clauses of compound statements, and the headers above a piece of code.

A header is a string in the form that an edit's `under` uses, such as `if ready` or `except
OSError`.

Besides clauses, a header can be an early exit above the code (`if a: return`), or a part of one
statement: a condition (`... if a`), a key (`{"fp8": ...}`) or a keyword (`prefill=...`). Of a chain
of `if` and `elif`, the last header is the branch taken.
"""

import ast
import io
import re
import tokenize
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from patchkit.host.ast_walk import COMPOUND, Definition, Placed, Scope, region
from patchkit.syntax.mismatch import shorten
from patchkit.syntax.snippet import is_hole
from patchkit.syntax.source import Source

Headers = tuple[str, ...]
Block = list[ast.stmt]
_EXITS: dict[type, str] = {ast.Return: "return", ast.Continue: "continue", ast.Break: "break"}


class Branch(NamedTuple):
    """A block, and the headers above its first statement."""

    block: Block
    headers: Headers

    def headers_with_exits(self, stop: int | None = None) -> Headers:
        """Return the headers, followed by the early exits in `block[:stop]`."""
        tests = [node for node in self.block[:stop] if isinstance(node, ast.If)]
        return (*self.headers, *(text for node in tests for text in exits(node)))


def clauses(node: ast.stmt) -> Iterator[Branch]:
    """Yield the blocks of a compound statement. An `elif` is a clause of its `if`."""
    match node:
        case ast.If():
            headers: Headers = ()
            for link in if_chain(node):
                headers += (f"{'elif' if headers else 'if'} {unparsed(link.test)}",)
                yield Branch(link.body, headers)
            if link.orelse:
                yield Branch(link.orelse, (*headers, "else"))
        case ast.Match():
            headers = (f"match {unparsed(node.subject)}",)
            for case in node.cases:
                guard = f" if {unparsed(case.guard)}" if case.guard else ""
                headers += (f"case {unparsed(case.pattern)}{guard}",)
                yield Branch(case.body, headers)
        case _ if isinstance(node, COMPOUND):
            header, parts = _header(node), vars(node)
            yield Branch(parts["body"], (header,))
            for handler in parts.get("handlers", ()):
                caught = f"except {unparsed(handler.type)}" if handler.type else "except"
                yield Branch(handler.body, (header, caught))
            for field, keyword in (("orelse", "else"), ("finalbody", "finally")):
                if parts.get(field):
                    yield Branch(parts[field], (header, keyword))


def exits(node: ast.stmt) -> Iterator[str]:
    """Yield a header for each branch of an `if` that returns, continues or breaks.

    `control_flow` finds the exits that raise or are nested more deeply.
    """
    if not isinstance(node, ast.If):
        return
    for link in if_chain(node):
        if keyword := _exit_of(link.body):
            yield f"if {unparsed(link.test)}: {keyword}"
    if link.orelse and not _exit_of(link.body) and (keyword := _exit_of(link.orelse)):
        yield f"if {_negated_text(link.test)}: {keyword}"


def is_exit(header: str) -> bool:
    return header.rpartition(": ")[2] in _EXITS.values()


def is_inside_a_statement(header: str) -> bool:
    return re.fullmatch(r"\.\.\. if .*|\{.*\}|\w+=\.\.\.", header) is not None


def enclosing(headers: Headers) -> Headers:
    """Return only the headers that open a block."""
    return tuple(text for text in headers if not (is_exit(text) or is_inside_a_statement(text)))


def describe_headers(headers: Headers) -> str:
    """Format headers for a message."""
    steps = " > ".join(f"`{shorten(header)}`" for header in headers)
    return f"under {steps}" if headers else "under no condition"


def body_of(tree: ast.Module, scope: Scope) -> Branch:
    """Return a scope's body, with the headers under which the scope is defined."""
    headers: Headers = ()
    block = tree.body
    while block is not scope.body:
        assert not isinstance(scope, ast.Module)
        node = block[_index(block, scope)]
        if isinstance(node, Definition):  # the address has its name
            block = node.body
        else:
            block, more = next(clause for clause in clauses(node) if _spans(clause.block, scope))
            headers += more
    return Branch(block, headers)


def headers_above(branch: Branch, node: Placed) -> Headers:
    """Return the headers above the statement that holds `node`, and its own early exits."""
    while True:
        index = _index(branch.block, node)
        inner = (clause for clause in clauses(branch.block[index]) if _spans(clause.block, node))
        if not (clause := next(inner, None)):
            return branch.headers_with_exits(index + 1)
        branch = Branch(clause.block, branch.headers_with_exits(index) + clause.headers)


def headers_inside(parent: ast.AST, node: ast.expr) -> Headers:
    """Return the conditions, keys and keywords on the way from `parent` to `node`."""
    return _path(parent, node) or ()


def branches_in(branch: Branch, is_wanted: Callable[[Branch], bool]) -> Iterator[Branch]:
    """Yield the outermost blocks for which `is_wanted` is true."""
    if is_wanted(branch):
        yield branch
    else:
        for inner in _inner_branches(branch):
            yield from branches_in(inner, is_wanted)


def all_branches(branch: Branch) -> Iterator[Branch]:
    yield branch
    for inner in _inner_branches(branch):
        yield from all_branches(inner)


def block_for_pattern(pattern: ast.stmt, match: ast.stmt) -> list[ast.stmt]:
    """Return the `else` block of `match` if the pattern has an `else`, and otherwise its body."""
    return list_of(match, "orelse" if list_of(pattern, "orelse") else "body")


def list_of(node: ast.AST, field: str) -> list[ast.stmt]:
    """Return a node's block of this name, or an empty list."""
    block: list[ast.stmt] = getattr(node, field, [])
    return block


def is_header(pattern: list[ast.stmt]) -> bool:
    """Return whether a pattern is only a header, as `if ready: ...` is."""
    node, body = pattern[0], list_of(pattern[0], "body")
    has_more = len(pattern) > 1 or list_of(node, "orelse") or hasattr(node, "handlers")
    return len(body) == 1 and is_hole(body[0]) and not has_more


def header_span(source: Source, node: ast.stmt, *, decorators: bool = False) -> tuple[int, int]:
    """Return the offsets of a header, from its keyword or first decorator to after its colon."""
    start = source.offset(node.lineno, node.col_offset)
    lines = io.StringIO(source.text[start : source.start(list_of(node, "body")[0])], newline="")
    colon = (1, 0)
    with suppress(tokenize.TokenError, IndentationError):  # the text ends in mid-statement
        for token in tokenize.generate_tokens(lines.readline):
            colon = token.end if token.exact_type == tokenize.COLON else colon
    line_start = source.line_start(node.lineno + colon[0] - 1) if colon[0] > 1 else start
    return source.start(node) if decorators else start, line_start + colon[1]


def is_elif(source: Source, node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and source.text.startswith("elif", source.start(node))


def branches(source: Source, node: ast.If) -> list[ast.If]:
    """Return an `if` and each `elif` after it."""
    chain = [node]
    while (rest := chain[-1].orelse) and isinstance(rest[0], ast.If) and is_elif(source, rest[0]):
        chain.append(rest[0])
    return chain


def _inner_branches(branch: Branch) -> Iterator[Branch]:
    headers = branch.headers
    for node in branch.block:
        for clause in clauses(node):
            yield Branch(clause.block, headers + clause.headers)
        headers += tuple(exits(node))


def _header(node: ast.stmt) -> str:
    match node:
        case ast.For() | ast.AsyncFor():
            return f"for {unparsed(node.target)} in {unparsed(node.iter)}"
        case ast.While():
            return f"while {unparsed(node.test)}"
        case ast.With() | ast.AsyncWith():
            return f"with {', '.join(map(unparsed, node.items))}"
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            # A property's setter has the name of its getter.
            decorators = map(unparsed, node.decorator_list)
            roles = (text for text in decorators if re.fullmatch(rf"{node.name}\.\w+", text))
            return f"def {next(roles, node.name)}"
        case ast.ClassDef():
            return f"class {node.name}"
    return "try"


def if_chain(node: ast.If) -> Iterator[ast.If]:
    """Yield an `if` and each `elif` after it, judging by their columns."""
    yield node
    while len(node.orelse) == 1 and isinstance(link := node.orelse[0], ast.If):
        if link.col_offset != node.col_offset:  # an `if` inside an `else`
            return
        yield (node := link)


def _exit_of(block: Block) -> str | None:
    match last := block[-1]:
        case ast.With() | ast.AsyncWith() | ast.Try():
            return _exit_of(last.body)
        case ast.If(orelse=[_, *_]):
            return _exit_of(last.orelse) and _exit_of(last.body)
    return _EXITS.get(type(last))


def _path(parent: ast.AST, node: ast.expr) -> Headers | None:
    if parent is node:
        return ()
    for child in ast.iter_child_nodes(parent):
        if not isinstance(child, ast.stmt) and (rest := _path(child, node)) is not None:
            return _step(parent, child) + rest
    return None


def _step(parent: ast.AST, child: ast.AST) -> Headers:
    match parent:
        case ast.IfExp() if child is not parent.test:
            test = unparsed(parent.test) if child is parent.body else _negated_text(parent.test)
            return (f"... if {test}",)
        case ast.Dict() if child in parent.values:
            key = parent.keys[parent.values.index(child)]
            return (f"{{{unparsed(key)}: ...}}",) if key else ()
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            loops = parent.generators if isinstance(child, ast.expr) else ()
            return tuple(f"... if {unparsed(test)}" for loop in loops for test in loop.ifs)
        case ast.keyword(arg=str() as name):
            return (f"{name}=...",)
    return ()


def _negated_text(test: ast.expr) -> str:
    return ast.unparse(ast.UnaryOp(ast.Not(), test))


def unparsed(node: ast.AST) -> str:
    """Return a node's code. It is cached on the node, as each edit of a function needs it."""
    if "_text" not in vars(node):
        vars(node)["_text"] = ast.unparse(node)
    return str(vars(node)["_text"])


def _index(block: Block, node: Placed) -> int:
    """Return the index of the statement that holds `node`, which may be in a decorator."""
    return bisect_right(block, region([node])[0], key=lambda statement: region([statement])[1])


def _spans(block: Block, node: Placed) -> bool:
    first = [*getattr(block[0], "decorator_list", ()), block[0]][0]
    start, end = region([first, block[-1]])
    return start <= region([node])[0] < end
