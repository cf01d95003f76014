"""Stand-ins for a GPU's other features: streams, pinned memory, and the worker's set-up of it."""

import socket
import sys
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import patch

from hooks import around, on_import

FAKE_MEMORY_BYTES = 1 << 34


def nothing(*args, **kwargs):
    pass


class NoOpStream(nullcontext):
    """A stream or an event. On a CPU all work is done at once, so there is nothing to wait for."""

    record = wait = wait_stream = wait_event = record_event = synchronize = nothing
    device = "cpu"

    def __init__(self, *args, **kwargs):
        super().__init__()

    def query(self):
        return True


@on_import("vllm.platforms")
def platform(module):
    import torch
    from torch._dynamo.variables import TorchInGraphFunctionVariable

    TorchInGraphFunctionVariable._get_handlers()  # it lists the real functions, once
    module.resolve_current_platform_cls_qualname = lambda: "stand_in_platform.StandInPlatform"
    stream = NoOpStream()
    torch.Event = torch.Stream = torch.cuda.Event = torch.cuda.Stream = torch.cuda.stream = (
        NoOpStream
    )
    for owner in (torch.cuda, torch.accelerator):
        owner.current_stream = owner.default_stream = lambda *args: stream
        owner.set_stream = owner.synchronize = owner.empty_cache = nothing
        owner.mem_get_info = owner.get_memory_info = lambda *args: (
            FAKE_MEMORY_BYTES,
            FAKE_MEMORY_BYTES,
        )
        owner.is_current_stream_capturing = lambda: False
    torch.Tensor.record_stream = nothing
    torch.Tensor.pin_memory = lambda tensor: tensor
    for name in ("empty", "full", "tensor", "zeros"):
        setattr(torch, name, unpinned(getattr(torch, name)))

    # A transfer makes a copy, and vLLM goes on to write to the source.
    move = torch.Tensor.to
    torch.Tensor.to = lambda tensor, *args, **kwargs: (
        move(tensor, *args, **kwargs).clone()
        if kwargs.get("non_blocking")
        else move(tensor, *args, **kwargs)
    )


@on_import("torch.distributed")
def stores_on_the_loopback(module):
    """torch's TCP store listens on every address, whichever it is given."""

    class Store(module.TCPStore):
        def __init__(self, host_name, port, world_size=None, is_master=False, *args, **kwargs):
            if is_master and kwargs.get("master_listen_fd") is None:
                listener = socket.create_server(("127.0.0.1", port))
                port, kwargs["master_listen_fd"] = listener.getsockname()[1], listener.detach()
            super().__init__(host_name, port, world_size, is_master, *args, **kwargs)

    module.TCPStore = sys.modules["torch.distributed.rendezvous"].TCPStore = Store


def unpinned(make):
    return lambda *args, pin_memory=False, **kwargs: make(*args, **kwargs)


@on_import("vllm.utils.platform_utils")
def unified_memory(module):
    module.is_uva_available = lambda: True


@on_import("vllm.utils.torch_utils")
def device_views(module):
    import torch

    module.get_accelerator_view_from_cpu_tensor = lambda tensor: tensor
    module.current_stream = lambda: torch.cuda.current_stream()
    module.weak_ref_tensor = lambda tensor: tensor


@on_import("vllm.model_executor.models.registry")
def inspect_models_here(module):
    module._run_in_subprocess = lambda function: function()  # there is no CUDA to keep unstarted


@on_import("vllm.v1.worker.utils")
def two_models_with_the_same_layer_numbers(module):
    @around(module, "bind_kv_cache")
    def as_on_a_gpu(bind, *args, **kwargs):
        with patch.object(module.current_platform, "is_cuda_alike", lambda: True):
            return bind(*args, **kwargs)


@on_import("vllm.v1.worker.gpu_worker")
def worker(module):
    import torch

    module.kernel_warmup = module.warmup_kernels = nothing
    module.Worker._maybe_get_memory_pool_context = NoOpStream

    @around(module.Worker, "init_device")
    def without_cuda(_, self):
        if self.model_config.enforce_eager:
            torch.compiler.set_stance("force_eager")  # helpers take seconds to compile
        self.device = torch.device("cpu")
        self.init_snapshot = SimpleNamespace(
            free_memory=FAKE_MEMORY_BYTES, total_memory=FAKE_MEMORY_BYTES
        )
        module.init_worker_distributed_environment(
            self.vllm_config, self.rank, self.distributed_init_method, self.local_rank, "gloo"
        )
        module.set_random_seed(self.model_config.seed)
        if hasattr(self, "_init_workspace_and_model_runner"):
            return self._init_workspace_and_model_runner()
        module.init_workspace_manager(self.device, 1)
        if getattr(self, "use_v2_model_runner", True):
            from vllm.v1.worker.gpu.model_runner import GPUModelRunner
        else:
            from vllm.v1.worker.gpu_model_runner import GPUModelRunner
        self.model_runner = GPUModelRunner(self.vllm_config, self.device)
        return None


@on_import("vllm.v1.worker.gpu_model_runner", "vllm.v1.worker.gpu.model_runner")
def no_memory_to_reserve_for_sampling(module):
    module.GPUModelRunner._dummy_sampler_run = nothing
