"""The control flow around one place in a function: what runs with it, and what exits before it.

An `Exit` is any way to leave the block early, at any depth: inside `with`, `match`, `try` or a
loop, and by raising too. An edit's `under` has only the plain `if a: return`.
"""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from patchkit.host.ast_walk import COMPOUND, Definition, Function, Scope, child_blocks, region
from patchkit.host.errors import refusal
from patchkit.syntax.anchors import Gap
from patchkit.syntax.branches import Block, if_chain, unparsed
from patchkit.syntax.effects import calls_in, evaluate, simple_statements
from patchkit.syntax.guards import Condition, condition_of
from patchkit.syntax.mismatch import headline, shorten
from patchkit.syntax.source import parse

PATCHED = "  # patched"
"""Marks an entry of `past` that the patch itself adds, changes or removes."""

_JUMPS: dict[type, str] = {ast.Return: "return", ast.Continue: "continue", ast.Break: "break"}
_ENDS_THE_PROCESS = {"exit", "quit", "sys.exit", "os._exit", "os.abort"}
_HARDWARE = re.compile(
    r"(?<![a-z])(cuda|nvidia|hip|rocm|amd|intel|aiter|[cnthx]pu|musa|mps|ascend|neuron|sm\d+|gfx\d+"
    r"|hopper|blackwell)(?![a-z])",
    re.IGNORECASE,
)


class Exit(NamedTuple):
    """One way to leave a block early."""

    text: str
    """As `past` has it: `if not rows: return`, `if a: raise` or `assert a`."""
    block: Block
    """What runs when the exit is taken."""

    @property
    def raises(self) -> bool:
        return is_check(self.text)


class Past(NamedTuple):
    """The entries of an edit's `past`, by kind."""

    exits: list[str]
    patched_exits: list[str]
    tried: list[str]
    decorators: list[str]


@lru_cache(maxsize=4096)
def read_past(entries: tuple[str, ...]) -> Past:
    past = Past([], [], [], [])
    for entry in entries:
        if entry.startswith("@"):
            past.decorators.append(entry)
        elif entry.startswith("try: "):
            past.tried.append(entry)
        else:
            text = entry.removesuffix(PATCHED)
            holds_below(text)
            (past.exits if text == entry else past.patched_exits).append(text)
    return past


@lru_cache(maxsize=4096)
def holds_below(exit_text: str) -> Condition:
    """Return the condition under which the code below an exit runs."""
    try:
        body = parse(exit_text).body
    except SyntaxError:
        body = []
    match body:
        case [ast.Assert(test=test)]:
            return condition_of(test)
        case [ast.If(test=test, body=block)] if exit_keyword(block):
            return condition_of(test).negated()
    raise refusal(
        f"{exit_text!r} is not an entry that `past` can have",
        'write it like "if not ready: raise", "assert ready", "try: load()" or "@register(int)"',
    )


def is_check(exit_text: str) -> bool:
    """Return whether an exit raises, rather than jumps."""
    return exit_text.startswith("assert ") or exit_text.endswith(": raise")


def mentions_hardware(code: str) -> bool:
    return _HARDWARE.search(code) is not None


def requires_hardware(condition: Condition) -> bool:
    """Return whether a condition holds only on some hardware, as `is_hip` but not `not is_hip`."""
    if condition.kind in ("fact", "not"):
        return condition.kind == "fact" and mentions_hardware(condition.text)
    return (all if condition.kind == "or" else any)(map(requires_hardware, condition.parts))


