"""Importing libcst, which spends most of that time on generating methods for its dataclasses.

Every node class has its own `__repr__` and `__eq__`, so `dataclass` compiles those two and then
discards them. It is told to skip them, which gives the same classes.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

__all__ = ["cst"]

_OWN_METHODS = {"__repr__", "__eq__", "__hash__"}


def _sparing(dataclass: Callable[..., Any], cls: type | None = None, /, **options: Any) -> Any:
    if cls is None:
        return partial(_sparing, dataclass, **options)
    if cls.__module__.startswith("libcst._nodes.") and vars(cls).keys() >= _OWN_METHODS:
        options |= {"repr": False, "eq": False}
    return dataclass(cls, **options)


_dataclass = dataclasses.dataclass
dataclasses.dataclass = partial(_sparing, _dataclass)
try:
    import libcst as cst
finally:
    dataclasses.dataclass = _dataclass
