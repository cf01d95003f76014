"""The side effects of new code, and finding existing code that would repeat them.

Effects are judged from names alone: the function that is called, the attribute that is set, the
value that a constant takes.
"""

import ast
import builtins
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from patchkit.host.ast_walk import COMPOUND, bound_names, is_docstring, own_nodes, statements
from patchkit.syntax.branches import Block
from patchkit.syntax.search import words_of

LOGGERS = {"logger", "logging", "print", "warnings"}
_CONTAINER_METHODS = {"add", "append", "discard", "extend", "insert", "pop", "put", "remove"}
_CONTAINER_METHODS |= {"setdefault", "update"}
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.BitOr: operator.or_,
    ast.LShift: operator.lshift,
    ast.Pow: operator.pow,
}
_LARGEST_EXPONENT = 128


@dataclass(frozen=True)
class Call:
    """A call, reduced to the parts that are compared."""

    receiver: str
    """`self.pool` in `self.pool.free(slot)`."""
    name: str
    argument_words: frozenset[str]
    leading_strings: frozenset[str]
    """Its first string arguments, such as the flags in `add_argument("-v", "--verbose")`."""
    has_effect: bool
    """Whether its result is dropped, or replaces its own input as in `y = reduce(y)`."""
    result: str = ""
    """What its result is assigned to."""

    def repeats(self, other: "Call") -> bool:
        same_result = bool(self.result) and self.result == other.result
        if self.name != other.name or not (self.has_effect or other.has_effect or same_result):
            return False
        if self.leading_strings and other.leading_strings:
            return not self.leading_strings.isdisjoint(other.leading_strings)
        shares_arguments = not self.argument_words.isdisjoint(other.argument_words)
        if self.argument_words and not (self.has_effect or same_result or shares_arguments):
            return False  # `a = tensor(b)` computes something else than `c = tensor(c)`
        if self.name in _CONTAINER_METHODS:  # `rows.append(a)` is not `rows.append(b)`
            has_arguments = self.argument_words and other.argument_words
            return self.receiver == other.receiver and (shares_arguments or not has_arguments)
        receivers = {call.receiver.rpartition(".")[2] for call in (self, other)}
        return shares_arguments or len(receivers - {""}) <= 1


@dataclass(frozen=True)
class Effects:
    """The calls that an edit adds, and the targets that its new code sets."""

    calls: tuple[Call, ...] = ()
    targets: frozenset[str] = frozenset()

    @classmethod
    def added(cls, old: Block, new: Block) -> "Effects":
        was, now = list(simple_statements(old)), list(simple_statements(new))
        old_calls = {call.name for node in was for call in calls_in(node)}
        calls = [call for node in now for call in calls_in(node) if call.name not in old_calls]
        if was:  # `return y` becomes `return reduce(y)`
            calls = [replace(call, has_effect=True) for call in calls]
        return cls(tuple(calls), frozenset(target for node in now for target in _targets(node)))

    def __bool__(self) -> bool:
        return bool(self.calls or self.targets)

    def are_repeated_by(self, statement: ast.stmt) -> bool:
        return not self.targets.isdisjoint(_targets(statement)) or self.has_call_repeated_by(
            statement
        )

    def has_call_repeated_by(self, statement: ast.stmt) -> bool:
        return any(own.repeats(other) for own in self.calls for other in calls_in(statement))


def simple_statements(code: Block) -> Iterator[ast.stmt]:
    """Yield the statements that have no blocks, at any depth but not inside definitions."""
    nodes = (stmts.first for stmts in statements(ast.Module(code, []), nested=False))
    return (node for node in nodes if not isinstance(node, COMPOUND))


def calls_in(statement: ast.stmt) -> list[Call]:
    """Return a statement's own calls, except for logging and builtins. They are cached on it."""
    if "_calls" not in vars(statement):
        vars(statement)["_calls"] = list(_find_calls(statement))
    found: list[Call] = vars(statement)["_calls"]
    return found


