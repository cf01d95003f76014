"""Makes runs repeatable, and writes down every forward pass of either model."""

import json
import os

from hooks import around, on_import

SPEC = "sglang.srt.speculative"
serving = False  # warm-up and graph capture are not passes, and a capture must not be read from
overlap = False


@on_import("sglang.srt.managers.scheduler")
def admit_on_schedule(module):
    """A request with the id `name@k` arrives k steps into its load, whatever the clock does."""
    held = []

    def delay(request):
        return int((getattr(request, "rid", None) or "").partition("@")[2] or 0)

    @around(module.Scheduler, "process_input_requests")
    def process(original, self, messages, *args, **kwargs):
        global serving
        serving = True
        for message in messages:
            requests = getattr(message, "batch", [message])  # a load's requests come as one
            held.extend((self.forward_ct + delay(it), it) for it in requests)
        due = [it for step, it in held if step <= self.forward_ct]
        held[:] = [(step, it) for step, it in held if step > self.forward_ct]
        return original(self, due, *args, **kwargs)


@on_import("sglang.srt.managers.scheduler")
def note_the_loop(module):
    @around(module.Scheduler, "event_loop_overlap")
    def loop(original, self):
        global overlap
        overlap = True
        return original(self)


def describe(model, batch):
    return {
        "model": model,
        "mode": batch.forward_mode.name.removesuffix("_V2"),
        "size": batch.batch_size,
        "lengths": batch.seq_lens.tolist(),
        "tokens": batch.input_ids.tolist(),
    }


def write(entry, **more):
    import torch

    if torch.distributed.get_rank() == 0:
        with open(os.environ["PASSES_FILE"], "a") as file:
            print(json.dumps(entry | more | {"overlap": overlap}), file=file)


@on_import("sglang.srt.model_executor.model_runner")
def record_passes(module):
    @around(module.ModelRunner, "forward")
    def forward(original, self, batch, *args, **kwargs):
        if not serving:
            return original(self, batch, *args, **kwargs)
        entry = describe("draft" if self.is_draft_worker else "target", batch)
        output = original(self, batch, *args, **kwargs)
        write(entry, graph=bool(output[1] if isinstance(output, tuple) else output.can_run_graph))
        return output


@on_import(f"{SPEC}.eagle_draft_cuda_graph_runner", f"{SPEC}.eagle_draft_extend_cuda_graph_runner")
def record_draft_graphs(module):
    """These do not go through ModelRunner.forward."""
    is_extend = "extend" in module.__name__
    runner = getattr(module, f"EAGLEDraft{'Extend' * is_extend}CudaGraphRunner")

    @around(runner, "replay", "execute")
    def replay(original, self, batch, *args, **kwargs):
        if serving and is_extend:
            width = next(getattr(self, it) for it in WIDTH_NAMES if hasattr(self, it))
            write(describe("draft", batch), graph=True, width=width)
        elif serving:
            write({"model": "draft", "mode": "DECODE", "size": batch.batch_size}, graph=True)
        return original(self, batch, *args, **kwargs)


WIDTH_NAMES = ("num_tokens_per_bs", "num_tokens_per_req", "captured_req_width")
