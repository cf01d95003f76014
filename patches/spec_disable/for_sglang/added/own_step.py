"""The skipped step on releases that have no zero-step path, up to 0.5.13.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

from typing import Any

import torch
from sglang.srt.layers.moe.utils import speculative_moe_backend_context
from sglang.srt.model_executor.forward_batch_info import CaptureHiddenMode
from sglang.srt.speculative.draft_utils import DraftBackendFactory
from sglang.srt.speculative.eagle_info import EagleVerifyInput
from sglang.srt.speculative.spec_disable_gate import ONE_TOKEN_WIDE, Gate, override


def gate_for(worker: Any) -> Gate:
    if type(worker).__name__.endswith("V2"):
        return V2Gate(worker, worker.draft_worker, worker.draft_worker.draft_runner)
    return V1Gate(worker, worker, worker.draft_model_runner)


class DraftGate(Gate):  # type: ignore[misc]
    """Replaces the drafter's `draft` method, and calls the original for small batches."""

    def __init__(self, worker: Any, drafter: Any, draft_runner: Any) -> None:
        if not hasattr(worker, "spec_gate"):
            raise ValueError(f"spec-disable has no hook in {type(worker).__name__}")
        super().__init__(worker)
        self.drafter, self.draft_runner = drafter, draft_runner
        self.target = worker.target_worker.model_runner
        self._build()

    def draft(self, batch: Any) -> Any:
        if not self.skips(len(batch.seq_lens)):
            return self.drafter.draft(batch)
        if self.target.graph_runner is not self._wide_graphs:
            self._build()  # a weight update has recaptured the graphs
        self.instead_of_drafting(batch)
        self.narrow_this_step()
        return _root_only(batch, self.target.model_config.context_len)

    def instead_of_drafting(self, batch: Any) -> None:
        pass

    def _build(self) -> None:
        self._wide_graphs, settings = self.target.graph_runner, self.worker.server_args
        with override(settings, **ONE_TOKEN_WIDE):
            self.narrow = [
                (settings, ONE_TOKEN_WIDE),
                (self.worker, ONE_TOKEN_WIDE),
                (self.target, self._narrow_target()),
                (self.drafter, self._narrow_drafter()),
                (self.draft_runner, {"attn_backend": self.draft_runner._get_attention_backend()}),
            ]

    def _narrow_target(self) -> dict[str, Any]:
        target, model = self.target, self.target.model
        # Up to 0.5.10 a new graph runner would reset EAGLE3's layers, and capture the wrong ones.
        keep_layers = {}
        if hasattr(model, "set_eagle3_layers_to_capture"):
            keep_layers["set_eagle3_layers_to_capture"] = lambda: None
        with (
            override(target.server_args, speculative_eagle_topk=1),
            override(
                target,
                init_new_workspace=True,
                attn_backend=None,
                graph_runner=None,
                graph_mem_usage=0,
            ),
            override(model, **keep_layers),
        ):
            target.attn_backend = target._get_attention_backend(init_new_workspace=True)
            target.init_device_graphs()
            return {"attn_backend": target.attn_backend, "graph_runner": target.graph_runner}

    def _narrow_drafter(self) -> dict[str, Any]:
        """Only the extend pass runs in a skipped step. It keeps the top-k that drafting needs."""
        drafter = self.drafter
        factory = DraftBackendFactory(drafter.server_args, self.draft_runner, drafter.topk, 0)
        with speculative_moe_backend_context():
            narrow = ONE_TOKEN_WIDE | {
                "draft_extend_attn_backend": factory.create_draft_extend_backend(),
                "cuda_graph_runner": None,
                "cuda_graph_runner_for_draft_extend": None,
            }
            with override(drafter, **narrow):
                drafter.init_cuda_graphs()
                return {name: getattr(drafter, name) for name in narrow}


class V1Gate(DraftGate):
    """For EAGLEWorker and StandaloneWorker."""

    def instead_of_drafting(self, batch: Any) -> None:
        """Drafting begins with bookkeeping that every step needs: penalties, sliding windows."""
        self.worker._draft_preprocess_decode(batch)


class V2Gate(DraftGate):
    """For EAGLEWorkerV2 and StandaloneWorkerV2."""

    def step(self, *args: Any, **kwargs: Any) -> Any:
        result = super().step(*args, **kwargs)
        # Up to 0.5.11 a result does not state its width, and the scheduler reads it as full.
        if result.accept_lens is not None and not hasattr(result, "speculative_num_draft_tokens"):
            tokens, width = result.next_token_ids, self.worker.speculative_num_draft_tokens
            if len(tokens) < len(result.accept_lens) * width:
                result.next_token_ids = tokens.repeat_interleave(width)
        return result


def _root_only(batch: Any, max_length: int) -> Any:
    """What `draft` returns, for trees that hold only each request's last accepted token."""
    last, size, device = batch.spec_info, len(batch.seq_lens), batch.seq_lens.device
    roots = last.bonus_tokens if hasattr(last, "bonus_tokens") else last.verified_id
    # Some backends leave the lengths on the GPU, and reading them would stall the scheduler.
    total = None if batch.seq_lens_cpu is None else int(batch.seq_lens_cpu.sum())
    visible = size * max_length if total is None else total + size
    no_child, no_sibling = torch.full((2, size, 1), -1, dtype=torch.long, device=device)
    hidden_mode = CaptureHiddenMode.NULL if last.hidden_states is None else CaptureHiddenMode.FULL
    return EagleVerifyInput(
        roots.to(torch.int64),
        torch.ones(visible, dtype=torch.bool, device=device),
        batch.seq_lens.to(torch.int64, copy=True),
        # By position, as these four change their spelling in 0.5.11.
        torch.arange(size, device=device).unsqueeze(1),
        no_child,
        no_sibling,
        None,
        spec_steps=0,
        topk=1,
        draft_token_num=1,
        capture_hidden_mode=hidden_mode,
        seq_lens_sum=total,
        seq_lens_cpu=batch.seq_lens_cpu,
    )
