"""On PYTHONPATH, this runs in every process of the engine, before vLLM is imported."""

import os

import recorder  # noqa: F401
import seeded_weights  # noqa: F401

if not os.environ.get("ON_A_GPU"):
    import cpu_device  # noqa: F401
    import cpu_graphs  # noqa: F401
    import cpu_kernels  # noqa: F401

    if os.environ.get("HYBRID_AND_MOE_SHIMS"):  # they do not fit earlier releases
        import cpu_experts  # noqa: F401
        import cpu_recurrent  # noqa: F401
