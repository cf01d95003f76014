"""Encoding values as JSON for a connection to another machine.

pickle is avoided on purpose: a host's reply must not be able to run code on the client, or to pose
as a local tree.
"""

import importlib
import os
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any

from patchkit.host.dispatch import Host

_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}


class Wire:
    """The codec for one end of a connection. `host` is None on the remote side."""

    def __init__(self, host: Host | None, call_back: Callable[..., Any]) -> None:
        self._host, self._call_back = host, call_back
        self._callbacks: list[Callable[..., Any]] = []
        # Both ends number byte strings in the order they are sent, so each is sent only once.
        self._contents: list[bytes] = []
        self._numbers: dict[bytes, int] = {}

    def encode(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, bytes):
            if value in self._numbers:
                return ["known", self._numbers[value]]
            return ["bytes", self._remember(value).decode("latin-1")]
        if isinstance(value, _Callback):
            return ["yours", value.number]
        if is_dataclass(value) or hasattr(value, "_fields"):
            return ["record", _name(type(value)), *map(self.encode, self._parts(value))]
        if isinstance(value, os.PathLike):
            return ["path", os.fspath(value)]
        if isinstance(value, Mapping):
            return ["dict", *(self.encode(part) for item in value.items() for part in item)]
        if not callable(value):
            return [type(value).__name__, *map(self.encode, value)]
        if _is_host_module(getattr(value, "__module__", None) or "") and "<" not in _name(value):
            return ["function", _name(value)]
        self._callbacks.append(value)
        return ["callback", len(self._callbacks) - 1]

    def decode(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        kind, parts = value[0], [self.decode(part) for part in value[1:]]
        match kind, parts:
            case "bytes", [text]:
                return self._remember(text.encode("latin-1"))
            case "known", [number]:
                return self._contents[number]
            case "record", [name, values, facts]:
                return self._record(_resolve(name), values, facts)
            case "path", [text]:
                return Path(text)
            case "dict", _:
                return dict(zip(parts[::2], parts[1::2], strict=True))
            case "yours", [number]:
                return self._callbacks[number]
            case "function", [name] if self._host is None:
                return _resolve(name)
            case "callback", [number] if self._host is None:
                return partial(self._call_back, _Callback(number))
        return _COLLECTIONS[kind](parts)

    def _remember(self, content: bytes) -> bytes:
        self._numbers[content] = len(self._contents)
        self._contents.append(content)
        return content

    def _parts(self, record: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return a record's fields and, on the remote side, the properties in its `FACTS`."""
        field_names = [name for name in _field_names(type(record)) if name != "host"]
        fact_names = () if self._host else getattr(record, "FACTS", ())
        values = {name: getattr(record, name) for name in field_names}
        facts = {name: getattr(record, name) for name in fact_names}
        return values, facts

    def _record(self, kind: Any, values: dict[str, Any], facts: dict[str, Any]) -> Any:
        if not _is_host_module(kind.__module__):
            raise ValueError(f"{kind} cannot be sent")
        if "host" in _field_names(kind):
            values = values | {"host": self._host}
        record = kind(**values)
        for name in getattr(kind, "FACTS", ()) if self._host else ():
            vars(record)[name] = facts[name]
        return record


class _Callback:
    """A reference to a function at the other end."""

    def __init__(self, number: int) -> None:
        self.number = number


def _field_names(kind: Any) -> list[str]:
    return list(getattr(kind, "_fields", None) or (field.name for field in fields(kind)))


def _name(definition: Any) -> str:
    return f"{definition.__module__}:{definition.__qualname__}"


def _resolve(name: str) -> Any:
    module, _, path = name.partition(":")
    if not _is_host_module(module):
        raise ValueError(f"{name} cannot be sent")
    return reduce(getattr, path.split("."), importlib.import_module(module))


def _is_host_module(module: str) -> bool:
    return module.startswith("patchkit.host.")
