"""What the scheduler calls: installing the gate, and reading or changing its threshold live.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

import logging
from collections.abc import Callable
from importlib import import_module
from typing import Any

from sglang.srt.managers.io_struct import SetInternalStateReqOutput
from sglang.srt.speculative.spec_disable_gate import ALWAYS_DRAFT, NEVER_DRAFT

logger = logging.getLogger(__name__)

KEY = "speculative_disable_batch_threshold"
Handler = Callable[[Any], Any]


def install(scheduler: Any) -> None:
    """Give the speculative worker a gate, if a threshold is set."""
    if getattr(scheduler.server_args, KEY) == 0:
        return
    # Imported here, so that a server without a threshold loads nothing more.
    step = "dflash" if scheduler.spec_algorithm.name == "DFLASH" else "step"
    import_module(f"sglang.srt.speculative.spec_disable_{step}").gate_for(scheduler.draft_worker)


def announce(scheduler: Any) -> None:
    """Log the threshold that is in effect."""
    gate = _gate(scheduler)
    max_batch = scheduler.max_running_requests
    if not gate or not gate.is_first_rank:
        return
    if gate.threshold in (ALWAYS_DRAFT, NEVER_DRAFT):
        state = "on" if gate.threshold == ALWAYS_DRAFT else "off"
        logger.info("spec-disable: drafting is %s at every batch size", state)
    elif gate.threshold < max_batch:
        logger.info("spec-disable: drafting stops above a decode batch of %d", gate.threshold)
    else:
        logger.warning(
            "spec-disable: drafting stops above a decode batch of %d, which is never reached with "
            "--max-running-requests %d",
            gate.threshold,
            max_batch,
        )


def wrap_get_state(scheduler: Any, get_state: Handler) -> Handler:
    """Make /server_info report the threshold that is in effect."""

    def handle(request: Any) -> Any:
        reply = get_state(request)
        if gate := _gate(scheduler):
            reply.internal_state = reply.internal_state | {KEY: gate.threshold}
        return reply

    return handle


def wrap_set_state(scheduler: Any, set_state: Handler) -> Handler:
    """Make /set_internal_state accept the threshold. Every rank gets it between the same steps."""

    def handle(request: Any) -> Any:
        if KEY not in request.server_args:
            return set_state(request)
        if reason := _reason_to_refuse(scheduler, request.server_args):
            logger.warning("spec-disable: the threshold stays as it is: %s", reason)
        else:
            _gate(scheduler).threshold = request.server_args[KEY]
            announce(scheduler)
        # Up to 0.5.15 the reply has a second field, which nothing reads.
        has_settings = "server_args" in SetInternalStateReqOutput.__annotations__
        rest: dict[str, object] = {"server_args": {}} if has_settings else {}
        return SetInternalStateReqOutput(updated=not reason, **rest)

    return handle


def _gate(scheduler: Any) -> Any:
    return getattr(scheduler.draft_worker, "spec_gate", None)


def _reason_to_refuse(scheduler: Any, changes: dict[str, object]) -> str | None:
    value = changes[KEY]
    if not _gate(scheduler):
        return "only a server that was launched with a threshold above 0 can change it"
    if _gate(scheduler).has_local_control:
        return "with --enable-dp-attention-local-control-broadcast, ranks would not change together"
    if len(changes) > 1:
        return "send it without other settings"
    if type(value) is not int or value < NEVER_DRAFT:
        return f"{value!r} is not a batch size, 0 (always draft) or -1 (never draft)"
    return None
