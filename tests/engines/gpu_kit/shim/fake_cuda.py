"""Makes a CPU look like an H100, so that an engine takes the branches that it takes on one.

A rehearsal finds missing imports and kernels that do not compile. It computes nothing of value:
CUDA kernels are compiled and not run, and replaying a graph does nothing.
"""

import re
from contextlib import nullcontext
from types import SimpleNamespace

from hooks import around, on_import

MEMORY = 80 << 30
H100 = SimpleNamespace(
    name="NVIDIA H100 80GB HBM3",
    major=9,
    minor=0,
    total_memory=MEMORY,
    multi_processor_count=132,
    max_threads_per_multi_processor=2048,
    shared_memory_per_block_optin=232448,
    L2_cache_size=50 << 20,
    warp_size=32,
    uuid="0",
    is_integrated=False,
)


def nothing(*args, **kwargs):
    pass


def returning(value):
    return lambda *args, **kwargs: value


class Idle(nullcontext):
    """A stream, an event or a graph. On a CPU there is never anything to wait for."""

    record = wait = wait_stream = wait_event = synchronize = nothing
    capture_begin = capture_end = replay = reset = pool = nothing
    stream_id = priority = device_index = 0
    device = "cpu"

    def __init__(self, *args, **kwargs):
        super().__init__()
        self.cuda_stream = id(self)

    def query(self):
        return True

    def record_event(self, event=None):
        return event or self

    def elapsed_time(self, end):
        return 1.0


@on_import("torch")
def cuda(torch):
    import torch._dynamo  # it lists the real functions, once

    stream = Idle()
    for name in ("Stream", "ExternalStream", "Event", "CUDAGraph", "MemPool"):
        setattr(torch.cuda, name, Idle)
    torch.Event = torch.Stream = Idle
    for name in ("stream", "StreamContext", "graph", "device", "use_mem_pool"):
        setattr(torch.cuda, name, Idle)
    answers = {
        "is_available": True,
        "is_bf16_supported": True,
        "device_count": 1,
        "current_device": 0,
        "current_device_index": 0,
        "current_stream": stream,
        "default_stream": stream,
        "get_device_capability": (H100.major, H100.minor),
        "get_device_name": H100.name,
        "get_device_properties": H100,
        "mem_get_info": (MEMORY, MEMORY),
        "get_memory_info": (MEMORY, MEMORY),
        "memory_stats": {},
        "is_current_stream_capturing": False,
        "graph_pool_handle": (0, 1),
    }
    answers |= dict.fromkeys(("memory_allocated", "memory_reserved", "max_memory_allocated"), 0)
    answers |= dict.fromkeys(("set_device", "set_device_index", "set_stream", "synchronize"))
    answers |= dict.fromkeys(("init", "empty_cache", "reset_peak_memory_stats"))
    for name, answer in answers.items():
        for owner in (torch.cuda, torch.accelerator):
            if hasattr(owner, name):
                setattr(owner, name, returning(answer))
    torch.get_device_module = returning(torch.cuda)
    torch._C._cuda_getCurrentRawStream = returning(0)
    torch.Tensor.record_stream = nothing
    torch.Tensor.is_cuda = True
    torch.Tensor.pin_memory = torch.Tensor.cuda = lambda tensor, *args, **kwargs: tensor
    torch.compiler.set_stance("force_eager")

    def on_cpu(value):
        is_cuda = isinstance(value, str | torch.device) and str(value).startswith("cuda")
        return torch.device("cpu") if is_cuda else value

    class OnCpu(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.device:
                return function(*args, **kwargs or {})
            kwargs = {name: on_cpu(value) for name, value in (kwargs or {}).items()}
            kwargs.pop("pin_memory", None)
            if isinstance(kwargs.get("device"), int):
                kwargs["device"] = "cpu"
            result = function(*map(on_cpu, args), **kwargs)
            if function in (torch.empty, torch.empty_like, torch.Tensor.new_empty):
                result.data.zero_()  # the kernel that would fill it may not run
            return result

    OnCpu().__enter__()

    @around(torch.library.Library, "impl")
    def for_cpu(original, library, name, function, dispatch_key="", **kwargs):
        return original(library, name, function, dispatch_key.replace("CUDA", "CPU"), **kwargs)

    @around(torch.distributed, "init_process_group", "new_group")
    def gloo(original, *args, backend=None, pg_options=None, device_id=None, **kwargs):
        return original(*args, backend="gloo", **kwargs)


class Compiled:
    """A module of CUDA kernels that was compiled, and cannot run."""

    def __getattr__(self, name):
        return nothing


@on_import("tvm_ffi.module")
def cuda_kernels(module):
    @around(module, "load_module")
    def load(original, path, *args, **kwargs):
        return Compiled() if "sgl_kernel_jit" in str(path) else original(path, *args, **kwargs)


@on_import("triton.runtime.interpreter")
def triton_kernels(module):
    """The interpreter runs those that steer the engine. It is too slow for a model's layers."""
    import torch

    @around(module.InterpretedFunction, "run")
    def run(original, kernel, *args, **kwargs):
        tensors = filter(torch.is_tensor, (*args, *kwargs.values()))
        is_in_a_layer = re.search("attention|attn|layer_kernels", kernel.fn.__module__)
        if is_in_a_layer and any(tensor.is_floating_point() for tensor in tensors):
            return None
        return original(kernel, *args, **kwargs)


@on_import("triton.language.extra.cuda")
def no_dependent_launch(module):
    module.gdc_wait = module.gdc_launch_dependents = nothing


@on_import("sglang.srt.model_executor.runner_backend.full_cuda_graph_backend")
def no_graph_upload(module):
    module._upload_cuda_graph = nothing


@on_import("vllm.platforms")
def vllm_platform(module):
    module.resolve_current_platform_cls_qualname = returning("vllm.platforms.cuda.CudaPlatform")


@on_import("vllm.vllm_flash_attn.flash_attn_interface")
def flash_attention(module):
    """It is compiled already, and needs the driver to load."""
    import torch

    module.FA3_AVAILABLE = True
    torch.ops._vllm_fa3_C.fwd = lambda query, *rest: (query, None, None, None)
    torch.ops._vllm_fa3_C.get_scheduler_metadata = returning(torch.zeros(1, dtype=torch.int32))
