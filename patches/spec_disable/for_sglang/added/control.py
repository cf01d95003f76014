"""What the scheduler calls: installing the gate, its metrics, and live changes of its threshold.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

import logging
from collections.abc import Callable
from datetime import timedelta
from importlib import import_module
from typing import Any

from sglang.srt.managers.io_struct import SetInternalStateReqOutput
from sglang.srt.speculative.spec_disable_args import FLAG
from sglang.srt.speculative.spec_disable_metrics import Metrics
from sglang.srt.speculative.spec_disable_policy import AUTO, is_setting
from sglang.srt.speculative.spec_disable_ranks import mismatched_ranks

logger = logging.getLogger(__name__)

KEY = "speculative_disable_batch_threshold"
AUTO_AS_NUMBER = -2  # from 1.0.1, /set_internal_state takes only numbers
WAIT_FOR_RANKS = timedelta(minutes=5)  # another node may still be compiling kernels
Handler = Callable[[Any], Any]


def install(scheduler: Any) -> None:
    """Give the speculative worker a gate, if a threshold is set."""
    if (threshold := getattr(scheduler.server_args, KEY)) == 0:
        return
    if mismatched := mismatched_ranks(str(threshold), WAIT_FOR_RANKS):
        raise ValueError(
            f"{FLAG} is {threshold} here, but not on rank {', '.join(mismatched)}. "
            "Apply spec-disable on every node, and launch each with the same value."
        )
    # Imported here, so that a server without a threshold loads nothing more.
    step = "dflash" if scheduler.spec_algorithm.name == "DFLASH" else "step"
    import_module(f"sglang.srt.speculative.spec_disable_{step}").gate_for(scheduler.draft_worker)


def start(scheduler: Any) -> None:
    """Log the threshold, and have the gate and its metrics follow each step's result."""
    if not (gate := _gate(scheduler)):
        return
    # Ranks that decide together have the same values, so only the first reports them.
    collector = getattr(scheduler, "metrics_collector", None) if gate.is_first_rank else None
    gate.metrics = Metrics("sglang", list(collector.labels)) if collector else None
    process_result = scheduler.process_batch_result

    def process_and_observe(batch: Any, result: Any) -> None:
        process_result(batch, result)
        gate.observe(result)
        _record_metrics(scheduler, gate)

    scheduler.process_batch_result = process_and_observe
    _announce(scheduler, gate)


def _announce(scheduler: Any, gate: Any) -> None:
    gate.policy.announce(scheduler.max_running_requests, "--max-running-requests")
    _record_metrics(scheduler, gate)


def _record_metrics(scheduler: Any, gate: Any) -> None:
    if gate.metrics:
        labels = list(scheduler.metrics_collector.labels.values())
        gate.metrics.record(labels, gate.policy.metrics_update())


def wrap_get_state(scheduler: Any, get_state: Handler) -> Handler:
    """Make /server_info report the threshold that is in effect, and what the gate is doing."""

    def handle(request: Any) -> Any:
        reply = get_state(request)
        if gate := _gate(scheduler):
            ours = {KEY: gate.policy.setting, "spec_disable": gate.policy.state()}
            reply.internal_state = reply.internal_state | ours
        return reply

    return handle


def wrap_set_state(scheduler: Any, set_state: Handler) -> Handler:
    """Make /set_internal_state accept the threshold. Every rank gets it between the same steps."""

    def handle(request: Any) -> Any:
        if KEY not in request.server_args:
            return set_state(request)
        value = request.server_args[KEY]
        setting = AUTO if value == AUTO_AS_NUMBER else value
        if reason := _reason_to_refuse(_gate(scheduler), setting, len(request.server_args)):
            logger.warning("spec-disable: the threshold stays as it is: %s", reason)
        else:
            _gate(scheduler).policy.setting = setting
            _announce(scheduler, _gate(scheduler))
        # Up to 0.5.15 the reply has a second field, which nothing reads.
        has_settings = "server_args" in SetInternalStateReqOutput.__annotations__
        rest: dict[str, object] = {"server_args": {}} if has_settings else {}
        return SetInternalStateReqOutput(updated=not reason, **rest)

    return handle


def _gate(scheduler: Any) -> Any:
    return getattr(scheduler.draft_worker, "spec_gate", None)


def _reason_to_refuse(gate: Any, setting: object, setting_count: int) -> str | None:
    if not gate:
        return "only a server that was launched with a threshold above 0 can change it"
    if gate.has_local_control:
        return "with --enable-dp-attention-local-control-broadcast, ranks would not change together"
    if setting_count > 1:
        return "send it without other settings"
    if not is_setting(setting):
        return f"{setting!r} is not a batch size, 0 (always draft), -1 (never draft) or -2 (auto)"
    return None
