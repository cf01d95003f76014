"""What vLLM takes from its main compiled module, for which an archive has no room."""

from absent import stand_in_for
from hooks import on_import

stand_in_for("vllm._C_stable_libtorch")
stand_in_for("vllm.compilation.passes.pass_manager")  # its patterns name the compiled operators


class Operators:
    """In place of `torch.ops._C`."""

    @staticmethod
    def silu_and_mul(out, states):
        import layer_kernels

        layer_kernels.silu_and_mul(states, out)

    @staticmethod
    def rms_norm(out, states, weight, epsilon):
        import layer_kernels

        layer_kernels.rmsnorm(states, weight, epsilon, out)

    @staticmethod
    def fused_add_rms_norm(*args):
        import layer_kernels

        layer_kernels.fused_add_rmsnorm(*args)

    @staticmethod
    def rotary_embedding(*args):
        import layer_kernels

        layer_kernels.rotary_embedding(*args)

    @staticmethod
    def weak_ref_tensor(tensor):
        return borrow(tensor, tensor.device)

    @staticmethod
    def get_cuda_view_from_cpu_tensor(tensor):
        import torch

        view = borrow(tensor, torch.empty(0, device="cuda").device)  # the GPU sees pinned memory
        view.owner = tensor
        return view


def borrow(tensor, device):
    """A tensor on the same memory, which does not keep that memory alive."""
    import torch

    memory = tensor.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(
        memory.data_ptr(), device, memory.nbytes()
    )
    view = torch.empty(0, dtype=tensor.dtype, device=device)
    return view.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


@on_import("vllm.platforms.cuda")
def operators(module):
    import torch

    torch.accelerator.empty_host_cache = lambda: None  # not in this torch
    for name in vars(Operators):
        if not name.startswith("_"):
            setattr(torch.ops._C, name, getattr(Operators, name))
    for name in ("cutlass_scaled_mm_supports_fp8", "cutlass_scaled_mm_supports_block_fp8"):
        setattr(torch.ops._C, name, lambda capability: False)


@on_import("vllm.v1.attention.backends.flash_attn")
def cache_writes(module):
    from vllm.v1.attention.ops.triton_reshape_and_cache_flash import triton_reshape_and_cache_flash

    module.reshape_and_cache_flash = triton_reshape_and_cache_flash


@on_import("vllm.model_executor.models.registry")
def inspect_models_here(module):
    module._run_in_subprocess = lambda function: function()  # saves importing vLLM again


@on_import("vllm.v1.sample.ops.topk_topp_sampler")
def no_sampling_kernels(module):
    """Every request here is greedy, so compiling them would only cost GPU time."""
    module.topk_topp_triton.apply_top_k_top_p_triton = module.apply_top_k_top_p_pytorch


@on_import("vllm.v1.worker.gpu_worker")
def compile_kernels_at_first_use(module):
    module.kernel_warmup = module.warmup_kernels = lambda *args, **kwargs: None
