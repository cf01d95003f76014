"""Code that passes an argument or reads a member that the package certainly lacks.

That is how an incomplete backport fails: it compiles and imports, and raises at the first call.
Wherever the source leaves room for doubt, the code passes.
"""

import ast
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain

from patchkit.host.ast_walk import Definition, Function, is_docstring, is_type_checking
from patchkit.linediff import hunks
from patchkit.verify.findings import Finding
from patchkit.verify.references import expects, module_exists, references
from patchkit.verify.signatures import has_fields, signature_of
from patchkit.verify.symbols import Instance, Method, Scope, Symbols
from patchkit.workspace import Workspace

_Sieve = Callable[[int, int], bool]
"""Whether anything from a first line to a last is to be checked."""

_HAS_VARIABLES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_USED = re.compile(rb"(?<=\.)\w+|\b\w+(?=\()")
_MEANT_AS_A_BASE = re.compile("Mixin|Base|Abstract|^Test")
_PLAIN_DECORATORS = {"config", "dataclass", "final", "total_ordering", "unique"}
# Another class's method, run on this object, may give it that class's attributes.
_BORROWS = re.compile(rb"\b[A-Z]\w*\.\w+\(\s*self\b[^.]|\n +\w+ = [A-Z]\w*\.\w+\r?\n")
_ASKS_FIRST = re.compile(r"hasattr|getattr|isinstance|signature|version", re.IGNORECASE)
_SETS_BY_NAME = re.compile(rb"setattr|__dict__|__slots__|__getattr__|\b(?:globals|vars|exec)\(")
_REPLACES_ITS_NAMES = re.compile(rb"\b(?:globals|locals|exec)\(|sys\.modules\[__name__\]")


def usage_faults(workspace: Workspace) -> Iterator[tuple[str, Finding]]:
    """Those of the changed lines, and of other code that uses what those lines defined."""
    workspace = workspace.unrecorded()
    after, before = _Checker(workspace), _Checker(workspace.as_live())
    lines = {path: _changed_lines(path, workspace) for path in workspace.modules()}
    workspace.tree.expect(name for path in lines for name in _imported(path, after.symbols))
    if names := {name for path in lines for name in _redefined(path, after, before)}:
        words = {name.encode() for name in names}
        for path, content in after.symbols.mentioning(names):
            numbered = enumerate(content.splitlines(), 1)
            using = (number for number, line in numbered if words & {*_USED.findall(line)})
            lines[path] = sorted({*lines.get(path, ()), *using})
    for path, numbers in lines.items():
        if found := dict(after.faults(path, _touching(numbers))):
            known = dict(before.faults(workspace.origin(path).path, lambda first, last: True))
            yield from ((path, Finding(*fault)) for fault in found.items() if fault[0] not in known)


def _changed_lines(path: str, workspace: Workspace) -> list[int]:
    """Where lines were only removed, the one that follows counts."""
    old, new = workspace.origin(path).content or b"", workspace[path] or b""
    changes = hunks(old.splitlines(), new.splitlines())
    return [index + 1 for hunk in changes for index in hunk.new or [hunk.new.start]]


def _touching(lines: list[int]) -> _Sieve:
    return lambda first, last: bisect_left(lines, first) < bisect_left(lines, last + 1)


def _imported(path: str, symbols: Symbols) -> Iterator[str]:
    if module := symbols.file(path):
        assert isinstance(module.node, ast.Module)
        for reference in references(module.node, path, symbols.workspace):
            yield from (reference.module, str(reference))


def _redefined(path: str, after: "_Checker", before: "_Checker") -> Iterator[str]:
    """The members that a module loses, and its functions and classes that lose a parameter."""
    old, new = before.symbols.file(path), after.symbols.file(path)
    if not (old and new):
        return
    removed_lines = set(old.source.splitlines()) - set(new.source.splitlines())
    removes_attributes = any(b"self." in line for line in removed_lines)
    pairs = [(old, new)]
    while pairs:
        old, new = pairs.pop()
        yield from old.bindings.keys() - new.bindings.keys() - {"*"}
        if old.is_class and removes_attributes:
            yield from old.attributes.keys() - new.attributes.keys()
        for name in old.bindings.keys() & new.bindings.keys():
            match old.bindings[name], new.bindings[name]:
                case [ast.ClassDef() as was], [ast.ClassDef() as now]:
                    pairs.append((old.child(was), new.child(now)))
                    if old.child(was).bindings.keys() - new.child(now).bindings.keys():
                        yield name
                case [was], [now] if isinstance(was, Function) and isinstance(now, Function):
                    if _parameters(was) - _parameters(now):
                        yield new.name if name == "__init__" else name


