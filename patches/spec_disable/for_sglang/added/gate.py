"""Skips drafting while the decode batch is above --speculative-disable-batch-threshold.

A skipped step is a speculative step that is one token wide. The target verifies a tree that is only
its root, as in plain decoding, and the draft model takes that one token to update its cache.
Leaving the speculative path altogether is not possible: the scheduler's bookkeeping depends on it.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from sglang.srt.speculative.spec_disable_controller import Controller
from sglang.srt.speculative.spec_disable_policy import AUTO, Policy

logger = logging.getLogger(__name__)
SILENT = logging.Logger("ranks other than the first", logging.CRITICAL)

ONE_TOKEN_WIDE = {"speculative_num_steps": 0, "speculative_num_draft_tokens": 1}


class Gate:
    """Decides each decode step, and makes the engine one token wide for those that it skips.

    Attention backends and CUDA graphs fix their width when built. A subclass builds a second,
    narrow set, and lists in `narrow` the attributes that put it in place. They hold for one step
    only: between steps the scheduler reserves cache slots by the width, and the next may draft.
    """

    WORKERS = ("EAGLEWorker", "EAGLEWorkerV2", "StandaloneWorker", "StandaloneWorkerV2")
    has_local_control = False  # whether each DP rank gets control requests at a step of its own
    scheduler: Any  # set by control.py

    def __init__(self, worker: Any) -> None:
        if type(worker).__name__ not in self.WORKERS:
            raise ValueError(f"spec-disable does not support {type(worker).__name__}")
        self.worker = worker
        self.narrow: list[tuple[object, dict[str, Any]]] = []
        self.largest_rank_batch: int | None = None
        self._decision: tuple[int, bool] | None = None
        self._until_step_ends = ExitStack()
        self._forward = worker.forward_batch_generation
        worker.forward_batch_generation = self.step
        worker.spec_gate = self
        self.is_first_rank = torch.distributed.get_rank() == 0
        setting = worker.server_args.speculative_disable_batch_threshold
        self.policy = Policy(setting, Controller(), logger if self.is_first_rank else SILENT)

    def step(self, batch: Any, *args: Any, **kwargs: Any) -> Any:
        self.largest_rank_batch = getattr(batch, "largest_rank_batch", None)
        self._decision = None
        with self._until_step_ends:
            self.before_step(batch)
            result = self._forward(batch, *args, **kwargs)
        result.spec_disable_decision = self._decision
        return result

    def observe(self, result: Any) -> None:
        """Report a step to the policy, once the scheduler has its result on the CPU."""
        if not getattr(result, "spec_disable_decision", None):
            self.policy.prefill_finished()
            return
        size, drafted = result.spec_disable_decision
        is_renamed = hasattr(result, "num_correct_drafts")
        accepted = result.num_correct_drafts if is_renamed else result.num_accepted_tokens
        self.policy.decode_finished(size, drafted, tokens=size + accepted)

    def before_step(self, batch: Any) -> None:
        """A hook for subclasses whose worker does not call the gate itself."""

    def skips(self, batch_size: int) -> bool:
        """Whether this step skips drafting. Every rank must reach the same answer.

        Tensor-parallel ranks share a batch. With DP attention, all go by the largest batch.
        """
        batch_size = self.largest_rank_batch or batch_size
        drafts = self.policy.drafts(batch_size)
        if self.policy.setting == AUTO and torch.distributed.get_world_size() > 1:
            # Each rank measures other times, so the first decides. No GPU takes part in this.
            decision = torch.tensor([int(drafts)], device="cpu")
            torch.distributed.broadcast(decision, src=0, group=self.scheduler.tp_cpu_group)
            drafts = bool(decision)
        self._decision = batch_size, drafts
        return not drafts

    def narrow_this_step(self) -> None:
        for owner, values in self.narrow:
            self._until_step_ends.enter_context(override(owner, **values))


@contextmanager
def override(owner: object, **values: object) -> Iterator[None]:
    """Set attributes of `owner` for the duration of the block."""
    before = {name: getattr(owner, name) for name in values}
    vars(owner).update(values)  # SGLang's settings refuse plain assignment
    try:
        yield
    finally:
        vars(owner).update(before)
