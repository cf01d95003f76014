"""A script for the serving interpreter. The request brings its modules, the main one last."""

import json
import sys
from types import ModuleType

if __name__ == "__main__":
    request = json.load(sys.stdin)
    for name, source in request.pop("modules").items():
        module = sys.modules[name] = ModuleType(name)
        exec(compile(source, f"<{name}>", "exec"), vars(module))
    module.rehearse(**request)
