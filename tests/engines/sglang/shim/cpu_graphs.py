"""With EMULATE_GRAPHS set, the target uses SGLang's real CudaGraphRunner, on a CPU.

A "graph" here runs the captured call again, on the captured buffers and attention metadata. That
exercises capture, padding and replay bookkeeping. It says nothing of CUDA itself.
"""

import os
from contextlib import nullcontext
from types import SimpleNamespace

from hooks import on_import


class Graph:
    def capture(self, run, backend):
        self.run, self.backend, self.metadata = run, backend, backend.forward_metadata
        self.output = run()
        return self.output

    def replay(self):
        self.backend.forward_metadata = self.metadata
        fresh = self.run()
        self.output.next_token_logits.copy_(fresh.next_token_logits)
        self.output.hidden_states.copy_(fresh.hidden_states)


@on_import("sglang.srt.model_executor.model_runner")
def emulate_graphs(module):
    from sglang.srt.model_executor import cuda_graph_runner

    class EmulatedRunner(cuda_graph_runner.CudaGraphRunner):
        def _create_device_graph(self):
            return Graph()

        def _capture_graph(self, graph, pool, stream, run):
            return graph.capture(run, self.model_runner.attn_backend)

    cuda_graph_runner.graph_capture = lambda: nullcontext(SimpleNamespace(stream=None))
    cuda_graph_runner.set_global_graph_memory_pool(object())
    without_graphs = module.ModelRunner.init_device_graphs

    def init_device_graphs(self):
        without_graphs(self)
        if os.environ.get("EMULATE_GRAPHS") and not self.is_draft_worker:
            module.ForwardMode.is_cpu_graph = module.ForwardMode.is_cuda_graph
            self.graph_runner = EmulatedRunner(self)

    module.ModelRunner.init_device_graphs = init_device_graphs