def _parameters(function: Function) -> set[str]:
    return {node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)}


def _sites(node: ast.AST, scope: Scope, sieve: _Sieve) -> Iterator[tuple[ast.expr, Scope]]:
    """Calls and attribute reads, less those that the code itself expects may fail."""
    waiting = [(child, scope) for child in ast.iter_child_nodes(node)]
    while waiting:
        node, scope = waiting.pop()
        if isinstance(node, ast.stmt | ast.expr):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            if not sieve(first, node.end_lineno or first) or _is_guarded(node):
                continue
        if isinstance(node, _HAS_VARIABLES) and not isinstance(scope.node, Function):
            continue
        if isinstance(node, ast.Call) or (
            isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
        ):
            yield node, scope
        for name, value in ast.iter_fields(node):
            inner = scope.child(node) if name == "body" and isinstance(node, Definition) else scope
            if name not in ("annotation", "returns"):
                children = value if isinstance(value, list) else [value]
                waiting += [(child, inner) for child in children if isinstance(child, ast.AST)]


def _is_guarded(node: ast.AST) -> bool:
    if isinstance(node, ast.If | ast.IfExp):
        return is_type_checking(node) or bool(_ASKS_FIRST.search(ast.unparse(node.test)))
    if isinstance(node, ast.BoolOp):
        return bool(_ASKS_FIRST.search(ast.unparse(node.values[0])))
    return expects(node, "AttributeError", "TypeError")


