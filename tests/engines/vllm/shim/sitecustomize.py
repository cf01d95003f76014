"""On PYTHONPATH, this runs in every process of the engine, before vLLM is imported."""

import os

import recorder  # noqa: F401

if not os.environ.get("ON_A_GPU"):
    import cpu_device  # noqa: F401
    import cpu_graphs  # noqa: F401
    import cpu_kernels  # noqa: F401
