"""What SGLang imports on a GPU, and an archive has no room for."""

from pathlib import Path

from absent import stand_in_for
from hooks import around, on_import

stand_in_for("sgl_kernel", "sglang_kernels", missing=["sgl_kernel.scalar_type"])
stand_in_for("soundfile")
stand_in_for("IPython")


@on_import("torch")
def quantization_operators(torch):
    """0.5.9 describes these to torch.compile as it is imported. No model here calls them."""
    for name in (
        "fp8_scaled_mm",
        "moe_fused_gate",
        "sgl_per_token_group_quant_8bit",
        "sgl_per_token_quant_fp8",
    ):
        torch.library.define(f"sgl_kernel::{name}", "() -> ()")


@on_import("sglang.srt.layers.dual_gemm")
def no_blackwell_kernel(module):
    """It imports CUTLASS to learn that a Hopper GPU cannot use it."""
    module.DualGemm._select_mode = lambda *args: None


@on_import("sglang.kernels.jit.utils.compile.cache")
def kernels_from_a_rehearsal(module):
    """Saves a minute of GPU time. SGLang itself would refuse them for another host compiler."""
    module.find_prebuilt = lambda scope, module_name: next(
        module.cache_root().glob(f"*/{module_name}/*/[!.]*/{module_name}.so"), None
    )


@on_import("tvm_ffi.cpp")
def earlier_kernels_from_a_rehearsal(module):
    """The same for 0.5.9, which would compile them again in a checkout with another path."""
    import tvm_ffi

    @around(module, "load_inline")
    def load(original, name, **options):
        library = next(Path.home().glob(f".cache/tvm-ffi/*/{name}.so"), None)
        return tvm_ffi.module.load_module(str(library)) if library else original(name, **options)
