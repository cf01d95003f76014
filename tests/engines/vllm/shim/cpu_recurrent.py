"""What vLLM's own Triton kernels for Mamba and linear attention need, to run in the interpreter."""

from pathlib import Path
from unittest.mock import patch

from hooks import around, on_import


@on_import("triton.runtime.autotuner")
def no_tuning(module):
    @around(module.Autotuner, "__init__")
    def first_choice(init, tuner, *args, **kwargs):
        init(tuner, *args, **kwargs)
        tuner.configs = tuner.configs[:1]


@on_import("vllm.models.kimi_k3.nvidia.model")
def no_fused_collectives(module):
    module.maybe_init_gemm_rs_ar = lambda *args, **kwargs: False


@on_import("triton.runtime.interpreter")
def grid_from_tensors(module):
    """The convolution's grid function uses its tensors, which the interpreter makes pointers."""

    @around(module.GridExecutor, "__call__")
    def launch(call, executor, *args, **kwargs):
        if executor.fn.__name__ == "_causal_conv1d_fwd_kernel":
            executor.grid = executor.grid(
                dict(zip(executor.arg_names, args, strict=False)) | kwargs
            )
        return call(executor, *args, **kwargs)


@on_import("vllm.v1.worker.mamba_utils")
def state_indices_on_a_cpu(module):
    @around(module.MambaSpecDecodeGPUContext, "compute_aligned_state_indices")
    def as_on_a_gpu(compute, *args, **kwargs):
        with patch.object(module.torch.Tensor, "is_cuda", True):
            return compute(*args, **kwargs)


@on_import("vllm.third_party.flash_linear_attention.ops.op")
def aliases(module):
    """The interpreter swaps the functions of `tl`, which an alias made earlier would miss."""

    def late(name):
        return lambda *args, **kwargs: getattr(module.tl, name)(*args, **kwargs)

    for name in ("exp", "exp2", "log", "log2", "gather"):
        setattr(module, name, late(name))


@on_import("vllm.third_party.flash_linear_attention.ops.chunk")
def prefill_in_full_precision(module):
    """Runs the module again without its assertions, one of which rules out float32."""
    source = Path(module.__file__).read_text()
    exec(compile(source, module.__file__, "exec", optimize=1), vars(module))


@on_import("vllm.model_executor.models.bailing_moe_v3")
def ordinary_attention(module):
    """In place of Ling's MLA layers, whose kernels are compiled."""
    from vllm.model_executor.models.llama import LlamaAttention

    class Attention(LlamaAttention):
        def __init__(self, config, prefix, cache_config, **_):
            sizes = config.hidden_size, config.num_attention_heads, config.num_key_value_heads
            super().__init__(config, *sizes, prefix=prefix, cache_config=cache_config)

        def forward(self, hidden_states, positions):
            return super().forward(positions, hidden_states)

    module.BailingMoeV3MLAAttention = Attention


@on_import("vllm.third_party.flash_linear_attention.ops.chunk_delta_h")
def loop_counters(module):
    """Compiled, a loop's counter is a tensor that can be cast. Interpreted, it is an int."""

    class Counter(int):
        def to(self, dtype):
            return int(self)

    module.range = lambda *args: map(Counter, range(*args))
