"""Torch code in place of the GPU kernels. The scheduler and the workers stay SGLang's own.

SGLang's small Triton index kernels need no stand-in: they run under TRITON_INTERPRET=1.
"""

import sys
from importlib.machinery import ModuleSpec
from itertools import pairwise
from types import ModuleType

from hooks import on_import


class AbsentKernels(ModuleType):
    """sgl_kernel needs libcuda. Its names can be imported, and calling one fails the test."""

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)

        def kernel(*args, **kwargs):
            raise NotImplementedError(f"{self.__name__}.{name} has no CPU stand-in")

        return kernel


class AbsentKernelsFinder:
    def find_spec(self, name, path, target=None):
        if name == "sgl_kernel.scalar_type":
            raise ImportError(name)  # SGLang then uses its own pure-Python types
        is_kernel = name.partition(".")[0] == "sgl_kernel"
        return ModuleSpec(name, self, is_package=True) if is_kernel else None

    def create_module(self, spec):
        return AbsentKernels(spec.name)

    def exec_module(self, module):
        pass


sys.meta_path.insert(0, AbsentKernelsFinder())


@on_import("torch")
def without_streams(torch):
    torch.cuda.synchronize = torch.Tensor.record_stream = lambda *args, **kwargs: None


@on_import("sglang.srt.layers.rotary_embedding")
def native_rope(module):
    module._is_cpu = True


@on_import("sglang.srt.speculative.eagle_info_v2")
def triton_cache_locations(module):
    module._is_hip = True


@on_import("sglang.srt.distributed.device_communicators.pynccl")
def gloo_only(module):
    def unavailable(self, *args, **kwargs):
        self.available, self.disabled = False, True

    module.PyNcclCommunicator.__init__ = unavailable


def attention(queries, keys, values, scale, visible=None):
    from torch.nn.functional import scaled_dot_product_attention

    by_head = (tensor.transpose(0, 1) for tensor in (queries, keys, values))
    result = scaled_dot_product_attention(*by_head, attn_mask=visible, scale=scale, enable_gqa=True)
    return result.transpose(0, 1)


@on_import("sglang.srt.layers.attention.triton_ops.decode_attention")
def decode_attention(module):
    def forward(q, k_cache, v_cache, out, kv_indptr, kv_indices, *rest, **options):
        scale = rest[4]
        for row, (start, stop) in enumerate(pairwise(kv_indptr[: len(q) + 1].tolist())):
            slots = kv_indices[start:stop]
            out[row] = attention(q[row : row + 1], k_cache[slots], v_cache[slots], scale)[0]

    module.decode_attention_fwd = forward


@on_import("sglang.srt.layers.attention.triton_ops.extend_attention")
def extend_attention(module):
    import torch

    def forward(
        q, k, v, out, k_cache, v_cache, qo_indptr, kv_indptr, kv_indices, mask, is_causal,
        mask_indptr, max_extend, sm_scale=None, **options,
    ):  # fmt: skip
        # A real kernel would read out of bounds without a word.
        assert qo_indptr[-1] == len(q), f"metadata for {qo_indptr[-1]} tokens, batch of {len(q)}"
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

    module.extend_attention_fwd = forward


def build_tree(
    parent_list, chosen, seq_lens, mask, positions, index, first_child, next_sibling, topk, depth,
    width, mask_mode,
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
                parent = group and 1 + candidates.index(int(parent_list[request, group]))
                rows[node] = rows[parent]
                if parent in youngest_child:
                    next_sibling[request, youngest_child[parent]] = node
                else:
                    first_child[request, parent] = node
                youngest_child[parent] = node
            rows[node, node] = True
            index[request, node] = request * width + node
            positions[request * width + node] = cached + int(rows[node].sum()) - 1


def verify_greedily(
    predicts, accept_index, accept_token_num, candidates, retrive_index, retrive_next_token,
    retrive_next_sibling, target_predict, topk,
):  # fmt: skip
    for request, wanted in enumerate(target_predict.tolist()):
        path = [0]
        child = int(retrive_next_token[request, 0])
        while child != -1 and len(path) < accept_index.shape[1]:
            if candidates[request, child] == wanted[path[-1]]:
                path.append(child)
                child = int(retrive_next_token[request, child])
            else:
                child = int(retrive_next_sibling[request, child])
        for step, node in enumerate(path):
            accept_index[request, step] = retrive_index[request, node]
            predicts[retrive_index[request, node]] = wanted[node]
        accept_token_num[request] = len(path) - 1
    return predicts, accept_index, accept_token_num


@on_import("sglang.srt.speculative.eagle_utils")
def tree_kernels(module):
    module.sgl_build_tree_kernel_efficient = build_tree
    module.verify_tree_greedy_func = verify_greedily