class Route:
    """The blocks that lead from a scope's body down to one place in it."""

    def __init__(self, scope: Scope, place: Gap) -> None:
        self.scope = scope
        self.steps: list[Gap] = []
        """From the outermost. Each but the last is just before the statement that is entered."""
        block, position = scope.body, region(place.block)[0]
        while block is not place.block:
            index = next(at for at, node in enumerate(block) if position < region([node])[1])
            self.steps.append(Gap(block, index))
            inner = (child for child in child_blocks(block[index]) if position < region(child)[1])
            block = min(inner, key=region)
        self.steps.append(place)

    def entered(self) -> Iterator[tuple[ast.stmt, Block]]:
        """Yield each compound statement around the place, with its block that leads there."""
        for outer, inner in zip(self.steps, self.steps[1:], strict=False):
            yield outer.block[outer.at], inner.block

    def exits(self) -> list[Exit]:
        """Return the exits above the place."""
        found = []
        for block, at in self.steps:
            for node in block[:at]:
                if keyword := exit_keyword([node]):  # the place is dead code
                    found.append(Exit(f"if True: {keyword}", [node]))
                found += exits_in(node)
        return found

    def statements(self) -> Iterator[ast.stmt]:
        """Yield every statement that can run in the same call as the code at the place."""
        for block, at in self.steps:
            yield from self._flatten(block[:at], skip_exits=True)
        innermost = self.steps[-1]
        below = innermost.block[innermost.at :]
        yield from self._flatten(below)
        has_returned = _returns(below)
        for block, at in reversed(self.steps[:-1]):
            node = block[at]
            yield node
            if not isinstance(node, ast.If | ast.Match):  # whose blocks exclude each other
                for clause in child_blocks(node):
                    if not any(clause is step.block for step in self.steps):
                        yield from self._flatten(clause)
            has_returned = has_returned and not isinstance(node, Definition)
            if not has_returned:
                yield from self._flatten(block[at + 1 :])
                has_returned = _returns(block[at + 1 :])

    def _flatten(self, block: Block, skip_exits: bool = False) -> Iterator[ast.stmt]:
        for node in block:
            if isinstance(node, Definition) and not isinstance(self.scope, Function):
                continue
            yield node
            for inner in child_blocks(node) if isinstance(node, COMPOUND) else ():
                if not (skip_exits and isinstance(node, ast.If | ast.Match) and _returns(inner)):
                    yield from self._flatten(inner, skip_exits)


def exits_in(node: ast.stmt) -> list[Exit]:
    """Return the ways in which a statement can leave its block. They are cached on the node."""
    if not isinstance(node, (ast.Assert, *COMPOUND)):
        return []
    if "_exits" not in vars(node):
        vars(node)["_exits"] = list(_find_exits(node, (), in_loop=False))
    found: list[Exit] = vars(node)["_exits"]
    return found


def handles_cases_differently(found: Exit) -> bool:
    """Return whether an exit gives some cases other treatment, rather than just skipping them."""
    if found.text.startswith("if True:"):
        return True
    if found.raises:
        return requires_hardware(holds_below(found.text))
    return mentions_hardware(found.text) or not all(
        map(_does_nothing, simple_statements(found.block))
    )


def _does_nothing(statement: ast.stmt) -> bool:
    match statement:
        case ast.Return(value=ast.Constant(value=value)):
            return not value or value is True
        case ast.Assign() | ast.AnnAssign() | ast.AugAssign():
            return False
    return not calls_in(statement)


