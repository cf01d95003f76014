"""Whether the order of two pieces of code shows, as far as their names can tell."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from patchkit.syntax.walk import Definition, statements

_JUMPS = (ast.Return, ast.Raise, ast.Break, ast.Continue)
_Chain = tuple[str, ...]
"""`a.b[0].c` as ("a", "b", "c")."""


def why_order_matters(ours: list[ast.stmt], theirs: ast.stmt) -> str | None:
    if any(
        isinstance(it.first, _JUMPS)
        for it in statements(ast.Module([*ours, theirs], []), nested=False)
    ):
        return "one can leave the block before the other runs"
    one, other = _Names(ours), _Names([theirs])
    alike = one.methods & other.methods  # two flags on one parser go in either order
    return _both_use([*one.changes_for(other, alike), *other.changes_for(one, alike)])


def overwritten(ours: list[ast.stmt], theirs: ast.stmt) -> str | None:
    """Whether a simple statement of theirs sets a name that our code uses."""
    other = _Names([theirs] if isinstance(theirs, ast.Assign | ast.AugAssign) else [])
    return _both_use(other.changes_for(_Names(ours), set()))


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
