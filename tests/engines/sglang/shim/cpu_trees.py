"""Torch code in place of the kernels that build a draft tree and verify it."""

from hooks import on_import

__all__ = ["top_k_renorm_prob", "top_p_renorm_prob", "tree_speculative_sampling_target_only"]

SPEC = "sglang.srt.speculative"


def build_tree(
    parent_list, chosen, seq_lens, mask, positions, index, first_child, next_sibling, topk, depth,
    width, *mask_mode,
):  # fmt: skip
    mask_start = 0
    for request, cached in enumerate(seq_lens.tolist()):
        candidates = chosen[request].tolist()
        rows = mask[mask_start:][: width * (cached + width)].view(width, -1)[:, cached:]
        mask_start += width * (cached + width)
        rows.fill_(False)
        youngest_child = {}
        for node in range(width):
            if node:
                group = candidates[node - 1] // topk
                parent = 1 + candidates.index(int(parent_list[request, group])) if group else 0
                rows[node] = rows[parent]
                if parent in youngest_child:
                    next_sibling[request, youngest_child[parent]] = node
                else:
                    first_child[request, parent] = node
                youngest_child[parent] = node
            rows[node, node] = True
            index[request, node] = request * width + node
            positions[request * width + node] = cached + int(rows[node].sum()) - 1


def accept(
    predicts,
    accept_index,
    accept_token_num,
    candidates,
    index,
    first_child,
    next_sibling,
    wanted_after,
):
    """Follows each tree for as long as it holds the token that the target wants."""
    for request, wanted in enumerate(wanted_after.tolist()):
        path = [0]
        child = int(first_child[request, 0])
        while child != -1 and len(path) < accept_index.shape[1]:
            if candidates[request, child] == wanted[path[-1]]:
                path.append(child)
                child = int(first_child[request, child])
            else:
                child = int(next_sibling[request, child])
        for step, node in enumerate(path):
            accept_index[request, step] = index[request, node]
            predicts[index[request, node]] = wanted[node]
        accept_token_num[request] = len(path) - 1
    return predicts, accept_index, accept_token_num


def verify_greedily(**tensors):
    return accept(*list(tensors.values())[:8])  # their spelling varies, their order does not


def tree_speculative_sampling_target_only(target_probs, **tensors):
    """A draft is accepted if it is what the target samples: the kernel's distribution, exactly."""
    sampled = target_probs.flatten(0, 1).multinomial(1).view(target_probs.shape[:2])
    accept(*list(tensors.values())[:7], sampled)


def top_k_renorm_prob(probs, top_ks):
    least = probs.sort(descending=True).values.gather(
        1, top_ks.clamp(max=probs.shape[1]).long()[:, None] - 1
    )
    kept = probs * (probs >= least)
    return kept / kept.sum(dim=1, keepdim=True)


def top_p_renorm_prob(probs, top_ps):
    assert (top_ps == 1).all(), "top_p has no CPU stand-in"
    return probs


@on_import(f"{SPEC}.eagle_utils", f"{SPEC}.eagle_info", f"{SPEC}.eagle_info_v2")
def tree_kernels(module):
    module.sgl_build_tree_kernel_efficient = module.build_tree_kernel_efficient_func = build_tree
    module.verify_tree_greedy_func = verify_greedily
    vars(module).update(
        {name: globals()[name] for name in __all__}, TREE_SPEC_KERNEL_AVAILABLE=True
    )


@on_import(f"{SPEC}.dflash_utils")
def dflash_sampling_kernels(module):
    vars(module).update(
        {name: globals()[name] for name in __all__}, _DFLASH_SAMPLING_VERIFY_AVAILABLE=True
    )
