"""Torch code in place of the Triton backend's attention kernels."""

from inspect import signature
from itertools import pairwise

from cpu_graphs import graphs_are_on, kernel
from hooks import on_import

HOMES = ("sglang.srt.layers.attention.triton_ops", "sglang.kernels.ops.attention")


def attention(queries, keys, values, scale, visible=None):
    from torch.nn.functional import scaled_dot_product_attention

    by_head = (tensor.transpose(0, 1) for tensor in (queries, keys, values))
    result = scaled_dot_product_attention(*by_head, attn_mask=visible, scale=scale, enable_gqa=True)
    return result.transpose(0, 1)


@on_import(*(f"{home}.decode_attention" for home in HOMES))
def decode_attention(module):
    def forward(q, k_cache, v_cache, out, kv_indptr, kv_indices, *rest, **options):
        scale = rest[4]
        for row, (start, stop) in enumerate(pairwise(kv_indptr[: len(q) + 1].tolist())):
            slots = kv_indices[start:stop]
            out[row] = attention(q[row : row + 1], k_cache[slots], v_cache[slots], scale)[0]

    module.decode_attention_fwd = kernel(forward)


@on_import(*(f"{home}.extend_attention" for home in HOMES))
def extend_attention(module):
    import torch

    later_names = list(signature(module.extend_attention_fwd).parameters)[12:]

    def forward(
        q, k, v, out, k_cache, v_cache, qo_indptr, kv_indptr, kv_indices, mask, is_causal,
        mask_indptr, *rest, **options,
    ):  # fmt: skip
        sm_scale = (dict(zip(later_names, rest, strict=False)) | options).get("sm_scale")
        # A real kernel would read out of bounds without a word.
        covered = int(qo_indptr[-1])  # a graph's batch may be padded
        assert covered == len(q) or (covered < len(q) and graphs_are_on()), (covered, len(q))
        out[covered:] = 0
        k, v = k.view(len(q), -1, q.shape[-1]), v.view(len(q), -1, out.shape[-1])
        for request, (start, stop) in enumerate(pairwise(qo_indptr.tolist())):
            slots = kv_indices[kv_indptr[request] : kv_indptr[request + 1]]
            new, cached = stop - start, len(slots)
            visible = torch.ones(new, cached + new, dtype=torch.bool).tril(cached)
            if mask is not None:  # like the kernel, read only the part about the new tokens
                rows = mask[mask_indptr[request] :][: visible.numel()].view_as(visible)
                visible[:, cached:] = rows[:, cached:]
            keys = torch.cat([k_cache[slots], k[start:stop]])
            values = torch.cat([v_cache[slots], v[start:stop]])
            out[start:stop] = attention(q[start:stop], keys, values, sm_scale, visible)

    module.extend_attention_fwd = kernel(forward)
