"""What the API server calls: reading and changing the threshold, and recording its metrics.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

import secrets
from contextlib import suppress
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from vllm import envs
from vllm.config.spec_disable_args import ADMIN_KEY, admin_key, untested_with_auto
from vllm.v1.core.sched.spec_disable_policy import is_setting


def attach_routes(app: FastAPI) -> None:
    # vLLM asks for the clients' key under /v1. A change needs the admin key instead.
    app.add_api_route("/v1/spec_disable", describe, methods=["GET"])
    app.add_api_route("/spec_disable", change, methods=["POST"])


async def describe(request: Request) -> JSONResponse:
    config = request.app.state.vllm_config
    return JSONResponse(
        {
            "model": config.model_config.served_model_name,
            "method": getattr(config.speculative_config, "method", None),
            "max_num_seqs": config.scheduler_config.max_num_seqs,
            "max_model_len": config.model_config.max_model_len,
            "has_tokenizer": not config.model_config.skip_tokenizer_init,
            "launched_with": config.speculative_disable_batch_threshold,
            "fixed_because": _reason_to_refuse(request.app),
            "state": await _ask_engine(request, None),
        }
    )


async def change(request: Request) -> JSONResponse:
    if reason := _reason_to_refuse(request.app):
        return _error(403, f"the threshold is fixed: {reason}")
    given = request.headers.get("Authorization", "")
    if not secrets.compare_digest(given.encode(), f"Bearer {admin_key()}".encode()):
        return _error(401, f"a change needs the server's {ADMIN_KEY}")
    setting = None
    with suppress(ValueError, TypeError, KeyError):
        setting = (await request.json())["threshold"]
    if not is_setting(setting):
        return _error(400, 'give "threshold": a batch size, 0 (always), -1 (never) or "auto"')
    return JSONResponse({"state": await _ask_engine(request, setting)})


async def _ask_engine(request: Request, setting: object) -> Any:
    """The engine runs the call between two steps."""
    engine = request.app.state.engine_client.engine_core
    return await engine.call_utility_async("spec_disable", setting)


def _reason_to_refuse(app: FastAPI) -> str | None:
    config = app.state.vllm_config
    if config.speculative_disable_batch_threshold == 0:
        return "the server was launched with a threshold of 0"
    if untested := untested_with_auto(config):
        return f"live changes have not been tested with {', '.join(untested)}"
    if not admin_key():
        return f"the server was launched without {ADMIN_KEY}"
    if admin_key() in (*(app.state.args.api_key or ()), envs.VLLM_API_KEY):
        return f"the server's {ADMIN_KEY} is also a key of its clients"
    return None


def _error(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": {"message": message}}, status)
