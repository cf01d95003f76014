"""Makes runs repeatable, and writes down every forward pass of either model."""

import json
import os

from hooks import on_import


@on_import("sglang.srt.managers.scheduler")
def admit_on_schedule(module):
    """A request with the id `name@k` arrives at step k exactly, whatever the clock does."""
    receive, held = module.Scheduler.recv_requests, []

    def arrival(request):
        return int((getattr(request, "rid", None) or "").partition("@")[2] or 0)

    def recv_requests(self):
        for message in receive(self):
            held.extend(getattr(message, "batch", [message]))  # a run's requests come as one
        due = [it for it in held if arrival(it) <= self.forward_ct]
        held[:] = [it for it in held if arrival(it) > self.forward_ct]
        return due

    module.Scheduler.recv_requests = recv_requests


@on_import("sglang.srt.model_executor.model_runner")
def record_passes(module):
    forward = module.ModelRunner.forward

    def recorded_forward(self, batch, *args, **kwargs):
        entry = {
            "model": "draft" if self.is_draft_worker else "target",
            "mode": batch.forward_mode.name,
            "size": batch.batch_size,
            "lengths": batch.seq_lens.tolist(),
            "tokens": batch.input_ids.tolist(),
        }
        output = forward(self, batch, *args, **kwargs)
        if self.tp_rank == 0:
            with open(os.environ["PASSES_FILE"], "a") as file:
                print(json.dumps(entry | {"graph": bool(output.can_run_graph)}), file=file)
        return output

    module.ModelRunner.forward = recorded_forward
