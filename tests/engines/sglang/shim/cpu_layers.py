"""Lets MoE, Mamba and linear-attention layers run on a CPU.

Everything that reads or writes a recurrent state is SGLang's own Triton kernel, in the interpreter.
Only the experts, which keep no state, are torch code.
"""

from contextlib import nullcontext
from importlib import import_module
from inspect import getsource
from types import SimpleNamespace
from unittest.mock import patch

from hooks import around, on_import


@on_import("sglang.srt.layers.rotary_embedding.factory")
def rope_as_on_a_gpu(module):
    @around(module, "get_rope_wrapper")
    def build(original, *args, device=None, **kwargs):
        return original(*args, **kwargs)


def expert_outputs(layer, tokens):
    """What each of this rank's experts makes of its tokens: [expert, token, hidden]."""
    from torch.nn.functional import silu

    gate, up = (tokens @ layer.w13_weight.mT).chunk(2, dim=-1)
    return (silu(gate) * up) @ layer.w2_weight.mT


def weighted_sum(layer, tokens, expert_ids, weights):
    """An id of -1 is another rank's expert. No shape depends on the ids, so this can be a graph."""
    import torch

    is_chosen = expert_ids == torch.arange(len(layer.w2_weight))[:, None, None]
    return (expert_outputs(layer, tokens) * (is_chosen * weights).sum(-1, keepdim=True)).sum(0)


@on_import("sglang.srt.layers.moe.fused_moe_native")
def experts(module):
    module.moe_forward_native = lambda layer, tokens, chosen, config: weighted_sum(
        layer, tokens, chosen.topk_ids, chosen.topk_weights
    )


@on_import("triton.runtime.autotuner")
def no_tuning(module):
    @around(module.Autotuner, "run")
    def run(original, self, *args, **kwargs):
        self.configs = self.configs[:1]
        return original(self, *args, **kwargs)


@on_import("torch")
def one_device(torch):
    torch.cpu.device = nullcontext
    torch.Tensor.pin_memory = lambda tensor: tensor


@on_import("sglang.kernels.ops.attention.fla.op")
def aliases_for_the_interpreter(module):
    """The interpreter replaces these in Triton's own module, after this one has copied them."""
    for name in ("exp", "exp2", "log", "log2", "gather"):
        setattr(
            module,
            name,
            lambda *args, name=name, **kwargs: getattr(module.tl, name)(*args, **kwargs),
        )


@on_import("triton.language.extra.libdevice")
def no_libdevice(module):
    module.exp = lambda value: import_module("triton.language").exp(value)


@on_import("sglang.srt.layers.attention.hybrid_linear_attn_backend")
def no_inline_assembly(module):
    """Two PTX instructions, which only fix the rounding."""
    module._mul_rn_f32 = lambda left, right: left * right
    module._fma_rn_f32 = lambda left, right, addend: left * right + addend


class LoopIndex(int):
    """Compiled, a loop's index is a tensor, which kernels widen. Python's int needs no widening."""

    def to(self, dtype):
        return self


@on_import("sglang.kernels.ops.attention.fla.chunk_delta_h")
def loops_for_the_interpreter(module):
    module.range = lambda *bounds: map(LoopIndex, range(*bounds))


@on_import("sglang.kernels.ops.attention.fla.chunk")
def prefill_in_float32(module):
    """Its wrapper asserts half precision, in which tokens could not be compared exactly."""
    source = getsource(module.chunk_gated_delta_rule)
    exec(compile(source, module.__file__, "exec", optimize=1), vars(module))


@on_import("sglang.srt.layers.attention.mamba.mamba")
def mamba2_kernels(module):
    """It imports no convolution on a device that it does not know. These are ROCm's."""
    convolution = import_module("sglang.srt.layers.attention.mamba.causal_conv1d")
    for name in ("causal_conv1d_fn", "causal_conv1d_update"):
        setattr(module, name, getattr(convolution, name))
        setattr(module, f"{name}_triton", getattr(convolution, f"_{name}_triton", None))


@on_import("sglang.srt.arg_groups.mamba_hook")
def state_snapshots_as_on_a_gpu(module):
    module._platform_supports_mamba_cache_extra_buffer = lambda: True


@on_import("sglang.srt.mem_cache.kv_cache_configurator")
def scratch_state_as_on_a_gpu(module):
    """There, a Gated DeltaNet keeps each draft's update, and replays those that are accepted."""

    @around(module.KVCacheConfigurator, "_linear_lossless_verify_enabled")
    def is_enabled(original, self):
        with patch.object(module, "get_platform", lambda: SimpleNamespace(is_cuda=True)):
            return original(self)


@on_import("sglang.kernels.ops.speculative.reject_sampling")
def both_chain_samplers(module):
    """A GPU takes the split kernels for small batches, and the classic one for large ones."""
    import torch

    def scratch(device, num_tiles):
        counters = torch.zeros(2, 4, dtype=torch.int32)
        return torch.empty(4, num_tiles), *counters

    module._should_split_final_sampling = lambda batch_size, *args: batch_size <= 4
    module._split_scratch = scratch


@on_import("sglang.srt.speculative.spec_utils")
def commit_as_on_a_gpu(module):
    import torch

    @around(module, "commit_mamba_states_after_verify")
    def commit(original, *args, **kwargs):
        with patch.object(torch.Tensor, "is_cuda", True):
            return original(*args, **kwargs)
