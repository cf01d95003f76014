"""A script for the serving interpreter. Loads the modules in the request, and runs the last."""

import json
import sys
from types import ModuleType

if __name__ == "__main__":
    request = json.load(sys.stdin)
    for name, source in request.pop("modules").items():
        module = sys.modules[name] = ModuleType(name)
        exec(compile(source, f"<{name}>", "exec"), vars(module))
    module.check_launch(**request)
