"""Whether two pieces of code do the like, or their order shows, as far as their names can tell."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from patchkit.host.ast_walk import COMPOUND, Definition, statements
from patchkit.syntax.compare import same

_EXITS = (ast.Return, ast.Break, ast.Continue)
_Chain = tuple[str, ...]
"""`a.b[0].c` as ("a", "b", "c")."""
_Call = tuple[str, str]
"""A function's own name, and the text that is its first argument, as a flag is."""
_LOGGERS = {"logger", "logging", "print", "warnings"}


def why_order_matters(ours: list[ast.stmt], theirs: ast.stmt) -> str | None:
    # A check of ours may run on either side of other code, and ours may need a check of theirs.
    if _has(ours, _EXITS) or _has([theirs], (*_EXITS, ast.Raise, ast.Assert)):
        return "one can leave the block before the other runs"
    one, other = _Names(ours), _Names([theirs])
    if called := sorted(_effects(ours) & _calls([theirs]) | _effects([theirs]) & _calls(ours)):
        return f"both call: {', '.join(name for name, _ in called)}"
    alike = one.methods & other.methods  # two flags on one parser go in either order
    return _both_use([*one.changes_for(other, alike), *other.changes_for(one, alike)])


def _has(code: list[ast.stmt], kinds: tuple[type, ...]) -> bool:
    return any(isinstance(node, kinds) for node in _simple(code))


def doing_the_like(ours: list[ast.stmt], block: list[ast.stmt]) -> list[ast.stmt]:
    """The statements of a block that make a call of ours for its effect, or set what ours set."""
    own = list(_simple(ours))
    return [node for node in block if any(_does_the_like(mine, node) for mine in own)]


def _does_the_like(mine: ast.stmt, theirs: ast.stmt) -> bool:
    if attributes := _attributes_set(mine):
        return not attributes.isdisjoint(_attributes_set(theirs))
    call, other = _call_of(mine), _call_of(theirs)
    if not (call and other and _effects([mine]) & _calls([theirs]) and same(call.func, other.func)):
        return False
    # `rows.append(a)` and `rows.append(b)` are two things.
    one, two = ({ast.dump(node) for node in _arguments(each)} for each in (call, other))
    return not one or not two or not one.isdisjoint(two)


def _attributes_set(statement: ast.stmt) -> set[str]:
    targets = getattr(statement, "targets", [getattr(statement, "target", None)])
    return {ast.unparse(target) for target in targets if isinstance(target, ast.Attribute)}


def _arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def _call_of(statement: ast.stmt) -> ast.Call | None:
    value = getattr(statement, "value", None)
    value = value.value if isinstance(value, ast.Await) else value
    return value if isinstance(value, ast.Call) else None


def _simple(code: list[ast.stmt]) -> Iterator[ast.stmt]:
    nodes = (run.first for run in statements(ast.Module(code, []), nested=False))
    return (node for node in nodes if not isinstance(node, COMPOUND))


def _effects(code: list[ast.stmt]) -> set[_Call]:
    """The calls whose result is not used."""
    return _calls([node for node in _simple(code) if isinstance(node, ast.Expr)])


def _calls(code: list[ast.stmt]) -> set[_Call]:
    found = set()
    for call in filter(None, map(_call_of, _simple(code))):
        if (chain := _chain(call.func)) and chain[0] not in _LOGGERS:
            first = getattr(call.args[0], "value", None) if call.args else None
            found.add((chain[-1], first if isinstance(first, str) else ""))
    return found


def _both_use(chains: Iterable[_Chain]) -> str | None:
    names = ", ".join(sorted({".".join(it) for it in chains}))
    return f"both use: {names}" if names else None


@dataclass
class _Names:
    code: list[ast.stmt]
    used: set[_Chain] = field(default_factory=set)
    written: set[_Chain] = field(default_factory=set)
    methods: set[_Chain] = field(default_factory=set)
    """Called for their effect, which is taken to be on their object."""

    def __post_init__(self) -> None:
        nodes = [node for statement in self.code for node in ast.walk(statement)]
        inner = {id(it.value) for it in nodes if isinstance(it, ast.Attribute | ast.Subscript)}
        loops = (it.target for it in nodes if isinstance(it, ast.comprehension))
        own = {it.id for target in loops for it in ast.walk(target) if isinstance(it, ast.Name)}
        for node in nodes:
            chain = (node.name,) if isinstance(node, Definition) else _chain(node)
            if chain and chain[0] not in own and (id(node) not in inner):
                self.used.add(chain)
                if not isinstance(getattr(node, "ctx", None), ast.Load):
                    self.written.add(chain)
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                self.methods.add(_chain(node.value.func))

    def changes_for(self, other: "_Names", harmless: set[_Chain]) -> Iterator[_Chain]:
        objects = {it[:-1] for it in self.methods - harmless}
        for changed in (self.written | objects) - _TOO_WIDE:
            for used in other.used - _TOO_WIDE:
                if all(a == b for a, b in zip(changed, used, strict=False)):
                    yield min(changed, used, key=len)


_TOO_WIDE = {(), ("self",), ("logger",)}


def _chain(node: ast.AST) -> _Chain:
    match node:
        case ast.Name(id=name):
            return (name,)
        case ast.Subscript(value=value):
            return _chain(value)
        case ast.Attribute(value=value, attr=name) if start := _chain(value):
            return (*start, name)
    return ()
