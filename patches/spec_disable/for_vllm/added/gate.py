"""Decides, for each step, whether the drafter runs: --speculative-disable-batch-threshold.

The scheduler decides and every worker is told, so tensor-parallel ranks cannot disagree. Drafts
are made at the end of a step and verified in the next, so a switch shows one step later.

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
    most = scheduler.scheduler_config.max_num_seqs
    if hasattr(scheduler, "dynamic_sd_lookup"):  # vLLM's own number of drafts for each batch size
        scheduler.dynamic_sd_lookup = [
            0 if size > threshold else scheduler.num_spec_tokens for size in range(most + 1)
        ]
    if threshold < most:
        logger.info("spec-disable: drafting stops above a decode batch of %d", threshold)
    else:
        logger.warning(
            "spec-disable: drafting stops above a decode batch of %d, which is never reached with "
            "--max-num-seqs %d",
            threshold,
            most,
        )
    if _has_no_graphs_without_drafts(scheduler.vllm_config):
        logger.warning(
            "spec-disable: under cudagraph_mode FULL_DECODE_ONLY, steps without drafts run without "
            "CUDA graphs. FULL_AND_PIECEWISE has graphs for them"
        )
    return Gate(threshold)


def _has_no_graphs_without_drafts(config: Any) -> bool:
    """Full decode graphs have the one width of a step with drafts, unless a table adds others."""
    table = getattr(config.speculative_config, "num_speculative_tokens_per_batch_size", None)
    return not table and config.compilation_config.cudagraph_mode.name == "FULL_DECODE_ONLY"


class Gate:
    def __init__(self, threshold: int) -> None:
        self.threshold = threshold
        self.skipping = False
        self._log = SwitchLog(logger)

    def decide(self, step: Any, requests: dict[str, Any]) -> None:
        size = len(step.num_scheduled_tokens)
        if size == 0:
            return
        self.skipping = step.skip_drafting = size > self.threshold
        self._log.observe(self.skipping, size)
        if self.skipping:
            # Async scheduling has just reserved room for drafts that will not be made.
            for request_id in step.num_scheduled_tokens:
                requests[request_id].spec_token_ids = []
