"""Packages that are not installed. Their names can be imported, and calling one is an error."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType


class AbsentModule(ModuleType):
    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)

        def absent(*args, **kwargs):
            raise NotImplementedError(f"{self.__name__}.{name} has no stand-in")

        return absent


class AbsentPackage:
    """An import hook for a package and its modules. Each has the names in `stand_ins.__all__`."""

    def __init__(self, package, stand_ins=None, missing=()):
        self.package, self.stand_ins, self.missing = package, stand_ins, missing

    def find_spec(self, name, path, target=None):
        if name in self.missing:
            raise ImportError(name)
        is_inside = f"{name}.".startswith(f"{self.package}.")
        return ModuleSpec(name, self, is_package=True) if is_inside else None

    def create_module(self, spec):
        return AbsentModule(spec.name)

    def exec_module(self, module):
        if self.stand_ins:
            source = import_module(self.stand_ins)
            vars(module).update({name: getattr(source, name) for name in source.__all__})


def stand_in_for(package, stand_ins=None, missing=()):
    sys.meta_path.insert(0, AbsentPackage(package, stand_ins, missing))
