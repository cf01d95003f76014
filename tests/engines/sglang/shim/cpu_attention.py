"""Torch code in place of the Triton backend's attention kernels."""

from inspect import signature
from itertools import pairwise

from cpu_graphs import graphs_are_on, kernel
from hooks import around, on_import

PACKAGES = ("sglang.srt.layers.attention.triton_ops", "sglang.kernels.ops.attention")


def attention(queries, keys, values, scale, visible=None):
    from torch.nn.functional import scaled_dot_product_attention

    by_head = (tensor.transpose(0, 1) for tensor in (queries, keys, values))
    result = scaled_dot_product_attention(*by_head, attn_mask=visible, scale=scale, enable_gqa=True)
    return result.transpose(0, 1)


@on_import(*(f"{package}.decode_attention" for package in PACKAGES))
def decode_attention(module):
    def forward(q, k_cache, v_cache, out, kv_indptr, kv_indices, *rest, **options):
        scale = rest[4]
        for row, (start, stop) in enumerate(pairwise(kv_indptr[: len(q) + 1].tolist())):
            slots = kv_indices[start:stop]
            out[row] = attention(q[row : row + 1], k_cache[slots], v_cache[slots], scale)[0]

    module.decode_attention_fwd = kernel(forward)


@on_import(*(f"{package}.extend_attention" for package in PACKAGES))
def extend_attention(module):
    import torch

    later_names = list(signature(module.extend_attention_fwd).parameters)[12:]

    def forward(
        q, k, v, out, k_cache, v_cache, qo_indptr, kv_indptr, kv_indices, mask, is_causal,
        mask_indptr, *rest, **options,
    ):  # fmt: skip
        sm_scale = (dict(zip(later_names, rest, strict=False)) | options).get("sm_scale")
        # A real kernel would read out of bounds silently.
        covered = int(qo_indptr[-1])
        may_be_padded = graphs_are_on() or torch.distributed.get_world_size() > 1
        assert covered == len(q) or (covered < len(q) and may_be_padded), (covered, len(q))
        out[covered:] = 0
        k, v = k.view(len(q), -1, q.shape[-1]), v.view(len(q), -1, out.shape[-1])
        for request, (start, stop) in enumerate(pairwise(qo_indptr.tolist())):
            slots = kv_indices[kv_indptr[request] : kv_indptr[request + 1]]
            new, cached = stop - start, len(slots)
            visible = torch.ones(new, cached + new, dtype=torch.bool).tril(cached)
            if not is_causal:  # DFlash's block sees all of itself
                visible[:] = True
            if mask is not None:  # like the kernel, read only the part about the new tokens
                rows = mask[mask_indptr[request] :][: visible.numel()].view_as(visible)
                visible[:, cached:] = rows[:, cached:]
            keys, values = k[start:stop], v[start:stop]
            if cached:  # without a prefix, MLA's keys are not of its cache's shape
                keys = torch.cat([k_cache[slots], keys])
                values = torch.cat([v_cache[slots], values])
            out[start:stop] = attention(q[start:stop], keys, values, sm_scale, visible)

    module.extend_attention_fwd = kernel(forward)


@on_import("sglang.srt.speculative.dflash_draft_ring")
def ring_as_with_flash_attention(module):
    @around(module, "draft_kv_ring_unsupported_reason")
    def reason(original, load_config, **launch):
        return original(load_config, **launch | {"draft_backend": "fa3", "is_cuda": True})


@on_import("sglang.srt.layers.attention.triton_backend")
def reading_the_ring(module):
    """Only FlashAttention and TensorRT-LLM read DFLASH's ring. Writing it is SGLang's own code."""
    import torch

    @around(module.TritonAttnBackend, "set_draft_kv_ring")
    def use(original, backend, ring):
        def forward(q, k, v, layer, batch, *args, **kwargs):
            k_cache, v_cache = ring.pool.get_kv_buffer(layer.layer_id)
            shape = (batch.batch_size, -1, *k_cache.shape[-2:])
            blocks = (tensor.reshape(shape) for tensor in (q, k, v))
            outputs = []
            for request, length, queries, keys, values in zip(
                batch.req_pool_indices, batch.seq_lens.tolist(), *blocks, strict=True
            ):
                positions = torch.arange(max(0, length - ring.window_left), length)
                slots = ring.locs(request.expand(len(positions)), positions)
                keys = torch.cat([k_cache[slots], keys])
                values = torch.cat([v_cache[slots], values])
                outputs.append(attention(queries, keys, values, layer.scaling))
            return torch.cat(outputs).flatten(1)

        backend.forward_extend = forward
