"""Running a function on a module right after it is imported."""

import sys
from collections import defaultdict
from importlib.machinery import PathFinder

_waiting = defaultdict(list)


def on_import(name):
    def register(function):
        _waiting[name].append(function)
        return function

    return register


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
