"""Triton kernels in place of those of sgl_kernel that Llama needs. Its wheel is over 300 MiB."""

import torch
import triton
import triton.language as tl
from layer_kernels import fused_add_rmsnorm, rmsnorm, silu_and_mul

__all__ = [
    "build_tree_kernel_efficient",
    "fast_topk",
    "fused_add_rmsnorm",
    "is_arch_support_pdl",
    "rmsnorm",
    "silu_and_mul",
    "verify_tree_greedy",
]


def is_arch_support_pdl():
    return torch.cuda.get_device_capability() >= (9, 0)


def fast_topk(values, topk, dim):
    return values.max(dim=dim, keepdim=True) if topk == 1 else values.topk(topk, dim=dim)


@triton.jit
def _build_tree(
    parent_list, parents_stride, chosen, seq_lens, earlier_lens, mask, positions, index,
    first_child, next_sibling, TOPK: tl.constexpr, WIDTH: tl.constexpr, N: tl.constexpr,
):  # fmt: skip
    request, nodes = tl.program_id(0), tl.arange(0, N)
    inside = nodes < WIDTH
    is_draft = inside & (nodes > 0)
    candidates = tl.load(chosen + request * (WIDTH - 1) + nodes - 1, is_draft, other=-1)
    groups = candidates // TOPK
    has_parent = is_draft & (groups > 0)
    wanted = tl.load(parent_list + request * parents_stride + groups, has_parent, other=-2)
    parents = tl.sum(tl.where(wanted[:, None] == candidates[None, :], nodes[None, :], 0), 1)

    # Row i has the ancestors of node i, and the node itself.
    ancestors = nodes
    visible = nodes[:, None] == nodes[None, :]
    for _ in tl.static_range(WIDTH - 1):
        ancestors = tl.sum(tl.where(ancestors[:, None] == nodes[None, :], parents[None, :], 0), 1)
        visible |= ancestors[:, None] == nodes[None, :]
    cached = tl.load(seq_lens + request)
    start = WIDTH * (tl.load(earlier_lens + request) + request * WIDTH) + cached
    cells = start + nodes[:, None] * (cached + WIDTH) + nodes[None, :]
    tl.store(mask + cells, visible, inside[:, None] & inside[None, :])

    is_child = is_draft[None, :] & (parents[None, :] == nodes[:, None])
    is_sibling = is_draft[None, :] & is_draft[:, None] & (parents[None, :] == parents[:, None])
    child = tl.min(tl.where(is_child, nodes[None, :], N), 1)
    sibling = tl.min(tl.where(is_sibling & (nodes[None, :] > nodes[:, None]), nodes[None, :], N), 1)
    places = request * WIDTH + nodes
    tl.store(index + places, places, inside)
    tl.store(positions + places, cached + tl.sum(visible.to(tl.int32), 1) - 1, inside)
    tl.store(first_child + places, tl.where(child < N, child, -1), inside)
    tl.store(next_sibling + places, tl.where(sibling < N, sibling, -1), inside)


def build_tree_kernel_efficient(
    parent_list, chosen, seq_lens, mask, positions, index, first_child, next_sibling, topk, depth,
    width, mask_mode,
):  # fmt: skip
    assert mask_mode == 0, "only the full mask has a stand-in"
    _build_tree[(len(seq_lens),)](
        parent_list, parent_list.stride(0), chosen.contiguous(), seq_lens,
        torch.cumsum(seq_lens, 0) - seq_lens, mask, positions, index, first_child, next_sibling,
        topk, width, triton.next_power_of_2(width),
    )  # fmt: skip


@triton.jit
def _verify_tree(
    predicts, accept_index, accepted_counts, candidates, index, first_child, next_sibling, wanted,
    DEPTH: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    request = tl.program_id(0)
    last, accepted = tl.load(index + request * WIDTH), 0
    tl.store(accept_index + request * DEPTH, last)
    node = tl.load(first_child + request * WIDTH)
    while (node != -1) & (accepted < DEPTH - 1):
        place, token = request * WIDTH + node, tl.load(wanted + last)
        if tl.load(candidates + place) == token:
            tl.store(predicts + last, token)
            accepted += 1
            last = tl.load(index + place)
            tl.store(accept_index + request * DEPTH + accepted, last)
            node = tl.load(first_child + place)
        else:
            node = tl.load(next_sibling + place)
    tl.store(predicts + last, tl.load(wanted + last))
    tl.store(accepted_counts + request, accepted)


def verify_tree_greedy(
    predicts, accept_index, accept_token_num, candidates, retrive_index, retrive_next_token,
    retrive_next_sibling, target_predict,
):  # fmt: skip
    requests, width = candidates.shape
    _verify_tree[(requests,)](
        predicts, accept_index, accept_token_num, candidates, retrive_index, retrive_next_token,
        retrive_next_sibling, target_predict, accept_index.shape[1], width,
    )  # fmt: skip
