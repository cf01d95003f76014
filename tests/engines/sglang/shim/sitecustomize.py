"""On PYTHONPATH, this runs in every process of the engine, before SGLang is imported."""

import os

if not os.environ.get("ON_A_GPU"):
    import cpu_attention  # noqa: F401
    import cpu_graphs  # noqa: F401
    import cpu_layers  # noqa: F401
    import cpu_platform  # noqa: F401
    import cpu_transports  # noqa: F401
    import cpu_trees  # noqa: F401

import recorder  # noqa: F401
import tiny_weights  # noqa: F401
