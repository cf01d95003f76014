"""On PYTHONPATH, this runs in every process of the engine, before SGLang is imported."""

import cpu_graphs  # noqa: F401
import cpu_kernels  # noqa: F401
import recorder  # noqa: F401
