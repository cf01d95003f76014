"""Finds code that passes an argument or reads a member that the package certainly lacks.

That is how an incomplete backport fails: it compiles and imports, and raises at the first call.
Wherever the source leaves room for doubt, the code passes.

That includes classes with a base from another package (such as `nn.Module`), functions with an
unknown decorator, names that may be set at run time, and code that catches the error.
"""

import ast
from collections.abc import Collection, Iterator
from itertools import chain

from patchkit.host.ast_walk import Function, attributes_set_by
from patchkit.host.tree.mentions import Use, lines_using
from patchkit.linediff import hunks
from patchkit.syntax.outline import NodeFilter, everything, overlapping
from patchkit.verify.feature_tests import is_guarded
from patchkit.verify.findings import Finding
from patchkit.verify.members import Members
from patchkit.verify.references import references
from patchkit.verify.scopes import Scope, last_name
from patchkit.verify.signatures import Signature, function_signature, signature_of
from patchkit.verify.symbols import Instance, Method, Subclass, Symbols, Value
from patchkit.workspace import Workspace

# Functions that pass their other arguments on to the first one.
_FORWARDERS = {"functools.partial", "asyncio.to_thread"}
_COPIERS = {"dataclasses.replace", "msgspec.structs.replace"}


def usage_faults(
    workspace: Workspace, local: Collection[str] = ()
) -> Iterator[tuple[str, Finding]]:
    """The faults in the changed lines, and in other code that uses what those lines defined.

    `local` has the paths whose changes are known to leave every definition as it was.
    """
    workspace = workspace.for_searching()
    after, before = _Checker(workspace), _Checker(workspace.without_changes())
    lines = {path: changed_lines(path, workspace) for path in workspace.modules()}
    workspace.tree.prefetch(name for path in lines for name in _imported(path, after.symbols))
    names: dict[str, Use] = {}
    for path in (path for path in lines if path not in local):
        for name, use in _narrowed_names(path, after, before):
            names[name] = use if names.get(name, use) == use else "any"
    for path, using in _lines_using(names, workspace).items() if names else ():
        lines[path] = sorted({*lines.get(path, ()), *using})
        for fault in _shifted_arguments(path, using, before, after):
            yield path, fault
    for path, numbers in lines.items():
        if found := dict(after.faults(path, overlapping(numbers))):
            known = dict(before.faults(workspace.origin(path).path, everything))
            for message, line in found.items():
                if message not in known:
                    yield path, Finding(message, line)


def _lines_using(names: dict[str, Use], workspace: Workspace) -> dict[str, list[int]]:
    """The lines of each module that may use these names, once the changes are made."""
    found = workspace.tree.lines_using(names)
    # In a changed module, a lost name may have moved into another scope.
    own: dict[str, Use] = names | {name: "any" for name in names if names[name] == "attribute"}
    found |= {path: lines_using(own, workspace[path] or b"") for path in workspace.modules()}
    using = {path: lines for path, lines in found.items() if lines}
    workspace.tree.prefetch(paths=using)
    return using


def _shifted_arguments(
    path: str, lines: list[int], before: "_Checker", after: "_Checker"
) -> Iterator[Finding]:
    """Unchanged calls whose positional arguments would go to other parameters than they did."""
    calls = list(after.positional_calls(path, overlapping(lines)))
    if not (old := before.symbols.file(path) if calls else None):
        return
    callees = {last_name(call) for call, _, _ in calls}
    old_calls = before.positional_calls(path, old.mentioning(*callees), callees)
    old_parameters = {(name, ast.unparse(call)): was for call, name, was in old_calls}
    for call, name, parameters in calls:
        previous = old_parameters.get((name, ast.unparse(call)), ())
        for argument, was, now in zip(call.args, previous, parameters, strict=False):
            # A patch may rename a parameter, or reorder them to match the callers.
            if was != now and was in parameters and last_name(argument) != now:
                what = f"{name} would get `{ast.unparse(argument)}` as {now}, and not as {was}"
                yield Finding(what, call.lineno)
                break


def changed_lines(path: str, workspace: Workspace) -> list[int]:
    """The numbers of the new lines. Where lines were only removed, the next one counts."""
    old, new = workspace.origin(path).content or b"", workspace[path] or b""
    changes = hunks(old.splitlines(), new.splitlines())
    return [index + 1 for hunk in changes for index in hunk.new or [hunk.new.start]]