def attempted(body: Block) -> list[str]:
    """Return what a `try` imports, or else what it calls, or else its first line."""
    imported, called = [], []
    for node in simple_statements(body):
        if isinstance(node, ast.Import):
            imported += [f"import {alias.name}" for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imported += [f"import {node.module or ''}.{alias.name}" for alias in node.names]
        for call in calls_in(node):
            if call.name.isidentifier():
                function = f"{call.receiver.rpartition('.')[2]}.{call.name}".removeprefix(".")
                called.append(f"{function}({', '.join(map(repr, sorted(call.leading_strings)))})")
    return imported or called or [shorten(headline(body[0]))]


def identifying_decorators(definition: Definition) -> Iterator[str]:
    """Yield the decorators that register a definition for a type or a key, or give it a role."""
    for decorator in definition.decorator_list:
        arguments: list[ast.expr | ast.keyword] = []
        if isinstance(decorator, ast.Call):
            name = ast.unparse(decorator.func)
            keys = (word for word in decorator.keywords if isinstance(evaluate(word.value), str))
            arguments = [*decorator.args, *keys]
        elif (name := ast.unparse(decorator)).endswith(".register"):
            # Used without arguments, singledispatch reads the first annotation.
            parameters = definition.args.args if isinstance(definition, Function) else []
            arguments += [each.annotation for each in parameters if each.annotation][:1]
        has_role = name == "property" or name.startswith(f"{definition.name}.")
        if arguments:
            yield f"@{name}({', '.join(map(ast.unparse, arguments))})"
        elif has_role or "register" in name or definition.name == "_":
            yield f"@{name}"


def exit_keyword(block: Block) -> str | None:
    """Return `return`, `continue`, `break` or `raise` if a block always ends that way."""
    match last := block[-1]:
        case ast.Raise() | ast.Assert(test=ast.Constant(value=False)):
            return "raise"
        case ast.Expr(value=ast.Call(func=function)):
            return "raise" if unparsed(function) in _ENDS_THE_PROCESS else None
        case ast.With() | ast.AsyncWith():
            return exit_keyword(last.body)
        case ast.If(orelse=[_, *_]) | ast.Try():
            blocks = [last.body, *(handler.body for handler in getattr(last, "handlers", ()))]
            if isinstance(last, ast.If):
                blocks.append(last.orelse)
            keywords = [exit_keyword(inner) for inner in blocks]
            if all(keywords):
                return next((keyword for keyword in keywords if keyword != "raise"), "raise")
    return _JUMPS.get(type(last))


def _returns(block: Block) -> bool:
    return bool(block) and exit_keyword(block) in ("return", "raise")


def _find_exits(node: ast.stmt, tests: tuple[ast.expr, ...], in_loop: bool) -> Iterator[Exit]:
    """`tests` are the conditions above `node`, within the statement that was asked about."""
    if isinstance(node, ast.Assert):
        if tests:
            yield Exit(f"if {_all_of((*tests, _negated(node.test)))}: raise", [node])
        else:
            yield Exit(f"assert {ast.unparse(node.test)}", [node])
    if isinstance(node, Definition) or not isinstance(node, COMPOUND):
        return
    in_loop = in_loop or isinstance(node, ast.For | ast.AsyncFor | ast.While)
    for block, own_tests in _blocks_with_tests(node):
        keyword = exit_keyword(block) if own_tests else None
        if keyword and not (in_loop and keyword in ("continue", "break")):
            yield Exit(f"if {_all_of(tests + own_tests)}: {keyword}", block)
        else:
            for inner in block:
                yield from _find_exits(inner, tests + own_tests, in_loop)


def _blocks_with_tests(node: ast.stmt) -> Iterator[tuple[Block, tuple[ast.expr, ...]]]:
    """Yield each block of a compound statement, with the tests that choose it."""
    if isinstance(node, ast.If):
        chain = list(if_chain(node))
        for link in chain:
            yield link.body, (link.test,)
        if chain[-1].orelse:
            yield chain[-1].orelse, tuple(_negated(link.test) for link in chain)
    elif isinstance(node, ast.Match):
        earlier: list[ast.expr] = []
        for case in node.cases:
            tests = tuple(filter(None, [_pattern_test(node.subject, case.pattern), case.guard]))
            yield case.body, tests or tuple(map(_negated, earlier))
            earlier += tests[:1]
    else:
        handlers = {id(handler.body): handler for handler in getattr(node, "handlers", ())}
        for block in child_blocks(node):
            if handler := handlers.get(id(block)):
                yield block, (_call("raised", handler.type or ast.Name("BaseException")),)
            else:
                yield block, ()


def _pattern_test(subject: ast.expr, pattern: ast.pattern) -> ast.expr | None:
    """Return a `case` pattern as an expression, or None if it matches everything."""
    match pattern:
        case ast.MatchValue(value=value):
            return ast.Compare(subject, [ast.Eq()], [value])
        case ast.MatchAs(pattern=inner):
            return _pattern_test(subject, inner) if inner else None
        case ast.MatchOr(patterns=patterns):
            tests = (_pattern_test(subject, inner) for inner in patterns)
            return ast.BoolOp(ast.Or(), list(filter(None, tests)))
    return _call("matches", subject, ast.Constant(ast.unparse(pattern)))


def _call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name), list(arguments), [])


def _negated(test: ast.expr) -> ast.expr:
    return ast.UnaryOp(ast.Not(), test)


def _all_of(tests: tuple[ast.expr, ...]) -> str:
    return ast.unparse(tests[0] if len(tests) == 1 else ast.BoolOp(ast.And(), list(tests)))
