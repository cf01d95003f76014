"""Whether a module or a class certainly lacks a member, however the package might add one."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from patchkit.host.ast_walk import is_docstring, own_nodes, statements
from patchkit.syntax.outline import NodeFilter
from patchkit.verify.references import module_exists
from patchkit.verify.scopes import Scope, last_name
from patchkit.verify.signatures import has_fields
from patchkit.verify.symbols import Instance, Subclass, Symbols

_MEANT_AS_A_BASE = re.compile("Mixin|Base|Abstract|^Test")
_TEST_SUPPORT = re.compile("/test(s|ing)?/")
_PLAIN_DECORATORS = {"config", "dataclass", "final", "total_ordering", "unique"}
# Another class's method, called on this object, may give it that class's attributes.
_BORROWS_A_METHOD = re.compile(rb"\b[A-Z]\w*\.\w+\(\s*self\b[^.]|\n +\w+ = [A-Z]\w*\.\w+\r?\n")
_DYNAMIC_ACCESS = re.compile(rb"setattr|__dict__|__slots__|__getattr__|\b(?:globals|vars|exec)\(")
_DYNAMIC_GLOBALS = re.compile(rb"\b(?:globals|locals|exec)\(|sys\.modules\[__name__\]")
# `setattr(target, name, ...)` with a computed name, or a write to the target's `__dict__`.
_DYNAMIC_STORE = re.compile(
    rb"setattr(?:__)?\(\s*(?P<target>\w+),\s*(?P<name>\w+)"
    rb"|(?:vars\((?P<by_vars>\w+)\)|\b(?P<by_dict>\w+)\.__dict__)(?:\.update|\[)"
)
_FUNCTION_HEADER = re.compile(rb"def (\w+)\((.*?)\)[^\n]*:", re.DOTALL)


class Members:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols, self._workspace = symbols, symbols.workspace
        self.may_be_set = cache(self._may_be_set)
        self._setters = cache(self._find_setters)

    def lacks(self, owner: Scope | Instance | Subclass, name: str) -> bool:
        if isinstance(owner, Scope) and not owner.is_class:
            return self._module_lacks(owner, name) and not self.may_be_set(name)
        cls = owner if isinstance(owner, Scope) else owner.of
        is_instance = isinstance(owner, Instance)
        if not self._class_lacks(cls, name, is_instance):
            return False
        family = self._symbols.family(cls)
        if self.has_subclasses_elsewhere(cls):
            return False
        if not all(self._class_lacks(subclass, name, is_instance) for subclass in family[1:]):
            return False
        # `cls` may be a class outside the package that mixes this one with another of its classes.
        may_be_another_class = isinstance(owner, Subclass) or (
            isinstance(owner, Instance)
            and (not owner.is_certain or _BORROWS_A_METHOD.search(cls.source))
        )
        if may_be_another_class and any(self.classes_with(name)):
            return False
        if self.may_be_set(name):
            return False
        return not any(self._may_be_filled(member, name) for member in family)

    def has_subclasses_elsewhere(self, cls: Scope) -> bool:
        """Whether it is a base class that only other packages inherit from."""
        is_base = _MEANT_AS_A_BASE.search(cls.name) or _TEST_SUPPORT.search(cls.path)
        return bool(is_base) and len(self._symbols.family(cls)) == 1

    def assigns(self, cls: Scope, name: str) -> bool:
        """Whether the class assigns to an attribute of this name, on any object."""
        return f".{name}".encode() in cls.source and any(
            _assignments(cls.node, name, cls.mentioning(name))
        )

    def classes_with(self, name: str) -> Iterator[Scope]:
        """The classes that have this member, other than as a copy: `self.size = args.size`."""
        defines = re.compile(rf"(?:def |self\.| ){name} *[(:=,]".encode())
        for cls in self._symbols.classes_near({name}, defines):
            assignments = (statement for statement, _ in cls.assignments(name))
            if name in cls.bindings or not all(_is_copy(node, name) for node in assignments):
                yield cls

    def _module_lacks(self, module: Scope, name: str) -> bool:
        if name in module.bindings or "*" in module.bindings:
            return False
        if not all(map(_is_table_lookup, module.bindings.get("__getattr__", ()))):
            return False
        submodule = f"{self._workspace.tree.module_of(module.path)}.{name}"
        return not (
            _DYNAMIC_GLOBALS.search(module.source)
            or f"{name} :=".encode() in module.source
            or module_exists(submodule, self._workspace)
        )

    def _class_lacks(self, cls: Scope, name: str, is_instance: bool) -> bool:
        for base in self._symbols.lookup_order(cls):
            if base is None:
                return False
            if isinstance(base, Scope):
                members = (name, "__getattr__", "__getattribute__")
                if any(own in base.bindings or base.assignments(own) for own in members):
                    return False
                if self.assigns(base, name) or not base.decorators <= _PLAIN_DECORATORS:
                    return False
            elif name in dir(base) or name in ("name", "value") or name.endswith("_"):
                return False  # an enum's members have more attributes than their class lists
            elif not is_instance and hasattr(type(base), name):
                return False
        return is_instance or not hasattr(type, name)

    def _may_be_filled(self, cls: Scope, name: str) -> bool:
        """Whether its objects may get the attribute through `setattr` or `__dict__`."""
        if has_fields(cls, self._symbols) or "config" in cls.decorators:
            return False  # code that fills a record by name sets the declared fields
        bases = [base for base in self._symbols.mro(cls) if isinstance(base, Scope)]
        if any("__slots__" in base.bindings for base in bases):
            return True
        modules = {base.path: base.source for base in bases}
        modules.update(self._symbols.mentioning({cls.name}))
        setters = self._setters()
        for path, content in modules.items():
            may_set = _DYNAMIC_ACCESS.search(content) or any(
                f"{setter}(".encode() in content for setter in setters
            )
            module = self._symbols.file(path) if may_set else None
            for target, scope in _dynamic_targets(module, setters, name) if module else ():
                value = self._symbols.value(target, scope)
                if isinstance(value, Instance | Subclass):
                    value = value.of
                if value in bases:
                    return True
        return False

    def _find_setters(self) -> dict[str, bool]:
        """The functions that set attributes by name on one of their parameters.

        Each maps to whether its caller passes the attribute's name.
        """
        setters: dict[str, bool] = {}
        for _, content in self._symbols.mentioning({"setattr", "__setattr__", "__dict__", "vars"}):
            for store in _DYNAMIC_STORE.finditer(content):
                target = store["target"] or store["by_vars"] or store["by_dict"]
                header = _FUNCTION_HEADER.match(content, content.rfind(b"def ", 0, store.start()))
                # With an annotation, the parameter's class is known inside the function.
                unannotated = rb"(?:^|,)\s*%s\s*(?:[,=]|$|: *(?:Any|object)\b)" % target
                if header and target != b"self" and re.search(unannotated, header[2]):
                    function, parameters = header[1].decode(), re.findall(rb"\w+", header[2])
                    setters[function] = setters.get(function, True) and store["name"] in parameters
        return setters

    def _may_be_set(self, name: str) -> bool:
        """Whether any code in the package may set this attribute from outside, or tests for it."""
        quoted = rf"""["'](?:[\w.:]*[.:])?{name}["']""".encode()
        assigned = rf"\.{name}\b *(?:[,)\]].*|:.*)?(?:=[^=]|:| in )".encode()
        for path, content in self._symbols.mentioning({name}):
            if re.search(quoted, content) and _DYNAMIC_ACCESS.search(content):
                return True
            if re.search(rb"(?:has|get)attr\([^()]*(?:\(\))?[^()]*" + quoted, content):
                return True
            if re.search(assigned, content) and self._assigns_from_outside(name, path, content):
                return True
        return False

    def _assigns_from_outside(self, name: str, path: str, content: bytes) -> bool:
        """Whether a module assigns this attribute, other than a class on its own `self`."""
        with suppress(SyntaxError):
            outline = self._workspace.outline(path, content)
            only = outline.mentioning([name])
            return any(
                not (isinstance(statement, ast.ClassDef) and ast.unparse(target.value) == "self")
                for statement in filter(only, outline.tree.body)
                for target in _assignments(statement, name, only)
            )
        return True


def _assignments(code: ast.AST, name: str, only: NodeFilter) -> Iterator[ast.Attribute]:
    """The targets that create an attribute of this name. `+=` needs it to exist already."""
    for statement in (code, *(stmts.first for stmts in statements(code, only=only))):
        if not isinstance(statement, ast.AugAssign):
            for node in own_nodes(statement):
                match node:
                    case ast.Attribute(attr=attribute, ctx=ast.Store()) if attribute == name:
                        yield node


def _dynamic_targets(
    module: Scope, setters: dict[str, bool], name: str
) -> Iterator[tuple[ast.expr, Scope]]:
    """The objects that a module may set the attribute on by name, each with its scope."""
    for node, scope in module.walk(module.mentioning("setattr", "vars", "__dict__", *setters)):
        match node:
            case ast.Call(func=ast.Name(id="setattr"), args=[_, ast.Constant(), _]):
                pass
            case ast.Call(func=ast.Name(id="setattr" | "vars"), args=[target, *_]):
                yield target, scope
            case ast.Attribute(value=target, attr="__dict__"):
                yield target, scope
            case ast.Call(func=ast.Attribute(value=target, attr="__setattr__"), args=arguments):
                for candidate in (target, *arguments[:1], ast.Name("self")):
                    yield candidate, scope
            case ast.Call(func=function) if last_name(function) in setters:
                arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
                literals = [part.value for part in arguments if isinstance(part, ast.Constant)]
                names = [literal for literal in literals if isinstance(literal, str)]
                if name in names or not (names and setters[last_name(function)]):
                    yield from ((argument, scope) for argument in arguments)


def _is_copy(assignment: ast.stmt, name: str) -> bool:
    value = getattr(assignment, "value", None)
    return value is not None and f".{name}" in ast.unparse(value)


def _is_table_lookup(getter: ast.AST) -> bool:
    """Whether a module's `__getattr__` only serves names that are spelled out, as in vllm.envs."""
    match [node for node in getattr(getter, "body", ()) if not is_docstring(node)]:
        case [ast.If(test=ast.Compare(ops=[ast.In() | ast.Eq()]), orelse=[]), ast.Raise()]:
            return True
    return False
