"""The skipped step of DFLASH, from 1.0.1.

SGLang's own step runs with a block of one token, without the draft model's pass. The step still
stores the target's hidden states in the draft's cache, so later drafts are as good as before.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

from types import SimpleNamespace
from typing import Any

import torch
from sglang.srt.model_executor.runner import DecodeCudaGraphRunner
from sglang.srt.runtime_context import get_spec
from sglang.srt.speculative.spec_disable_gate import Gate, override

ONE_TOKEN_BLOCK = {"speculative_num_draft_tokens": 1}
# The result of a pass that ran in a graph. SGLang then reads the drafts from the sampler.
NO_PASS = SimpleNamespace(logits_output=None, can_run_graph=True)


def gate_for(worker: Any) -> Gate:
    return DFlashGate(worker)


class DFlashGate(Gate):  # type: ignore[misc]
    WORKERS = ("DFlashWorkerV2",)

    def __init__(self, worker: Any) -> None:
        super().__init__(worker)
        self.target = worker.target_worker.model_runner
        self._capture_wide = worker.init_cuda_graphs
        worker.init_cuda_graphs = self._capture

    def before_step(self, batch: Any) -> None:
        is_prefill = batch.forward_mode.is_extend() or batch.is_extend_in_batch
        if is_prefill or not self.skips(len(batch.seq_lens)):
            return
        if self.target.decode_cuda_graph_runner is not self._wide_graphs:
            self._build()  # a weight update has recaptured the graphs
        self.narrow_this_step()

    def _capture(self) -> None:
        self._capture_wide()
        self._build()

    def _build(self) -> None:
        worker = self.worker
        no_drafts = torch.empty(0, dtype=torch.int64, device=worker.device)
        one_token_worker = {
            "block_size": 1,
            "_block_pos_offsets": worker._block_pos_offsets[:1],
            "_draft_sampler": SimpleNamespace(out=no_drafts, prepare_step=lambda **_: None),
            # These hold whole blocks. Without them the step allocates its own, and runs no graph.
            **{name: None for name in vars(worker) if name.endswith("_buf")},
            "_use_triton_accept_bonus": False,
            "_aux_graph_runner": None,
        }
        self.narrow = [
            (get_spec(), ONE_TOKEN_BLOCK),
            (worker, one_token_worker),
            (worker.draft_model_runner, {"forward": lambda batch: NO_PASS}),
            (self.target, self._narrow_target()),
        ]

    def _narrow_target(self) -> dict[str, Any]:
        target = self.target
        graphs = self._wide_graphs = target.decode_cuda_graph_runner
        with override(get_spec(), **ONE_TOKEN_BLOCK), override(target, init_new_workspace=True):
            backend = target._get_attention_backend(init_new_workspace=True)
            if isinstance(graphs, DecodeCudaGraphRunner):
                graphs = DecodeCudaGraphRunner(target, attn_backend=backend, **ONE_TOKEN_BLOCK)
        return {"attn_backend": backend, "decode_cuda_graph_runner": graphs}
