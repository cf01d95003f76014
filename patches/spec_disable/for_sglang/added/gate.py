"""Skips drafting while the decode batch is above --speculative-disable-batch-threshold.

A skipped step is a speculative step that is one token wide. The target verifies a tree that is only
its root, as in plain decoding, and the draft model takes that one token to update its cache.
Leaving the speculative path altogether is not possible: the scheduler's bookkeeping depends on it.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from sglang.srt.distributed import get_tp_group
from sglang.srt.speculative.spec_disable_controller import Controller
from sglang.srt.speculative.spec_disable_policy import Policy

logger = logging.getLogger(__name__)
SILENT = logging.Logger("ranks other than the first", logging.CRITICAL)

ONE_TOKEN_WIDE = {"speculative_num_steps": 0, "speculative_num_draft_tokens": 1}
# A result's count of accepted drafts: from 0.5.12, in 0.5.11, and before.
ACCEPTED_DRAFTS = ("num_correct_drafts", "num_accepted_drafts", "num_accepted_tokens")


class Decision(NamedTuple):
    size: int  # with DP attention, the largest batch of any rank
    requests: int  # on this rank
    drafts: bool


class Gate:
    """Decides each decode step, and makes the engine one token wide for those that it skips.

    Attention backends and CUDA graphs fix their width when built. A subclass builds a second,
    narrow set, and lists in `narrow` the attributes that put it in place. They hold for one step
    only: between steps the scheduler reserves cache slots by the width, and the next may draft.
    """

    WORKERS = ("EAGLEWorker", "EAGLEWorkerV2", "StandaloneWorker", "StandaloneWorkerV2")
    has_local_control = False  # whether each DP rank gets control requests at a step of its own

    def __init__(self, worker: Any) -> None:
        if type(worker).__name__ not in self.WORKERS:
            raise ValueError(f"spec-disable does not support {type(worker).__name__}")
        self.worker = worker
        self.narrow: list[tuple[object, dict[str, Any]]] = []
        self.rank_batches: list[int] = []  # with DP attention, the batch size of each rank
        self._decision: Decision | None = None
        self._until_step_ends = ExitStack()
        self._forward = worker.forward_batch_generation
        worker.forward_batch_generation = self.step
        worker.spec_gate = self
        self.is_first_rank = torch.distributed.get_rank() == 0
        setting = worker.server_args.speculative_disable_batch_threshold
        controller = SharedController(self) if get_tp_group().world_size > 1 else Controller()
        self.policy = Policy(setting, controller, logger if self.is_first_rank else SILENT)

    def step(self, batch: Any, *args: Any, **kwargs: Any) -> Any:
        self.rank_batches = getattr(batch, "spec_disable_rank_batches", None) or []
        self._decision = None
        with self._until_step_ends:
            self.before_step(batch)
            result = self._forward(batch, *args, **kwargs)
        result.spec_disable_decision = self._decision
        return result

    def observe(self, result: Any) -> None:
        """Report a step to the policy, once the scheduler has its result on the CPU."""
        if not (step := getattr(result, "spec_disable_decision", None)):
            self.policy.prefill_finished()
            return
        name = next(name for name in ACCEPTED_DRAFTS if hasattr(result, name))
        tokens = step.requests + (getattr(result, name) or 0)
        self.policy.decode_finished(step.size, step.drafts, tokens, step.requests)

    def before_step(self, batch: Any) -> None:
        """A hook for subclasses whose worker does not call the gate itself."""

    def skips(self, batch_size: int) -> bool:
        """Whether this step skips drafting. Every rank must reach the same answer.

        Tensor-parallel ranks share a batch. With DP attention, all go by the largest batch.
        """
        size = max(self.rank_batches, default=0) or batch_size
        self._decision = Decision(size, batch_size, self.policy.drafts(size))
        return not self._decision.drafts

    def narrow_this_step(self) -> None:
        for owner, values in self.narrow:
            self._until_step_ends.enter_context(override(owner, **values))


class SharedController:
    """The threshold `auto` on several ranks. Each measures other times, so the first decides.

    Ranks talk only in `drafts`, which all call at the same point of a step, and only over the CPU.
    """

    def __init__(self, gate: Gate) -> None:
        self._gate, self._group = gate, get_tp_group()
        self._controller = Controller()
        self._requests = self._tokens = 0  # since the last decision
        self.prefers_drafts = self._controller.prefers_drafts
        self.threshold = self._controller.threshold

    def drafts(self, size: int) -> bool:
        controller = self._controller
        requests, tokens = self._pool_counts()
        state = torch.zeros(3, dtype=torch.int64, device="cpu")
        if self._gate.is_first_rank:
            if requests:
                controller.record_tokens(requests, tokens)
            values = [controller.drafts(size), controller.prefers_drafts, controller.threshold]
            state = state.new_tensor(values)
        torch.distributed.broadcast(state, src=0, group=self._group.cpu_group)
        drafts, self.prefers_drafts, self.threshold = state.tolist()
        return bool(drafts)

    def record_tokens(self, requests: int, tokens: int) -> None:
        self._requests += requests
        self._tokens += tokens

    def record_step(self, size: int, drafted: bool, seconds: float, only_decoded: bool) -> None:
        if self._gate.is_first_rank:
            self._controller.record_step(size, drafted, seconds, only_decoded)

    def _pool_counts(self) -> list[int]:
        """With DP attention, ranks have requests of their own, and the first may have none."""
        counts, self._requests, self._tokens = [self._requests, self._tokens], 0, 0
        batches = len(self._gate.rank_batches)
        if batches < 2:
            return counts
        ours = torch.tensor(counts, device="cpu")
        rows = ours.new_zeros(self._group.world_size, 2)
        gathered = list(rows) if self._gate.is_first_rank else None
        torch.distributed.gather(ours, gathered, dst=0, group=self._group.cpu_group)
        ranks_per_batch = self._group.world_size // batches  # these report the same requests
        return [total // ranks_per_batch for total in rows.sum(0).tolist()]


@contextmanager
def override(owner: object, **values: object) -> Iterator[None]:
    """Set attributes of `owner` for the duration of the block."""
    before = {name: getattr(owner, name) for name in values}
    vars(owner).update(values)  # SGLang's settings refuse plain assignment
    try:
        yield
    finally:
        vars(owner).update(before)
