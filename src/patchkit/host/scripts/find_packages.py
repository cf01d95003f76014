"""A script for the serving interpreter: where would it import these packages from?"""

import importlib.util
import json
import os
import sys


def locate(package: str) -> "list[str]":
    """A package's `__init__.py`, a single module's file, or the folders of a namespace package."""
    # Only the top level: finding a submodule imports its parents, which can start CUDA.
    spec = importlib.util.find_spec(package) if package.isidentifier() else None
    if spec and spec.has_location:
        return [str(spec.origin)]
    return list(filter(os.path.isdir, (spec and spec.submodule_search_locations) or ()))


if __name__ == "__main__":
    places = [place for package in sys.argv[1:] for place in locate(package)]
    answer = sys.prefix, sys.pycache_prefix, places, list(map(str, sys.path))
    # Starts a new line, in case a sitecustomize has printed something.
    print("\npatchkit", json.dumps(answer))
