"""Decides, for each step, whether the drafter runs: --speculative-disable-batch-threshold.

The scheduler decides and every worker is told, so tensor-parallel ranks cannot disagree. Drafts
are made at the end of a step and verified in the next, so a switch shows one step later.

With data parallelism and a MoE model, each rank has a scheduler, and all ranks must take the same
drafter passes. There every gate goes by the largest batch of any rank, and its decision is a vote:
vLLM's workers skip the drafter only if all agree. A rank that wants drafts therefore gets them.
It learns the others' batch sizes one step late, or two with async scheduling.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

from typing import Any

from vllm import envs
from vllm.config.spec_disable_args import shares_experts
from vllm.logger import init_logger
from vllm.v1.core.sched.spec_disable_controller import Controller
from vllm.v1.core.sched.spec_disable_metrics import Metrics
from vllm.v1.core.sched.spec_disable_policy import Policy

logger = init_logger(__name__)


def install(scheduler: Any) -> "Gate | None":
    threshold = scheduler.vllm_config.speculative_disable_batch_threshold
    return Gate(scheduler, threshold) if threshold else None


class Gate:
    """Marks each scheduled step as one that drafts or one that does not."""

    def __init__(self, scheduler: Any, threshold: int | str) -> None:
        self.policy = Policy(threshold, Controller(), logger, verifies_later=True)
        # Totals from which `patchkit sweep` checks what it has measured.
        self.totals = {"request_steps": 0, "tokens": 0, "preemptions": 0}
        self.skipping = False
        self.largest_batch = 0  # of any data-parallel rank, in the last step that has finished
        self._scheduler = scheduler
        config = scheduler.vllm_config
        self._votes = shares_experts(config)
        # A table that changes nothing: the full number of drafts at every batch size.
        self._flat_table = [scheduler.num_spec_tokens] * (config.scheduler_config.max_num_seqs + 1)
        self.has_rust_frontend = bool(getattr(envs, "VLLM_USE_RUST_FRONTEND", False))
        if self.has_rust_frontend:
            logger.warning(
                "spec-disable: the Rust frontend has no metrics, status or live changes for the "
                "threshold. VLLM_USE_RUST_FRONTEND=0 gives the Python frontend, which has them"
            )
        self._set_padding()
        self.change(threshold)

    def change(self, setting: int | str) -> None:
        self.policy.setting = setting
        self.policy.announce(self._scheduler.scheduler_config.max_num_seqs, "--max-num-seqs")

    def state(self) -> dict[str, Any]:
        return {
            **self.policy.state(),
            **self.totals,
            "requests": sum(self._scheduler.get_request_counts()),
            "can_change": self._scheduler.vllm_config.spec_disable_can_change,
        }

    def decide(self, step: Any) -> None:
        if not step.num_scheduled_tokens:
            return
        size = max(len(step.num_scheduled_tokens), self.largest_batch)
        self.skipping = step.skip_drafting = not self.policy.drafts(size)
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

    def observe(self, step: Any, output: Any) -> None:
        """Report a step to the policy, once the scheduler has its result on the CPU."""
        self.totals["preemptions"] += len(step.preempted_req_ids or ())
        if not (size := len(step.num_scheduled_tokens)):
            return
        drafts = sum(map(len, step.scheduled_spec_decode_tokens.values()))
        if step.scheduled_new_reqs or step.total_num_scheduled_tokens > size + drafts:
            self.policy.prefill_finished(drafted=not step.skip_drafting)
            return
        tokens = sum(map(len, output.sampled_token_ids))
        self.totals["request_steps"] += size
        self.totals["tokens"] += tokens
        self.policy.decode_finished(size, not step.skip_drafting, tokens)

    def _set_padding(self) -> None:
        """Give a request that arrives with one token to compute the same width as the others.

        The step needs that for a full CUDA graph. vLLM pads such a request to the width of a step
        with drafts unless the scheduler has a table of drafts per batch size, whatever is in it.
        """
        self._scheduler.dynamic_sd_lookup = self._flat_table if self.skipping else None


def with_metrics(scheduler: Any, stats: Any) -> Any:
    """Add the gate's values to the statistics that the scheduler sends to the API server."""
    if (gate := scheduler.spec_gate) and not gate.has_rust_frontend:
        stats.spec_disable = gate.policy.metrics_update()
    return stats


def metrics_for(stat_logger: Any, label_names: list[str]) -> Any:
    """In the API server: create the metrics, with the values that hold before the first step."""
    threshold = stat_logger.vllm_config.speculative_disable_batch_threshold
    if not threshold:
        return None
    metrics = Metrics("vllm", label_names)
    at_launch = Policy(threshold, Controller(), logger)
    for labels in stat_logger.per_engine_labelvalues.values():
        metrics.record(labels, at_launch.metrics_update())
    return metrics