def _find_calls(statement: ast.stmt) -> Iterator[Call]:
    targets: list[ast.expr] = getattr(statement, "targets", [])
    if isinstance(statement, ast.Delete):
        for target in targets:
            if isinstance(target, ast.Subscript):  # `del rows[key]` is `rows.pop(key)`
                words = _words([target.slice])
                yield Call(ast.unparse(target.value), "pop", words, frozenset(), has_effect=True)
    value = getattr(statement, "value", None)
    outermost = value.value if isinstance(value, ast.Await) else value
    for node in (statement, *own_nodes(statement)):
        if operation := _as_call(node, targets):
            yield operation
        if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name | ast.Attribute):
            continue
        function = ast.unparse(node.func)
        if function.partition(".")[0] in LOGGERS or hasattr(builtins, function):
            continue
        receiver, _, name = function.rpartition(".")
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        result = ", ".join(map(ast.unparse, targets)) if node is outermost else ""
        inputs = {receiver, *map(ast.unparse, arguments)} if targets else set()
        has_effect = (node is outermost and isinstance(statement, ast.Expr)) or any(
            ast.unparse(part) in inputs
            for target in targets
            for part in getattr(target, "elts", [target])
        )
        yield Call(receiver, name, _words(arguments), _leading_strings(node), has_effect, result)


def _as_call(node: ast.AST, targets: list[ast.expr]) -> Call | None:
    """Describe `yield x`, and arithmetic such as `y *= scale` or `y * scale`, as a call."""
    match node:
        case ast.Yield(value=ast.expr() as value):
            return Call("", f"yield {ast.unparse(value)}", frozenset(), frozenset(), True)
        case ast.AugAssign(op=operation, value=ast.Name() | ast.Attribute() as operand):
            has_effect = True
        case ast.BinOp(left, operation, ast.Name() | ast.Attribute() as operand):
            has_effect = ast.unparse(left) in map(ast.unparse, targets)
        case _:
            return None
    name = f"{type(operation).__name__} {ast.unparse(operand)}"
    return Call("", name, frozenset(), frozenset(), has_effect)


def _words(nodes: Iterable[ast.expr]) -> frozenset[str]:
    return frozenset(words_of(*map(ast.unparse, nodes)) - {"self", "True", "False", "None"})


def _leading_strings(call: ast.Call) -> frozenset[str]:
    leading_strings = set()
    for argument in call.args:
        if not (isinstance(argument, ast.Constant) and isinstance(argument.value, str)):
            break
        leading_strings.add(argument.value)
    return frozenset(leading_strings)


def _targets(statement: ast.stmt) -> list[str]:
    """Return the attributes and items that a statement sets, and the names that it updates."""
    match statement:
        case ast.AugAssign(target=target):
            return [ast.unparse(target)]
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.BinOp(left=ast.Name(id=operand))):
            return [name] if name == operand else []
        case ast.Assign(targets=targets) | ast.Delete(targets=targets):
            pass
        case ast.AnnAssign(target=target):
            targets = [target]
        case _:
            return []
    is_deleted = isinstance(statement, ast.Delete)
    return [ast.unparse(node) for node in targets if is_deleted or not isinstance(node, ast.Name)]


def constant_value(statement: ast.stmt) -> object:
    """Return the number or string that a statement gives to a constant, or None."""
    match statement:
        case ast.Assign(targets=[ast.Name()], value=value):
            return evaluate(value)
        case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value) if name.isupper():
            return evaluate(value)
    return None


def evaluate(node: ast.expr) -> object:
    """Return the value of an integer, a string or bytes, or None. `1 << 2` is 4."""
    match node:
        case ast.Constant(value=value) if type(value) in (int, str, bytes):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() as number)):
            return -number
        case ast.BinOp(
            left=ast.Constant(value=int() as left), right=ast.Constant(value=int() as right)
        ):
            function = _OPERATORS.get(type(node.op))
            return function(left, right) if function and right <= _LARGEST_EXPONENT else None
        case ast.BinOp(ast.Name(), ast.Add() | ast.LShift(), ast.Constant()):
            return ast.dump(node)  # two constants that are both `LAST + 1` are equal
    return None


def constants_beside(block: Block, names: set[str]) -> Block:
    """Return the constants that stand in one unbroken group with any of these names."""
    code = [node for node in block if not is_docstring(node)]
    found: Block = []
    for is_assignment, group in groupby(code, _is_assignment):
        nodes = list(group)
        if is_assignment and any(names.intersection(bound_names(node)) for node in nodes):
            found += nodes
    return found


def _is_assignment(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assign | ast.AnnAssign)
