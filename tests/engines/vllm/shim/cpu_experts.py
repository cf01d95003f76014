"""Torch code in place of the MoE kernels, and gloo in place of NCCL between data-parallel ranks.

The ranks exchange tokens through vLLM's own all-gather backend, so a pass that only some of them
take hangs or fails here too.
"""

from cpu_graphs import kernel
from hooks import around, on_import


@on_import("vllm.model_executor.layers.fused_moe.unquantized_fused_moe_method")
def experts(module):
    import torch

    def apply(_, layer, x, router_logits, input_ids=None):
        scores = router_logits.softmax(-1)
        shares = scores * (scores >= scores.topk(layer.top_k).values[:, -1:])
        if layer.expert_map is not None:  # this rank has only some of the experts
            first = layer.moe_config.ep_rank * len(layer.w13_weight)
            shares = shares[:, first : first + len(layer.w13_weight)]
        gate, up = torch.einsum("th,eih->tei", x, layer.w13_weight).chunk(2, -1)
        return torch.einsum("te,tei,ehi->th", shares, gate.sigmoid() * gate * up, layer.w2_weight)

    module.UnquantizedFusedMoEMethod.is_monolithic = True
    module.UnquantizedFusedMoEMethod.apply_monolithic = apply


@on_import("vllm.distributed.device_communicators.base_device_communicator")
def exchange(module):
    import torch.distributed as dist

    base = module.DeviceCommunicatorBase

    @kernel
    def add_up(tensor, group):
        dist.all_reduce(tensor, group=group)

    def own_rows(self, sizes):
        start = sum(sizes[: self.rank_in_group])
        return slice(start, start + sizes[self.rank_in_group])

    def all_gatherv(self, tensors, dim, sizes):
        gathered = [tensor.new_zeros(sum(sizes), *tensor.shape[1:]) for tensor in tensors]
        for whole, part in zip(gathered, tensors, strict=True):
            whole[own_rows(self, sizes)] = part
            add_up(whole, self.cpu_group)
        return gathered

    def reduce_scatterv(self, tensor, dim, sizes):
        add_up(total := tensor.clone(), self.cpu_group)
        return total[own_rows(self, sizes)].clone()

    base.all_gatherv, base.reduce_scatterv = all_gatherv, reduce_scatterv

    @around(base, "__init__")
    def with_all_gather_backend(init, self, *args, **kwargs):
        init(self, *args, **kwargs)
        if self.use_all2all:
            from vllm.distributed.device_communicators.all2all import AgRsAll2AllManager

            manager = self.all2all_manager = AgRsAll2AllManager(self.cpu_group)
            self.dispatch_router_logits = manager.dispatch_router_logits
            self.combine = manager.combine
