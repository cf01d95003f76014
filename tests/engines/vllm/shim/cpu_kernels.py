"""Torch code in place of the compiled kernels, and of Triton's attention, which interprets slowly.

Every other Triton kernel is vLLM's own, run by Triton's interpreter.
"""

import math
import os
from dataclasses import replace

from cpu_graphs import kernel
from hooks import around, on_import


@on_import("vllm.v1.attention.backends.triton_attn")
def attention(module):
    import torch

    step = {}
    if os.environ.get("UNIFORM_GRAPHS_ONLY"):  # as most other backends
        support = module.AttentionCGSupport.UNIFORM_BATCH
        module.TritonAttentionMetadataBuilder._cudagraph_support = support

    @around(module.TritonAttentionMetadataBuilder, "build")
    def keep_causal(build, builder, common_prefix_len, common_attn_metadata, *args, **kwargs):
        metadata = build(builder, common_prefix_len, common_attn_metadata, *args, **kwargs)
        metadata.causal = common_attn_metadata.causal  # DFlash needs it; early releases drop it
        return metadata

    @around(module.TritonAttentionImpl, "forward")
    def pass_causal(forward, self, layer, query, key, value, cache, metadata, *args, **kwargs):
        step["causal"] = metadata and metadata.causal
        return forward(self, layer, query, key, value, cache, metadata, *args, **kwargs)

    @kernel
    def attend(q, k, v, out, starts, lengths, block_table, scale, causal):
        out.zero_()
        starts = starts.tolist()
        rows = zip(starts, starts[1:], lengths.tolist(), block_table, strict=False)
        for start, end, length, blocks in rows:
            if start == end or length < end - start:  # padding, or a dummy run
                continue
            used = blocks[: math.ceil(length / k.shape[1])].long()
            keys, values = (cache[used].flatten(0, 1)[:length] for cache in (k, v))
            scores = torch.einsum("qhd,khd->hqk", q[start:end], keys) * scale
            if causal:
                ahead = torch.ones(end - start, length, dtype=torch.bool)
                scores.masked_fill_(ahead.triu(length - (end - start) + 1), -torch.inf)
            out[start:end] = torch.einsum("hqk,khd->qhd", scores.softmax(-1), values)

    def unified_attention(q, k, v, out, cu_seqlens_q, seqused_k, block_table, softmax_scale, **_):
        attend(q, k, v, out, cu_seqlens_q, seqused_k, block_table, softmax_scale, step["causal"])

    @kernel
    def store(key, value, key_cache, value_cache, slots, *_):
        rows, size = (slots >= 0).nonzero()[:, 0], key_cache.shape[1]
        key_cache[slots[rows] // size, slots[rows] % size] = key[rows]
        value_cache[slots[rows] // size, slots[rows] % size] = value[rows]

    module.unified_attention, module.triton_reshape_and_cache_flash = unified_attention, store


@on_import("vllm._custom_ops")
def dflash_context(module):
    import torch

    def rms_norm(out, states, weight, epsilon):
        if weight.dim() == 2:  # a row for each layer
            weight = weight[:, None, None]
        out.copy_(states * torch.rsqrt(states.square().mean(-1, keepdim=True) + epsilon) * weight)

    def rotary_embedding(positions, states, _, head_size, table, is_neox):
        cos, sin = table[positions][:, None].chunk(2, -1)
        left, right = states.view(len(positions), -1, head_size).chunk(2, -1)
        turned = torch.cat([left * cos - right * sin, right * cos + left * sin], -1)
        states.copy_(turned.view_as(states))

    module.rms_norm, module.rotary_embedding = rms_norm, rotary_embedding


@on_import("triton.runtime.interpreter")
def quicker_interpreter(module):
    """Halves its time. It checks every sum for overflow, and sets itself up again in every call."""
    options = module.interpreter_builder.options
    module.interpreter_builder.options = replace(options, sanitize_overflow=False)
    is_set_up = set()

    @around(module.GridExecutor, "__call__")
    def launch(call, *args, **kwargs):
        is_set_up.clear()
        return call(*args, **kwargs)

    @around(module, "_patch_lang")
    def once_per_launch(set_up, function):
        if function.__module__ in is_set_up:
            return None
        is_set_up.add(function.__module__)
        return set_up(function)