def _imported(path: str, symbols: Symbols) -> Iterator[str]:
    if module := symbols.file(path):
        tree, only = module.outline.tree, module.mentioning("import")
        for reference in references(tree, path, symbols.workspace, only=only):
            yield from (reference.module, str(reference))


def _narrowed_names(path: str, after: "_Checker", before: "_Checker") -> Iterator[tuple[str, Use]]:
    """The members that a module loses, and its functions and classes that accept fewer calls.

    Each comes with the uses that may break. To call a module's lost name, another module must
    import it, which the check of names reports.
    """
    old, new = before.symbols.file(path), after.symbols.file(path)
    if not (old and new):
        return
    pairs = [(old, new)]
    while pairs:
        old, new = pairs.pop()
        removed = old.bindings.keys() - new.bindings.keys() - {"*"}
        yield from ((name, "any" if old.is_class else "attribute") for name in removed)
        gains_constructor = "__init__" in new.bindings.keys() - old.bindings.keys()
        if old.is_class:
            yield from ((name, "any") for name in _removed_attributes(old, new))
            if removed or gains_constructor or _required_fields(new) - _required_fields(old):
                yield new.name, "any"
            elif _is_reordered(old, new) and signature_of(new, after.symbols):
                yield new.name, "positional call"
        for name in old.bindings.keys() & new.bindings.keys():
            match old.bindings[name], new.bindings[name]:
                case [ast.ClassDef() as was], [ast.ClassDef() as now]:
                    if old.outline.lines_of(was) != new.outline.lines_of(now):
                        pairs.append((old.child(was), new.child(now)))
                case [was], [now] if isinstance(was, Function) and isinstance(now, Function):
                    wide, narrow = function_signature(was), function_signature(now)
                    if not narrow.accepts_all_of(wide):
                        in_old_order = narrow._replace(positional=wide.positional)
                        called = new.name if name == "__init__" else name
                        is_reordered = in_old_order.accepts_all_of(wide)
                        yield called, "positional call" if is_reordered else "any"


def _removed_attributes(old: Scope, new: Scope) -> set[str]:
    before, after = _methods(old), _methods(new)
    lost, gained = (
        {name for text in one.keys() - other for name, _ in attributes_set_by(one[text])}
        for one, other in ((before, after), (after, before))
    )
    return {name for name in lost - gained if not new.assignments(name)}


def _methods(cls: Scope) -> dict[str, Function]:
    """A class's methods, by their text."""
    methods = (node for node in cls.node.body if isinstance(node, Function))
    return {"".join(cls.outline.lines_of(method)): method for method in methods}


def _is_reordered(old: Scope, new: Scope) -> bool:
    return _fields(new)[: len(_fields(old))] != _fields(old)


def _fields(cls: Scope) -> list[str]:
    return [name for name, [node, *_] in cls.bindings.items() if isinstance(node, ast.AnnAssign)]


def _required_fields(cls: Scope) -> set[str]:
    return {
        name
        for name, [node, *_] in cls.bindings.items()
        if isinstance(node, ast.AnnAssign) and node.value is None
    }


