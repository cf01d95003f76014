"""The first script that runs on a remote host. It loads `patchkit.host` without writing files."""

import base64
import importlib
import importlib.machinery
import json
import sys
import zlib
from types import ModuleType


class Bundle:
    """An import finder and loader for modules whose source is in memory."""

    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        is_package = any(module.startswith(f"{name}.") for module in self.sources)
        if not is_package and name not in self.sources:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self.get_source(module.__name__), module.__name__, "exec"), vars(module))

    def get_source(self, name: str) -> str:
        return self.sources.get(name, "")


if __name__ == "__main__":
    packed = base64.b64decode(sys.stdin.buffer.readline())
    sys.meta_path.insert(0, Bundle(json.loads(zlib.decompress(packed))))
    importlib.import_module("patchkit.host.rpc.channel").serve()
