"""Whether a function or a class accepts the arguments of a call."""

import abc
import ast
import re
from collections import Counter
from typing import NamedTuple

from patchkit.host.ast_walk import Function
from patchkit.verify.scopes import Scope, last_name
from patchkit.verify.symbols import TRANSPARENT, Instance, Method, Symbols


class Signature(NamedTuple):
    positional: list[str]
    keywords: set[str]
    required: list[str]
    takes_more_positional: bool = False
    takes_more_keywords: bool = False

    def mismatch(self, call: ast.Call) -> str | None:
        """Why the call would raise a TypeError, worded to follow the function's name."""
        keywords = [keyword.arg for keyword in call.keywords]
        for name in filter(None, keywords):
            if name not in self.keywords and not self.takes_more_keywords:
                return f"takes no keyword {name}"
        count = sum(not isinstance(argument, ast.Starred) for argument in call.args)
        if count > len(self.positional) and not self.takes_more_positional:
            return f"is given {count} positional arguments, and takes {len(self.positional)}"
        if count == len(call.args) and None not in keywords:
            given = {*self.positional[:count], *keywords}
            if missing := [name for name in self.required if name not in given]:
                return f"needs the argument {missing[0]}"
        return None

    def accepts_all_of(self, other: "Signature") -> bool:
        """Whether every call that fits the other signature fits this one."""
        return (
            self.keywords >= other.keywords
            and set(self.required) <= set(other.required)
            and self.positional[: len(other.positional)] == other.positional
            and self.takes_more_positional >= other.takes_more_positional
            and self.takes_more_keywords >= other.takes_more_keywords
        )


def signature_of(called: Scope | Method, symbols: Symbols) -> Signature | None:
    """None where a decorator, a metaclass or a base from another package may change it."""
    if isinstance(called, Method):
        decorators = called.function.decorators
        is_bound = isinstance(called.owner, Instance) or "classmethod" in decorators
        return _of_function(called.function, is_bound and "staticmethod" not in decorators)
    return _of_class(called, symbols) if called.is_class else _of_function(called, is_bound=False)


def _of_function(function: Scope, is_bound: bool) -> Signature | None:
    known = {*TRANSPARENT, "contextmanager", "asynccontextmanager"}
    if not isinstance(function.node, Function) or not function.decorators <= known:
        return None
    signature = function_signature(function.node)
    if not is_bound:
        return signature
    receiver, positional = signature.positional[:1], signature.positional[1:]
    required = [name for name in signature.required if name not in receiver]
    return signature._replace(positional=positional, required=required)


def function_signature(function: Function) -> Signature:
    """The signature as it is written, whatever the decorators do."""
    arguments = function.args
    positional = [parameter.arg for parameter in (*arguments.posonlyargs, *arguments.args)]
    required = positional[: len(positional) - len(arguments.defaults)]
    keyword_only = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    return Signature(
        positional,
        {parameter.arg for parameter in (*arguments.args, *arguments.kwonlyargs)},
        [*required, *(parameter.arg for parameter, default in keyword_only if not default)],
        arguments.vararg is not None,
        arguments.kwarg is not None,
    )


def _of_class(cls: Scope, symbols: Symbols) -> Signature | None:
    mro = [base for base in symbols.mro(cls) if base not in (object, abc.ABC)]
    classes = [base for base in mro if isinstance(base, Scope)]
    if any(
        "__new__" in base.bindings or base.decorators - {"dataclass", "final"} for base in classes
    ):
        return None
    for base in mro:
        if not isinstance(base, Scope):
            return None
        if "__init__" in base.bindings:
            method = symbols.member(Instance(base), "__init__")
            return signature_of(method, symbols) if isinstance(method, Method) else None
        if has_fields(base, symbols):
            return _of_fields(classes) if None not in mro else None
    return Signature([], set(), [])


def has_fields(cls: Scope, symbols: Symbols) -> bool:
    """Whether it is a dataclass, a NamedTuple or a msgspec Struct."""
    classes = (base.node for base in symbols.mro(cls) if isinstance(base, Scope))
    bases = {last_name(base) for node in classes for base in getattr(node, "bases", ())}
    return "dataclass" in cls.decorators or not bases.isdisjoint({"NamedTuple", "Struct"})


def _of_fields(classes: list[Scope]) -> Signature:
    """Errs towards accepting: a field may be keyword-only, and a default may be inherited."""
    declared = [
        (name, node) for cls in reversed(classes) for name, [node, *_] in cls.bindings.items()
    ]
    fields = {name: node for name, node in declared if isinstance(node, ast.AnnAssign)}
    counts = Counter(name for name, _ in declared)
    required = [
        name
        for name, node in fields.items()
        if counts[name] == 1
        and node.value is None
        and not re.search("ClassVar|KW_ONLY", ast.unparse(node))
    ]
    return Signature([*fields], {*fields}, required if len(classes) == 1 else [])
