"""Values as JSON, between this machine and another.

Not pickle: what a host answers must not be able to run code here, or to pass for a local tree.
"""

import importlib
import os
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any

from patchkit.host.dispatch import Host

_COLLECTIONS = {it.__name__: it for it in (list, tuple, set, frozenset)}


class Wire:
    """One end. `host` is the other end, or None on the remote machine."""

    def __init__(self, host: Host | None, call_back: Callable[..., Any]) -> None:
        self._host, self._call_back = host, call_back
        self._callbacks: list[Callable[..., Any]] = []
        # Both ends number the contents in the order in which they crossed, so each crosses once.
        self._contents: list[bytes] = []
        self._numbers: dict[bytes, int] = {}

    def encode(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, bytes):
            if value in self._numbers:
                return ["known", self._numbers[value]]
            return ["bytes", self._number(value).decode("latin-1")]
        if isinstance(value, _Callback):
            return ["yours", value.number]
        if is_dataclass(value) or hasattr(value, "_fields"):
            return ["record", _name(type(value)), *map(self.encode, self._parts(value))]
        if isinstance(value, os.PathLike):
            return ["path", os.fspath(value)]
        if isinstance(value, Mapping):
            return ["dict", *(self.encode(it) for item in value.items() for it in item)]
        if not callable(value):
            return [type(value).__name__, *map(self.encode, value)]
        if _is_host_module(getattr(value, "__module__", None) or "") and "<" not in _name(value):
            return ["function", _name(value)]
        self._callbacks.append(value)
        return ["callback", len(self._callbacks) - 1]

    def decode(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        kind, parts = value[0], [self.decode(it) for it in value[1:]]
        match kind, parts:
            case "bytes", [text]:
                return self._number(text.encode("latin-1"))
            case "known", [number]:
                return self._contents[number]
            case "record", [name, given, facts]:
                return self._record(_named(name), given, facts)
            case "path", [text]:
                return Path(text)
            case "dict", _:
                return dict(zip(parts[::2], parts[1::2], strict=True))
            case "yours", [number]:
                return self._callbacks[number]
            case "function", [name] if self._host is None:
                return _named(name)
            case "callback", [number] if self._host is None:
                return partial(self._call_back, _Callback(number))
        return _COLLECTIONS[kind](parts)

    def _number(self, content: bytes) -> bytes:
        self._numbers[content] = len(self._contents)
        self._contents.append(content)
        return content

    def _parts(self, record: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """Its fields and, on the way home, the cached properties that it names as its `FACTS`."""
        given = [it for it in _field_names(type(record)) if it != "host"]
        facts = () if self._host else getattr(record, "FACTS", ())
        return {it: getattr(record, it) for it in given}, {it: getattr(record, it) for it in facts}

    def _record(self, kind: Any, given: dict[str, Any], facts: dict[str, Any]) -> Any:
        if not _is_host_module(kind.__module__):
            raise ValueError(f"{kind} cannot be sent")
        record = kind(**given | ({"host": self._host} if "host" in _field_names(kind) else {}))
        for name in getattr(kind, "FACTS", ()) if self._host else ():
            vars(record)[name] = facts[name]
        return record


class _Callback:
    """Stands for a function of the other end."""

    def __init__(self, number: int) -> None:
        self.number = number


def _field_names(kind: Any) -> list[str]:
    return list(getattr(kind, "_fields", None) or (it.name for it in fields(kind)))


def _name(definition: Any) -> str:
    return f"{definition.__module__}:{definition.__qualname__}"


def _named(name: str) -> Any:
    module, _, path = name.partition(":")
    if not _is_host_module(module):
        raise ValueError(f"{name} cannot be sent")
    return reduce(getattr, path.split("."), importlib.import_module(module))


def _is_host_module(module: str) -> bool:
    return module.startswith("patchkit.host.")
