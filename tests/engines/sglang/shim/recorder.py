"""Makes runs repeatable, and records every forward pass of either model.

Reading a tensor would wait for the GPU, and so hide races. It is copied there, and read once the
scheduler is idle.
"""

import json
import os
import time

from hooks import around, on_import

SPEC = "sglang.srt.speculative"
serving = False  # warm-up and graph capture are not passes, and a capture must not be read from
overlap = False
unwritten = []


@on_import("sglang.srt.managers.scheduler")
def admit_on_schedule(module):
    """A request with the id `name@k` arrives k steps into its load, whatever the clock does.

    Where a load's requests reach several schedulers, `COUNT_FROM_LAUNCH` gives them one clock.
    """
    held = []

    def delay(request):
        return int((getattr(request, "rid", None) or "").partition("@")[2] or 0)

    @around(module.Scheduler, "process_input_requests")
    def process(original, self, messages, *args, **kwargs):
        global serving
        serving = True
        if self.last_batch is None:
            write_passes()
        for message in messages:
            requests = getattr(message, "batch", [message])  # a load's requests come as one
            start = 0 if os.environ.get("COUNT_FROM_LAUNCH") else self.forward_ct
            held.extend((start + delay(request), request) for request in requests)
        due = [request for step, request in held if step <= self.forward_ct]
        held[:] = [(step, request) for step, request in held if step > self.forward_ct]
        result = original(self, due, *args, **kwargs)
        if self.disaggregation_mode.value == "decode":
            wait_for_transfers(self, due)
        return result


def wait_for_transfers(scheduler, messages):
    """A request arrives at a decode server when its cache does, so no step runs until then."""
    expected = {message.rid for message in messages if hasattr(message, "bootstrap_room")}
    while not expected <= {request.rid for request in scheduler.waiting_queue}:
        scheduler.process_decode_queue()
        time.sleep(0.01)


@on_import("sglang.srt.managers.scheduler")
def note_the_loop(module):
    @around(module.Scheduler, "event_loop_overlap")
    def loop(original, self):
        global overlap
        overlap = True
        return original(self)


@on_import(f"{SPEC}.spec_disable_controller")
def log_acceptance(module):
    """With `LOG_ACCEPTANCE`, the log has what the controller is told of each step with drafts."""

    @around(module.Controller, "record_tokens")
    def record_tokens(original, self, requests, tokens):
        if os.environ.get("LOG_ACCEPTANCE"):
            print(f"the controller counts {tokens} tokens of {requests} requests", flush=True)
        original(self, requests, tokens)


@on_import(f"{SPEC}.spec_disable_control")
def shorten_the_wait_for_ranks(module):
    """With `SHORT_WAIT`, a test need not wait minutes for a rank that never reports."""

    @around(module, "mismatched_ranks")
    def mismatched_ranks(original, launch, wait):
        return original(launch, wait / 20 if os.environ.get("SHORT_WAIT") else wait)


@on_import(f"{SPEC}.spec_disable_metrics")
def log_skipped_steps(module):
    """With `LOG_METRICS`, the log has the counter, for an engine with no HTTP server."""

    @around(module.Metrics, "record")
    def record(original, self, *args):
        original(self, *args)
        if os.environ.get("LOG_METRICS"):
            [counter] = self._skipped_steps.collect()
            print(f"the metrics count {counter.samples[0].value:.0f} skipped steps", flush=True)


def describe(model, batch):
    return {
        "model": model,
        "mode": batch.forward_mode.name.removesuffix("_V2"),
        "size": batch.batch_size,
        "lengths": batch.seq_lens.clone(),
        "tokens": batch.input_ids.clone(),
        "tree": getattr(batch.spec_info, "draft_token_num", None),  # an idle rank has no tokens
    }


def note(entry, **more):
    unwritten.append(entry | more | {"overlap": overlap})


def write_passes():
    import torch

    if unwritten:
        rank = torch.distributed.get_rank()
        torch.cuda.synchronize()
        lines = [json.dumps(entry, default=torch.Tensor.tolist) + "\n" for entry in unwritten]
        with open(os.environ["PASSES_FILE"] + (f".{rank}" if rank else ""), "a") as file:
            file.write("".join(lines))
    unwritten.clear()


@on_import("sglang.srt.model_executor.model_runner")
def record_passes(module):
    @around(module.ModelRunner, "forward")
    def forward(original, self, batch, *args, **kwargs):
        if not serving:
            return original(self, batch, *args, **kwargs)
        entry = describe("draft" if self.is_draft_worker else "target", batch)
        output = original(self, batch, *args, **kwargs)
        if (entry["model"], entry["mode"]) == ("draft", "TARGET_VERIFY"):  # a block of DFLASH's
            entry["output"] = output.logits_output.hidden_states[1, :8].clone()
        note(entry, graph=bool(output[1] if isinstance(output, tuple) else output.can_run_graph))
        return output


@on_import(f"{SPEC}.eagle_draft_cuda_graph_runner", f"{SPEC}.eagle_draft_extend_cuda_graph_runner")
def record_draft_graphs(module):
    """These do not go through ModelRunner.forward."""
    is_extend = "extend" in module.__name__
    runner = (
        module.EAGLEDraftExtendCudaGraphRunner if is_extend else module.EAGLEDraftCudaGraphRunner
    )

    @around(runner, "replay", "execute")
    def replay(original, self, batch, *args, **kwargs):
        if serving and is_extend:
            width = next(getattr(self, name) for name in WIDTH_NAMES if hasattr(self, name))
            note(describe("draft", batch), graph=True, width=width)
        elif serving:
            note({"model": "draft", "mode": "DECODE", "size": batch.batch_size}, graph=True)
        return original(self, batch, *args, **kwargs)


WIDTH_NAMES = ("num_tokens_per_bs", "num_tokens_per_req", "captured_req_width")


@on_import("sglang.srt.model_executor.model_runner")
def log_warm_up(module):
    """Gives each of the target's backends the hook that only DeepSeek-V4's has."""

    @around(module.ModelRunner, "_get_attention_backend")
    def build(original, self, *args, **kwargs):
        backend = original(self, *args, **kwargs)
        if os.environ.get("LOG_WARM_UP") and not self.is_draft_worker:
            width = next(
                getattr(backend, name) for name in BACKEND_WIDTHS if hasattr(backend, name)
            )
            message = f"warmed up a target backend {width} wide"
            backend.on_after_cuda_graph_warmup = lambda: print(message, flush=True)
        return backend


BACKEND_WIDTHS = ("target_verify_num_tokens_per_req", "num_draft_tokens")
