"""CUDA graphs, emulated, so that vLLM's own code captures, pads, dispatches and replays on a CPU.

As on a GPU, a graph is the list of kernels that ran during capture, on the tensors and with the
Python values of that moment. So a stale buffer or a wrong width gives wrong tokens here too. It
says nothing of streams, memory pools or the real kernels.
"""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

from hooks import on_import

capturing = None


def kernel(function):
    """Makes a function that works in place one node of a graph, whatever it does inside."""

    def launch(*args, **kwargs):
        if capturing is None:
            return function(*args, **kwargs)
        return capturing.nodes.append((function, args, kwargs, None))

    return launch


@on_import("triton.runtime.interpreter")
def triton_kernels(module):
    module.InterpretedFunction.run = kernel(module.InterpretedFunction.run)


@on_import("vllm.distributed.parallel_state")
def graphs(module):
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_leaves

    class Graph(TorchDispatchMode):
        def __init__(self, *args, **kwargs):
            super().__init__()
            self.nodes = []

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            kwargs = kwargs or {}
            if function.namespace == "vllm":  # Python inside, which a replay must not run
                with self:
                    return function.redispatch(
                        torch.DispatchKeySet(torch.DispatchKey.CPU), *args, **kwargs
                    )
            result = function(*args, **kwargs)
            if "empty" not in function.__name__ and all(map(torch.is_tensor, tree_leaves(result))):
                self.nodes.append((function, args, kwargs, result))
            return result

        @torch.inference_mode()
        def replay(self):
            for function, args, kwargs, captured in self.nodes:
                fresh = function(*args, **kwargs)
                if captured is not None:
                    for old, new in zip(tree_leaves(captured), tree_leaves(fresh), strict=True):
                        if old.data_ptr() != new.data_ptr():
                            old.copy_(new)

    @contextmanager
    def capture(graph, *args, **kwargs):
        global capturing
        capturing = graph
        with graph:
            yield
        capturing = None

    torch.cuda.CUDAGraph, torch.cuda.graph = Graph, capture
    module.graph_capture = lambda *args, **kwargs: nullcontext(SimpleNamespace(stream=None))
