"""Adjusting modules as they are imported. A hook lists the module's name in every release."""

import sys
from collections import defaultdict
from functools import wraps
from importlib.machinery import PathFinder

_waiting = defaultdict(list)


def on_import(*names):
    def register(function):
        for name in names:
            _waiting[name].append(function)
        return function

    return register


def around(owner, *names):
    """Wraps those of the named functions that this release has. The wrapper gets the original."""

    def wrap(original, wrapper):
        return wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs))

    def install(wrapper):
        for name in names:
            if name in vars(owner):
                setattr(owner, name, wrap(getattr(owner, name), wrapper))

    return install


class _Finder:
    def find_spec(self, name, path, target=None):
        spec = PathFinder.find_spec(name, path) if name in _waiting else None
        if spec:
            execute = spec.loader.exec_module

            def execute_then_adjust(module):
                execute(module)
                for function in _waiting[name]:
                    function(module)

            spec.loader.exec_module = execute_then_adjust
        return spec


sys.meta_path.insert(0, _Finder())
