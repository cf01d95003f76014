"""Stand-ins for the libraries that move data between GPUs: DeepEP, MegaMoE and Mooncake.

They replace the library only. SGLang's dispatcher, padding, bootstrap and transfer queues are its
own. They say nothing of the real libraries' kernels, buffers or timing.
"""

import ctypes
import os
import sys
import threading
from functools import cache
from multiprocessing.connection import Client, Listener
from types import SimpleNamespace
from unittest.mock import patch

from cpu_layers import expert_outputs, weighted_sum
from hooks import around, on_import


def nothing(*args, **kwargs):
    return 0


@cache
def announce_once(message):
    print(message, flush=True)


DONE = SimpleNamespace(current_stream_wait=nothing)


class Buffer:
    """DeepEP's buffer, over gloo. Every rank gets every token, and keeps those for its experts."""

    num_sms = 20
    capture = get_low_latency_rdma_size_hint = clean_low_latency_buffer = staticmethod(nothing)

    def __init__(self, group, *sizes, low_latency_mode, **options):
        self.group, self.group_size, self.low_latency_mode = group, group.size(), low_latency_mode

    @staticmethod
    def get_dispatch_config(ranks):
        return SimpleNamespace(get_nvl_buffer_size_hint=nothing, get_rdma_buffer_size_hint=nothing)

    get_combine_config = get_dispatch_config

    def get_dispatch_layout(self, expert_ids, experts, **options):
        self.local_experts = experts // self.group_size
        return None, None, None, None, None

    def dispatch(self, tokens, *, topk_idx, topk_weights, **options):
        rows = int(self._gather(topk_idx.new_tensor([len(tokens)]), 1).max())
        ids = self._local_ids(topk_idx, rows, self.local_experts)
        received, weights = self._gather(tokens, rows), self._gather(topk_weights, rows)
        return received, ids, weights, [], len(tokens), DONE

    def combine(self, outputs, sent, **options):
        from torch.distributed import all_reduce

        all_reduce(outputs, group=self.group)
        return outputs.chunk(self.group_size)[self.group.rank()][:sent], None, DONE

    def low_latency_dispatch(self, tokens, expert_ids, capacity, experts, **options):
        import torch

        announce_once("tokens went through the all-to-all stand-in")
        assert len(tokens) <= capacity, "more tokens than DeepEP's buffer holds"
        local_experts = experts // self.group_size
        ids = self._local_ids(expert_ids, capacity, local_experts)
        is_chosen = (ids == torch.arange(local_experts)[:, None, None]).any(-1, keepdim=True)
        return (
            self._gather(tokens, capacity) * is_chosen,
            is_chosen.sum((1, 2)),
            None,
            DONE,
            nothing,
        )

    def low_latency_combine(self, x, topk_idx, topk_weights, **options):
        import torch

        by_expert = self._gather(x, len(x)).chunk(self.group_size, dim=1)[self.group.rank()]
        chosen = by_expert[topk_idx, torch.arange(len(topk_idx))[:, None]]
        return (chosen * (topk_weights * (topk_idx >= 0))[..., None]).sum(1), DONE, nothing

    def _local_ids(self, expert_ids, rows, local_experts):
        ids = self._gather(expert_ids, rows, fill=-1) - self.group.rank() * local_experts
        return ids.masked_fill((ids < 0) | (ids >= local_experts), -1)

    def _gather(self, tensor, rows, fill=0):
        from torch.distributed import all_gather_into_tensor

        padded = tensor.new_full((rows, *tensor.shape[1:]), fill)
        padded[: len(tensor)] = tensor
        gathered = tensor.new_empty(self.group_size * rows, *tensor.shape[1:])
        all_gather_into_tensor(gathered, padded, group=self.group)
        return gathered


@on_import("sglang.srt.layers.moe.token_dispatcher.deepep")
def deep_ep(module):
    if not hasattr(module, "_is_mnnvl_fabric_supported"):
        return  # a release on which it is refused
    module.Buffer, module.use_deepep = Buffer, True
    module._is_mnnvl_fabric_supported = nothing

    @around(module.DeepEPBuffer, "get_deepep_buffer")
    def build(original, *args, **kwargs):
        gpu = SimpleNamespace(multi_processor_count=Buffer.num_sms)
        with patch("torch.cuda.get_device_properties", lambda device: gpu):
            return original(*args, **kwargs)

    @around(module._DeepEPDispatcherImplNormal, "combine_a")
    def combine(original, *args, **kwargs):
        with patch.object(module.deep_gemm_wrapper, "ENABLE_JIT_DEEPGEMM", True):
            return original(*args, **kwargs)


