"""With EMULATE_GRAPHS set, SGLang's own CUDA graph runners capture and replay, on a CPU.

As on a GPU, a graph is the list of kernels that ran during capture, on the tensors and with the
Python values of that moment; no Python of SGLang's runs at replay. So a stale buffer, backend or
width gives wrong tokens here too. It says nothing of streams, memory pools or the real kernels.
"""

import os
import re
from contextlib import contextmanager, nullcontext

from hooks import around, on_import

capturing = None


def graphs_are_on():
    return bool(os.environ.get("EMULATE_GRAPHS"))


def kernel(function):
    """Makes a function that works in place one node of a graph, whatever it does inside."""

    def launch(*args, **kwargs):
        from torch.utils._python_dispatch import _disable_current_modes

        global capturing
        graph, capturing = capturing, None  # a kernel that it launches is not another node
        if graph is not None:
            graph.nodes.append((function, args, kwargs, None))
        with _disable_current_modes():
            result = function(*args, **kwargs)
        capturing = graph
        return result

    return launch


@on_import("triton.runtime.interpreter")
def triton_kernels(module):
    module.InterpretedFunction.run = kernel(module.InterpretedFunction.run)


@on_import("torch")
def collectives(torch):
    """Capture collectives, as with NCCL, so that ranks which replay different graphs fail."""
    for name in dir(torch.distributed):
        if re.fullmatch(
            "(all_reduce|all_gather|all_to_all|reduce_scatter)(_.*(tensor|single))?", name
        ):
            setattr(torch.distributed, name, kernel(getattr(torch.distributed, name)))


@on_import("torch")
def graphs(torch):
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_leaves

    class Graph(TorchDispatchMode):
        def __init__(self, *args, **kwargs):
            super().__init__()
            self.nodes = []

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            is_work = not function.is_view and "empty" not in function.__name__
            if is_work and all(map(torch.is_tensor, tree_leaves(result))):
                self.nodes.append((function, args, kwargs or {}, result))
            return result

        @torch.no_grad()
        def replay(self):
            for function, args, kwargs, captured in self.nodes:
                fresh = function(*args, **kwargs)
                if captured is not None:
                    for old, new in zip(tree_leaves(captured), tree_leaves(fresh), strict=True):
                        old.copy_(new)

        def reset(self):
            self.nodes = None

        def pool(self):
            return None

    @contextmanager
    def capture(cuda_graph, **options):
        global capturing
        capturing = cuda_graph
        with cuda_graph:
            yield
        capturing = None

    torch.cuda.CUDAGraph = Graph
    torch.cuda.graph = torch.cpu.graph = capture
    torch.cpu.graph_pool_handle = lambda: None
    torch.cpu.is_current_stream_capturing = lambda: False  # or SGLang records CUDA events


class CpuEqualToCuda(str):
    """torch reads the text, and SGLang compares it to choose a graph runner."""

    def __eq__(self, other):
        return other == "cuda" if type(other) is str else self is other

    def __ne__(self, other):
        return not self == other

    def __hash__(self):
        return hash("cuda")


@contextmanager
def pretending_to_be_cuda(owner):
    device = owner.device
    object.__setattr__(owner, "device", CpuEqualToCuda("cpu") if graphs_are_on() else device)
    yield
    object.__setattr__(owner, "device", device)


@on_import("sglang.srt.platforms.interface")
def platform_with_graphs(module):
    if hasattr(module, "PlatformCapabilities"):
        module.SRTPlatform.capabilities = property(
            lambda _: module.PlatformCapabilities(graph_capture=graphs_are_on())
        )


@on_import(
    "sglang.srt.model_executor.model_runner",
    "sglang.srt.model_executor.model_runner_components.weight_updater",
)
def graphs_after_a_weight_update(module):
    owner = getattr(module, "ModelRunner", None) or module.WeightUpdater

    @around(owner, "update_weights_from_disk")
    def update(original, self, *args, **kwargs):
        with pretending_to_be_cuda(self):
            return original(self, *args, **kwargs)


@on_import("sglang.srt.model_executor.model_runner")
def target_graphs(module):
    @around(module.ModelRunner, "init_device_graphs", "init_decode_cuda_graph")
    def capture(original, self):
        with pretending_to_be_cuda(self):
            original(self)


@on_import("sglang.srt.model_executor.model_runner_components.cuda_graph_setup")
def later_target_graphs(module):
    @around(module, "capture_decode_graph")
    def capture(original, model_runner, **options):
        with pretending_to_be_cuda(model_runner):
            return original(model_runner=model_runner, **options)


@on_import("sglang.srt.model_executor.forward_batch_info")
def modes_with_graphs(module):
    mode = module.ForwardMode
    around(mode, "is_cpu_graph")(
        lambda original, self: self.is_cuda_graph() if graphs_are_on() else original(self)
    )


@on_import("sglang.srt.speculative.eagle_worker", "sglang.srt.speculative.eagle_worker_v2")
def draft_graphs(module):
    drafter = getattr(module, "EagleDraftWorker", None) or module.EAGLEWorker

    @around(drafter, "init_cuda_graphs", "_capture_cuda_graphs")
    def capture(original, self):
        module._is_cuda, module._is_cpu = graphs_are_on(), not graphs_are_on()
        with pretending_to_be_cuda(self.target_worker):
            original(self)
        module._is_cuda = module._is_cpu = False


@on_import("sglang.srt.utils.common", "sglang.srt.utils.device")
def free_memory(module):
    @around(module, "get_available_gpu_memory")
    def available(original, device, *args, **kwargs):
        return original("cpu", *args, **kwargs)


@on_import("sglang.srt.distributed.parallel_state")
def no_capture_stream(module):
    module.GroupCoordinator.graph_capture = lambda *args, **kwargs: nullcontext(
        module.GraphCaptureContext(None)
    )
