"""A script for the serving interpreter: where would it import these packages from?"""

import importlib.util
import json
import sys


def locate(package: str) -> "str | None":
    # Only the top level: finding a submodule imports its parents, which can start CUDA.
    spec = importlib.util.find_spec(package)
    return spec.origin if spec and spec.submodule_search_locations else None


if __name__ == "__main__":
    packages = {package: locate(package) for package in sys.argv[1:]}
    # On a line of its own, whatever a sitecustomize has printed.
    print("\npatchkit", json.dumps((sys.pycache_prefix, packages)))