class _Checker:
    """Checks the calls and attribute reads in one version of the package."""

    def __init__(self, workspace: Workspace) -> None:
        self.symbols = Symbols(workspace)
        self._members = Members(self.symbols)
        self._workspace = workspace

    def faults(self, path: str, only: NodeFilter) -> Iterator[tuple[str, int]]:
        """Each fault's message and line."""
        module = self.symbols.file(path) if self._workspace.tree.is_module(path) else None
        for node, scope in module.walk(only) if module else ():
            match node:
                case ast.Call() as use:
                    fault = self._wrong_call(use, scope)
                case (ast.Attribute(ctx=ast.Load()) as use) | ast.AugAssign(
                    target=ast.Attribute() as use
                ):
                    fault = self._missing_member(use, scope)
                case _:
                    continue
            if fault and not is_guarded(use, scope, self.symbols):
                yield fault, use.lineno

    def positional_calls(
        self, path: str, only: NodeFilter, callees: set[str] | None = None
    ) -> Iterator[tuple[ast.Call, str, list[str]]]:
        """Each call with positional arguments, with its callee's name and positional parameters."""
        module = self.symbols.file(path) if self._workspace.tree.is_module(path) else None
        for node, scope in module.walk(only) if module else ():
            if not (isinstance(node, ast.Call) and node.args):
                continue
            if callees is None or last_name(node) in callees:
                called = self._called(node.func, scope)
                callee = called.of if isinstance(called, Subclass) else called
                if isinstance(callee, Scope | Method) and (
                    signature := signature_of(callee, self.symbols)
                ):
                    definition = callee.function if isinstance(callee, Method) else callee
                    yield node, self._label(definition), signature.positional

    def _wrong_call(self, call: ast.Call, scope: Scope) -> str | None:
        wrapper = self.symbols.imported_name(call.func, scope) if call.args else None
        if wrapper in _FORWARDERS:
            called = self._called(call.args[0], scope)
            return self._mismatch(called, _with_more_arguments(call.args[1:], call))
        if wrapper in _COPIERS:
            record = self.symbols.value(call.args[0], scope)
            called = Subclass(record.of) if isinstance(record, Instance) else None
            return self._mismatch(called, _with_more_arguments([], call))
        return self._mismatch(self._called(call.func, scope), call)

    def _mismatch(self, called: Value, call: ast.Call) -> str | None:
        if called is None or isinstance(called, Instance):
            return None
        callee = called.of if isinstance(called, Subclass) else called
        signature = signature_of(callee, self.symbols)
        if not (mismatch := signature and signature.mismatch(call)):
            return None
        if not all(other and other.mismatch(call) for other in self._overrides(called)):
            return None
        definition = callee.function if isinstance(callee, Method) else callee
        if self._members.may_be_set(definition.name):
            return None
        return f"{self._label(definition)} {mismatch}"

    def _overrides(self, called: Scope | Subclass | Method) -> Iterator[Signature | None]:
        """The signatures of what the call may reach instead, such as a subclass's method."""
        match called:
            case Subclass(of=cls):
                if self._members.has_subclasses_elsewhere(cls):
                    yield None
                yield from (signature_of(other, self.symbols) for other in self.symbols.family(cls))
            case Method(function=function, owner=Instance(of=cls) | Subclass(of=cls) as owner):
                is_loose = isinstance(owner, Instance) and not owner.is_certain
                unrelated = self._members.classes_with(function.name) if is_loose else ()
                for other in chain(unrelated, self.symbols.family(cls)):
                    method = self.symbols.member(type(owner)(other), function.name)
                    is_replaced = self._members.assigns(other, function.name)
                    if isinstance(method, Method) and not is_replaced:
                        yield signature_of(method, self.symbols)
                    else:
                        yield None

    def _called(self, node: ast.expr, scope: Scope) -> Value:
        match node:
            case ast.Attribute(value=ast.Call(func=ast.Name(id="super"), args=[]), attr=name):
                cls = scope.parent
                if scope.decorators or scope.name.endswith("subclass__"):
                    return None
                # With several bases, another class may come next in the lookup.
                if not (cls and isinstance(cls.node, ast.ClassDef) and len(cls.node.bases) == 1):
                    return None
                base = self.symbols.mro(cls)[1]
                return (
                    self.symbols.member(Instance(base), name) if isinstance(base, Scope) else None
                )
        return self.symbols.value(node, scope)

    def _missing_member(self, node: ast.Attribute, scope: Scope) -> str | None:
        if node.attr.startswith("__"):  # Python provides many of these, and mangles the others
            return None
        match owner := self.symbols.value(node.value, scope):
            case (
                Instance(of=definition)
                | Subclass(of=definition)
                | (Scope(node=ast.Module() | ast.ClassDef()) as definition)
            ) if self._members.lacks(owner, node.attr):
                return f"{self._label(definition)} has no member {node.attr}"
        return None

    def _label(self, scope: Scope) -> str:
        if scope.parent is None:
            return self._workspace.tree.module_of(scope.path)
        return f"{self._label(scope.parent)}.{scope.name}"


def _with_more_arguments(positional: list[ast.expr], call: ast.Call) -> ast.Call:
    """A call with these arguments, the given call's keywords, and an unknown `**rest`."""
    return ast.Call(call.func, positional, [*call.keywords, ast.keyword(None, ast.Name("rest"))])