@on_import("sglang.srt.layers.moe.ep_moe.layer")
def experts_in_place_of_deep_gemm(module):
    @around(module.DeepEPMoE, "run_moe_core")
    def run(original, layer, received):
        tokens, ids, weights = received.hidden_states, received.topk_ids, received.topk_weights
        if received.format.is_deepep_ll():
            return module.DeepEPLLCombineInput(expert_outputs(layer, tokens), ids, weights)
        outputs = weighted_sum(layer, tokens, ids, weights)
        return module.DeepEPNormalCombineInput(outputs, ids, weights)


class MegaMoe:
    """DeepGEMM's kernel that dispatches, runs the experts and combines, as DeepEP's steps."""

    get_num_sms = staticmethod(nothing)

    @staticmethod
    def get_symm_buffer_for_mega_moe(group, experts, capacity, top_k, hidden, *rest, **options):
        import torch

        return SimpleNamespace(
            group=group,
            num_experts=experts,
            num_max_tokens_per_rank=capacity,
            buffer=torch.zeros(0),
            x=torch.zeros(capacity, hidden),
            x_sf=None,
            topk_idx=torch.zeros(capacity, top_k, dtype=torch.int64),
            topk_weights=torch.zeros(capacity, top_k),
        )

    @staticmethod
    def mega_moe_pre_dispatch(tokens, ids, weights, x, x_sf, to_ids, to_weights, **options):
        to_ids.fill_(-1)
        for source, destination in (tokens, x), (ids, to_ids), (weights, to_weights):
            destination[: len(tokens)] = source

    @staticmethod
    def fp8_fp4_mega_moe(output, layer, _, staged, **options):
        exchange, ids = Buffer(staged.group, low_latency_mode=True), staged.topk_idx
        received, *_ = exchange.low_latency_dispatch(staged.x, ids, len(ids), staged.num_experts)
        outputs = expert_outputs(layer, received)
        combined, *_ = exchange.low_latency_combine(outputs, ids, staged.topk_weights)
        output.copy_(combined[: len(output)])


@on_import("sglang.srt.arg_groups.mega_moe_hook")
def mega_moe_on_any_device(module):
    around(module, "check_mega_moe_compat")(nothing)


@on_import("sglang.srt.layers.moe.mega_moe")
def mega_moe(module):
    import torch

    def is_ready(layer):
        vars(layer).update(mega_l1_weights=layer, mega_l2_weights=None)
        sys.modules["deep_gemm"] = MegaMoe
        return True

    module.is_mega_moe_experts_ready = is_ready
    module._mega_moe_mma_type = lambda layer: "mxf4xmxf4"  # all of whose kernels are DeepGEMM's

    @around(module, "run_mega_routed_experts")
    def run(original, *args, **kwargs):
        with patch.object(torch, "bfloat16", torch.float32):  # its output's type
            return original(*args, **kwargs)


class TransferEngine:
    """Mooncake's engine: writes into the memory that a peer has registered, over loopback."""

    send_probe = batch_unregister_memory = staticmethod(nothing)

    def initialize(self, *args):
        self._regions, self._key = [], os.environ["TRANSFER_KEY"].encode()
        self._listener = Listener(("127.0.0.1", 0), backlog=16, authkey=self._key)
        threading.Thread(target=self._receive, daemon=True).start()
        return 0

    def get_rpc_port(self):
        return self._listener.address[1]

    def batch_register_memory(self, addresses, lengths):
        self._regions += zip(addresses, lengths, strict=True)
        return 0

    def batch_transfer_sync_write(self, peer, sources, destinations, lengths):
        blocks = list(map(ctypes.string_at, sources, lengths))
        with Client(("127.0.0.1", int(peer.rpartition(":")[2])), authkey=self._key) as connection:
            connection.send(list(zip(destinations, blocks, strict=True)))
            return connection.recv()

    def _receive(self):
        while True:
            with self._listener.accept() as connection:
                writes = connection.recv()
                is_allowed = all(self._holds(address, len(data)) for address, data in writes)
                if is_allowed:
                    for address, data in writes:
                        ctypes.memmove(address, data, len(data))
                connection.send(0 if is_allowed else -1)

    def _holds(self, address, length):
        return any(start <= address <= start + size - length for start, size in self._regions)


@on_import("sglang.srt.distributed.device_communicators.mooncake_transfer_engine")
def mooncake(module):
    @around(module.MooncakeTransferEngine, "__init__")
    def start(original, *args, **kwargs):
        sys.modules["mooncake.engine"] = SimpleNamespace(TransferEngine=TransferEngine)
        original(*args, **kwargs)
