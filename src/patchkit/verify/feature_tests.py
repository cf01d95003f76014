"""Whether code first tests for the feature that it uses.

A patch for several releases may pass a keyword only where `inspect.signature` shows it, or read a
member only under `hasattr`. Such code is not broken on a release that lacks the feature. A test of
something else, such as the type of another variable, does not count.
"""

import ast
import re
from collections.abc import Iterator
from itertools import pairwise

from patchkit.host.ast_walk import Function, is_type_checking
from patchkit.syntax.outline import overlapping
from patchkit.verify.references import catches
from patchkit.verify.scopes import Scope, last_name
from patchkit.verify.symbols import Method, Symbols

_TYPE_TESTS = {"isinstance", "issubclass", "type"}
_MEMBER_TESTS = {"hasattr", "getattr", "dir", "vars", "signature", "getfullargspec", "fields"}
_INTROSPECTION = {"__annotations__", "__code__", "__dataclass_fields__", "__dict__", "_fields"}
_VERSION = re.compile("__version|VERSION")
_EXITS = (ast.Return, ast.Raise, ast.Continue, ast.Break)
_MAX_INDIRECTIONS = 3


def is_guarded(use: ast.Call | ast.Attribute, scope: Scope, symbols: Symbols) -> bool:
    """Whether a call or an attribute read runs only after a test for it, or may fail safely."""
    path = _path_to(use, scope)
    error = "TypeError" if isinstance(use, ast.Call) else "AttributeError"
    for parent, child in pairwise(path):
        if (catches(parent, error) or is_type_checking(parent)) and child in vars(parent)["body"]:
            return True
    return any(
        _tests_for(use, node, defining_scope, symbols)
        for condition in _conditions(path)
        for node, defining_scope in _expanded(condition, scope, symbols, _MAX_INDIRECTIONS)
    )


def _path_to(target: ast.expr, scope: Scope) -> list[ast.AST]:
    """The nodes from the module down to the target."""
    root, is_around = scope.module.node, overlapping([target.lineno])
    parents: dict[ast.AST, ast.AST] = {}
    waiting: list[ast.AST] = [root]
    for node in waiting:
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.stmt) or is_around(child):
                parents[child] = node
                waiting.append(child)
    path: list[ast.AST] = [target]
    while path[-1] is not root:
        path.append(parents[path[-1]])
    return path[::-1]


def _conditions(path: list[ast.AST]) -> Iterator[ast.expr]:
    """The expressions that decide whether the last node of the path runs."""
    is_same_function = True
    for child, parent in pairwise(reversed(path)):
        match parent:
            case ast.If(test=test) | ast.IfExp(test=test) | ast.While(test=test):
                if child is not test:
                    yield test
            case ast.BoolOp(values=values) if isinstance(child, ast.expr):
                yield from values[: values.index(child)]
            case ast.Match(subject=subject) if child is not subject:
                yield ast.Call(ast.Name("type"), [subject], [])
        for generator in getattr(parent, "generators", ()):
            yield from generator.ifs
        if is_same_function and isinstance(child, ast.stmt):
            yield from _early_exits(parent, child)
        if isinstance(parent, Function):
            is_same_function = False


def _early_exits(parent: ast.AST, statement: ast.stmt) -> Iterator[ast.expr]:
    """The tests that can leave a block before it reaches the statement."""
    for _, block in ast.iter_fields(parent):
        if isinstance(block, list) and statement in block:
            for earlier in block[: block.index(statement)]:
                if isinstance(earlier, ast.Assert) or (
                    isinstance(earlier, ast.If)
                    and any(isinstance(node, _EXITS) for node in (*earlier.body, *earlier.orelse))
                ):
                    yield earlier.test


def _expanded(
    code: ast.AST, scope: Scope, symbols: Symbols, depth: int
) -> Iterator[tuple[ast.AST, Scope]]:
    """The nodes of a condition, and of the flags and helper functions that it uses."""
    for node in ast.walk(code):
        yield node, scope
        if depth and isinstance(node, ast.Name | ast.Attribute):
            for definition, defining_scope in symbols.definitions(node, scope):
                if isinstance(definition, ast.Assign | ast.AnnAssign | Function):
                    yield from _expanded(definition, defining_scope, symbols, depth - 1)


def _tests_for(
    use: ast.Call | ast.Attribute, node: ast.AST, scope: Scope, symbols: Symbols
) -> bool:
    """Whether one node of a condition asks about what `use` needs, or about the release."""
    match node:
        case ast.Constant(value=str(text)):
            keywords = [keyword.arg for keyword in getattr(use, "keywords", ())]
            return text in (last_name(use), *keywords)
        case ast.Call(func=function, args=[subject, *_]) if last_name(function) in _TYPE_TESTS:
            return _is_part_of(subject, use.func if isinstance(use, ast.Call) else use)
        case ast.Call(func=function, args=[subject, *_]) if last_name(function) in _MEMBER_TESTS:
            is_package_code = isinstance(symbols.value(subject, scope), Scope | Method)
            return is_package_code or _is_part_of(subject, use)
        case ast.Call(func=function):
            return "version" in last_name(function).lower()
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name in _INTROSPECTION or bool(_VERSION.search(name))
        case ast.Assign(value=ast.Constant(value=bool() | None)):
            # A flag that records whether an import or a call has worked.
            blocks = (block for block in scope.node.body if isinstance(block, ast.Try))
            return any(node in ast.walk(block) for block in blocks)
    return False


def _is_part_of(part: ast.expr, whole: ast.expr) -> bool:
    text = ast.unparse(part)
    return any(ast.unparse(node) == text for node in ast.walk(whole) if isinstance(node, ast.expr))
