"""Decides, for each step, whether the drafter runs: --speculative-disable-batch-threshold.

The scheduler decides and every worker is told, so tensor-parallel ranks cannot disagree. Drafts
are made at the end of a step and verified in the next, so a switch shows one step later.

With data parallelism and a MoE model, each rank has a scheduler, and all ranks must take the same
drafter passes. There every gate goes by the largest batch of any rank, and its decision is a vote:
vLLM's workers skip the drafter only if all agree. A rank that wants drafts therefore gets them.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

from typing import Any

from vllm.logger import init_logger
from vllm.v1.core.sched.spec_disable_log import SwitchLog

logger = init_logger(__name__)


def install(scheduler: Any) -> "Gate | None":
    threshold = scheduler.vllm_config.speculative_disable_batch_threshold
    if threshold == 0:
        return None
    max_batch = scheduler.scheduler_config.max_num_seqs
    if threshold < max_batch:
        logger.info("spec-disable: drafting stops above a decode batch of %d", threshold)
    else:
        logger.warning(
            "spec-disable: drafting stops above a decode batch of %d, which is never reached with "
            "--max-num-seqs %d",
            threshold,
            max_batch,
        )
    return Gate(scheduler, threshold)


class Gate:
    """Marks each scheduled step as one that drafts or one that does not."""

    def __init__(self, scheduler: Any, threshold: int) -> None:
        self.threshold = threshold
        self.skipping = False
        self.largest_batch = 0  # of any data-parallel rank, in the last step that has finished
        self._scheduler = scheduler
        config = scheduler.vllm_config
        self._votes = config.parallel_config.data_parallel_size > 1 and config.model_config.is_moe
        # A table that changes nothing: the full number of drafts at every batch size.
        self._flat_table = [scheduler.num_spec_tokens] * (config.scheduler_config.max_num_seqs + 1)
        self._log = SwitchLog(logger)
        self._set_padding()

    def decide(self, step: Any) -> None:
        if not step.num_scheduled_tokens:
            return
        size = max(len(step.num_scheduled_tokens), self.largest_batch)
        self.skipping = step.skip_drafting = size > self.threshold
        self._log.observe(self.skipping, size)
        self._set_padding()
        if not self.skipping:
            return
        if self._votes:
            step.skip_drafts = True
        else:
            step.num_spec_tokens_to_schedule = 0
        # Async scheduling has just reserved room for drafts that will not be made.
        for request_id in step.num_scheduled_tokens:
            self._scheduler.requests[request_id].spec_token_ids = []

    def _set_padding(self) -> None:
        """Give a request that arrives with one token to compute the same width as the others.

        The step needs that for a full CUDA graph. vLLM pads such a request to the width of a step
        with drafts unless the scheduler has a table of drafts per batch size, whatever is in it.
        """
        self._scheduler.dynamic_sd_lookup = self._flat_table if self.skipping else None
