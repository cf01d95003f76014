"""Safe, syntax-aimed, revertible patches for model servers.

The public names are listed in `__init__.pyi`. Each loads on first use, so that `status` and
`revert` never wait for libcst.
"""

from importlib import import_module

with open(f"{__path__[0]}/__init__.pyi", encoding="utf-8") as _stub:
    # Each of these lines reads `from MODULE import NAME as NAME`.
    _MODULE_BY_NAME = {
        words[3]: words[1] for words in map(str.split, _stub) if words[:1] == ["from"]
    }

__all__ = sorted(_MODULE_BY_NAME)


def __getattr__(name: str) -> object:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'patchkit' has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_NAME[name]), name)
