"""On PYTHONPATH, this runs in every process of an engine, before the framework is imported."""

import os
from importlib import import_module

for name in os.environ["GPU_KIT_SHIMS"].split():
    import_module(name)