class _Checker:
    def __init__(self, workspace: Workspace) -> None:
        self.symbols = Symbols(workspace)
        self._workspace = workspace
        self._families: dict[Scope, list[Scope]] = {}
        self._may_be_set: dict[str, bool] = {}

    def faults(self, path: str, sieve: _Sieve) -> Iterator[tuple[str, int]]:
        module = self.symbols.file(path) if self._workspace.tree.is_module(path) else None
        for node, scope in _sites(module.node, module, sieve) if module else ():
            if isinstance(node, ast.Call):
                fault = self._wrong_call(node, scope)
            else:
                assert isinstance(node, ast.Attribute)
                fault = self._missing_member(node, scope)
            if fault:
                yield fault, node.lineno

    def _wrong_call(self, call: ast.Call, scope: Scope) -> str | None:
        called = self._called(call.func, scope)
        if not isinstance(called, Scope | Method):
            return None
        signature = signature_of(called, self.symbols)
        if not (mismatch := signature and signature.mismatch(call)):
            return None
        function = called.function if isinstance(called, Method) else called
        if isinstance(called, Method) and isinstance(called.owner, Instance):
            others = () if called.owner.is_certain else self._classes_with(function.name)
            for cls in chain(others, self._family(called.owner.of)):
                method = self.symbols.member(Instance(cls), function.name)
                other = signature_of(method, self.symbols) if isinstance(method, Method) else None
                if not (other and other.mismatch(call)) or self._stores(cls, function.name):
                    return None
        if self._is_set_from_outside(function.name):
            return None
        return f"{self._label(function)} {mismatch}"

    def _called(self, node: ast.expr, scope: Scope) -> Scope | Method | Instance | None:
        match node:
            case ast.Attribute(value=ast.Call(func=ast.Name(id="super"), args=[]), attr=name):
                cls = scope.parent
                if (
                    not (cls and cls.is_class)
                    or scope.decorators
                    or scope.name.endswith("subclass__")
                ):
                    return None
                # With several bases, here or in a subclass, another class may come next.
                bases = self.symbols.lineage(cls)[1:2] if len(vars(cls.node)["bases"]) == 1 else []
                base = next((base for base in bases if isinstance(base, Scope)), None)
                return base and self.symbols.member(Instance(base), name)
        return self.symbols.value(node, scope)

    def _missing_member(self, node: ast.Attribute, scope: Scope) -> str | None:
        name = node.attr
        if name.startswith("__"):  # Python gives objects many of these, and mangles the others
            return None
        match value := self.symbols.value(node.value, scope):
            case Scope(node=ast.Module()) as owner:
                is_lacking = self._module_lacks(owner, name)
            case Instance(of=owner) | (Scope(node=ast.ClassDef()) as owner):
                is_lacking = self._family_lacks(owner, name)
            case _:
                return None
        if (
            is_lacking
            and isinstance(value, Instance)
            and (not value.is_certain or _BORROWS.search(owner.source))
        ):
            is_lacking = not any(self._classes_with(name))
        if is_lacking and not self._is_set_from_outside(name):
            return f"{self._label(owner)} has no member {name}"
        return None

    def _module_lacks(self, module: Scope, name: str) -> bool:
        workspace = self._workspace
        if name in module.bindings or "*" in module.bindings:
            return False
        if not all(map(_only_looks_up, module.bindings.get("__getattr__", ()))):
            return False
        return not (
            _REPLACES_ITS_NAMES.search(module.source)
            or f"{name} :=".encode() in module.source
            or module_exists(f"{workspace.tree.module_of(module.path)}.{name}", workspace)
        )

    def _family_lacks(self, cls: Scope, name: str) -> bool:
        if not self._class_lacks(cls, name):
            return False
        heirs = self._family(cls)[1:]
        if not heirs and _MEANT_AS_A_BASE.search(cls.name):
            return False  # its subclasses are in other packages
        return all(self._class_lacks(heir, name) for heir in heirs)

    def _class_lacks(self, cls: Scope, name: str) -> bool:
        lineage = self.symbols.lineage(cls)
        classes = [base for base in lineage if isinstance(base, Scope)]
        for base in lineage:
            if isinstance(base, Scope):
                own = {*base.bindings, *base.attributes}
                if not own.isdisjoint({name, "__getattr__", "__getattribute__"}):
                    return False
            elif base is None or name in dir(base) or name in ("name", "value") or name[-1] == "_":
                return False  # an enum's members have more than their class shows
        for base in classes:
            if self._stores(base, name) or not base.decorators <= _PLAIN_DECORATORS:
                return False
        # A record that sets its attributes by name sets its fields. Another class may set any.
        is_record = has_fields(cls, self.symbols) or "config" in cls.decorators
        return is_record or not any(
            _SETS_BY_NAME.search(ast.unparse(base.node).encode()) for base in classes
        )

    def _stores(self, cls: Scope, name: str) -> bool:
        return f".{name}".encode() in cls.source and any(
            isinstance(node, ast.Attribute) and node.attr == name and _is_store(node)
            for node in ast.walk(cls.node)
        )

    def _classes_with(self, name: str) -> Iterator[Scope]:
        """Any class that has this member, other than as a copy: `self.size = args.size`."""
        defines = re.compile(rf"(?:def |self\.| ){name} *[(:=,]".encode())
        for cls in self.symbols.classes_near({name}, defines):
            values = (
                getattr(statement, "value", None) for statement, _ in cls.attributes.get(name, ())
            )
            if name in cls.bindings or any(
                not (value and f".{name}" in ast.unparse(value)) for value in values
            ):
                yield cls

    def _family(self, cls: Scope) -> list[Scope]:
        if cls not in self._families:
            self._families[cls] = self.symbols.family(cls)
        return self._families[cls]

    def _is_set_from_outside(self, name: str) -> bool:
        """Whether any code of the package may give some object this attribute, or asks for it."""
        if name not in self._may_be_set:
            self._may_be_set[name] = any(
                self._may_set(name, path, content)
                for path, content in self.symbols.mentioning({name})
            )
        return self._may_be_set[name]

    def _may_set(self, name: str, path: str, content: bytes) -> bool:
        quoted = rf"""["'](?:[\w.:]*[.:])?{name}["']""".encode()
        if re.search(rb"(?:has|get|set)attr\([^()]*(?:\(\))?[^()]*" + quoted, content):
            return True
        if re.search(quoted, content) and _SETS_BY_NAME.search(content):
            return True
        if not re.search(rf"\.{name}\b *(?:[,)\]].*|:.*)?(?:=[^=]|:| in )".encode(), content):
            return False
        with suppress(SyntaxError):
            return any(_foreign_stores(self._workspace.syntax(path, content, cached=False), name))
        return True

    def _label(self, scope: Scope) -> str:
        if scope.parent is None:
            return self._workspace.tree.module_of(scope.path)
        return f"{self._label(scope.parent)}.{scope.name}"


def _is_store(node: ast.Attribute) -> bool:
    return isinstance(node.ctx, ast.Store)


def _foreign_stores(tree: ast.Module, name: str) -> Iterator[ast.Attribute]:
    """Assignments to an attribute of this name, other than a class's own to `self`."""
    for statement in tree.body:
        for node in ast.walk(statement):
            if isinstance(node, ast.Attribute) and node.attr == name and _is_store(node):
                is_own = isinstance(statement, ast.ClassDef) and ast.unparse(node.value) == "self"
                if not is_own:
                    yield node


def _only_looks_up(getter: ast.AST) -> bool:
    """Whether a module's `__getattr__` gives only names that are written down, as vllm.envs's."""
    match [node for node in getattr(getter, "body", ()) if not is_docstring(node)]:
        case [ast.If(test=ast.Compare(ops=[ast.In() | ast.Eq()]), orelse=[]), ast.Raise()]:
            return True
    return False
