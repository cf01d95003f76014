"""The API server's routes for reading and changing the threshold.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

import asyncio
import secrets
from contextlib import suppress
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from vllm import envs
from vllm.config.spec_disable_args import ADMIN_KEY, NO_AUTO_ACROSS_RANKS, admin_key, shares_experts
from vllm.v1.core.sched.spec_disable_policy import is_setting


def attach_routes(app: FastAPI) -> None:
    # vLLM asks for the clients' key under /v1. A change needs the admin key instead.
    app.add_api_route("/v1/spec_disable", describe, methods=["GET"])
    app.add_api_route("/spec_disable", change, methods=["POST"])


async def describe(request: Request) -> JSONResponse:
    config = request.app.state.vllm_config
    ranks = await _ask_engines(request.app)
    return JSONResponse(
        {
            "model": config.model_config.served_model_name,
            "method": getattr(config.speculative_config, "method", None),
            "max_num_seqs": config.scheduler_config.max_num_seqs,
            "max_model_len": config.model_config.max_model_len,
            "has_tokenizer": not config.model_config.skip_tokenizer_init,
            "launched_with": config.speculative_disable_batch_threshold,
            "fixed_because": _reason_to_refuse(request.app) or _rank_that_is_fixed(ranks),
            "ranks": ranks,
        }
    )


async def change(request: Request) -> JSONResponse:
    app = request.app
    if reason := _reason_to_refuse(app):
        return _error(403, f"the threshold is fixed: {reason}")
    given = request.headers.get("Authorization", "")
    if not secrets.compare_digest(given.encode(), f"Bearer {admin_key()}".encode()):
        return _error(401, f"a change needs the server's {ADMIN_KEY}")
    setting = None
    with suppress(ValueError, TypeError, KeyError):
        setting = (await request.json())["threshold"]
    if not is_setting(setting):
        return _error(400, 'give "threshold": a batch size, 0 (always), -1 (never) or "auto"')
    if setting == "auto" and shares_experts(app.state.vllm_config):
        return _error(400, NO_AUTO_ACROSS_RANKS)
    if reason := _rank_that_is_fixed(await _ask_engines(app)):
        return _error(403, f"the threshold is fixed: {reason}")
    return JSONResponse({"ranks": await _ask_engines(app, setting)})


async def _ask_engines(app: FastAPI, setting: object = None) -> list[Any]:
    """The state of each data-parallel rank, or None for one without a gate.

    An engine runs the call between two steps. vLLM's public call returns only the first answer.
    """
    client = app.state.engine_client.engine_core
    calls = [
        client._call_utility_async("spec_disable", setting, engine=engine)
        for engine in client.core_engines
    ]
    return list(await asyncio.gather(*calls))


def _reason_to_refuse(app: FastAPI) -> str | None:
    if app.state.vllm_config.speculative_disable_batch_threshold == 0:
        return "the server was launched with a threshold of 0"
    if not admin_key():
        return f"the server was launched without {ADMIN_KEY}"
    if admin_key() in (*(app.state.args.api_key or ()), envs.VLLM_API_KEY):
        return f"the server's {ADMIN_KEY} is also a key of its clients"
    return None


def _rank_that_is_fixed(ranks: list[Any]) -> str | None:
    """A rank on another node has a command line and an environment of its own."""
    for number, state in enumerate(ranks):
        if not (state and state["can_change"]):
            return f"rank {number} was launched without a threshold, or without {ADMIN_KEY}"
    return None


def _error(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": {"message": message}}, status)
