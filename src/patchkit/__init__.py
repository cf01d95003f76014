"""Safe, syntax-aimed, revertible patches for model servers.

The public names are listed in `__init__.pyi`. Each loads on first use, so that `status` and
`revert` never wait for libcst.
"""

from importlib import import_module

with open(f"{__path__[0]}/__init__.pyi", encoding="utf-8") as _stub:
    _HOMES = {it[3]: it[1] for it in map(str.split, _stub) if it[:1] == ["from"]}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'patchkit' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
