"""The HTTP APIs of SGLang and vLLM, and telling which of them a URL leads to."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from patchkit.host.errors import refusal
from patchkit.tuning.http_client import (
    SGLANG_ADMIN_KEY,
    VLLM_ADMIN_KEY,
    VLLM_KEY,
    Connection,
    Event,
    Json,
    ServerFailed,
    TimedOut,
)
from patchkit.tuning.server import FLAG, Activity, Reply, Sample, Server, ServerInfo
from patchkit.tuning.setting import Setting, from_wire, to_wire

_FIELD = "speculative_disable_batch_threshold"
_EVENTS_PER_STEP = 16
_FIRST_ANSWER_SECONDS = 3.0
_SGLANG_AUTO = -2  # SGLang 1.0.1 takes only numbers


def find_server(connection: Connection) -> Server:
    """The server at the connection's URL, whether or not it has spec-disable."""
    try:
        description = _describe_sglang(connection, _FIRST_ANSWER_SECONDS)
    except TimedOut:
        # Up to 0.5.9, a server that skipped its warm-up answers only after it has generated.
        connection.call("/health_generate")
        description = _describe_sglang(connection)
    if description:
        return SGLang(connection, description)
    match connection.call("/version"):
        case {"version": str(version)}:
            return Vllm(connection, version)
    raise refusal(
        "this is not an SGLang or vLLM server",
        "give the host and port of the server itself, not of a router or gateway",
        place=connection.url,
    )


class SGLang(Server):
    """From 0.5.5 on."""

    def __init__(self, connection: Connection, description: Json) -> None:
        states = description["internal_states"]
        self._connection = connection
        self.has_patch = _FIELD in states[0]
        self.info = ServerInfo(
            url=connection.url,
            version=description.get("version", "of unknown version"),
            model=description.get("served_model_name")
            or description.get("model_path", "unknown model"),
            algorithm=description.get("speculative_algorithm"),
            ranks=len(states),
            max_running_requests=states[0].get("effective_max_running_requests_per_dp")
            or description.get("max_running_requests"),
            max_prompt_tokens=description.get("max_req_input_len"),
            has_tokenizer=not description.get("skip_tokenizer_init"),
            launched_with=description.get(_FIELD) or 0,
            framework="sglang",
        )

    def thresholds(self) -> list[Setting]:
        return [from_wire(state[_FIELD]) for state in self._states()]

    def activity(self) -> list[Activity]:
        states = (state.get("spec_disable") for state in self._states())
        return [_activity(state) for state in states if state]

    def _send_threshold(self, setting: Setting) -> None:
        body = {"server_args": {_FIELD: _SGLANG_AUTO if setting == "auto" else to_wire(setting)}}
        self._connection.call("/set_internal_state", body, key_name=SGLANG_ADMIN_KEY)

    def requests_in_flight(self) -> int | None:
        with suppress(ServerFailed):  # as 0.5.9 does with --enable-metrics
            match self._connection.call("/v1/loads?include=core"):
                case {"loads": [*ranks]}:
                    counts = ("num_running_reqs", "num_waiting_reqs")
                    return sum(rank.get(count, 0) for rank in ranks for count in counts)
        match self._connection.call("/get_load"):
            case [*ranks]:
                return sum(rank.get("num_reqs", 0) for rank in ranks)
        return None

    def chat_tokens(self, messages: Sequence[Json]) -> list[int] | None:
        """SGLang offers this from 0.5.12."""
        match self._connection.call("/v1/tokenize", {"messages": messages}):
            case {"tokens": [*tokens]}:
                return tokens
        return None

    def generate(self, inputs: Sequence[Json], tokens: int, temperature: float) -> list[Reply]:
        ranks = self.info.ranks
        common = {
            "stream": True,
            # A fresh prefix-cache namespace, so that no run benefits from the previous one.
            "extra_key": f"patchkit-{uuid.uuid4().hex}-batch-{len(inputs) // ranks}",
            "sampling_params": {
                "max_new_tokens": tokens,
                "ignore_eos": True,
                "temperature": temperature,
                "stream_interval": _stream_interval(len(inputs), tokens),
            },
        }
        bodies = [common | prompt for prompt in inputs]
        if ranks > 1:
            for number, body in enumerate(bodies):  # the field's old name and its new one
                body["data_parallel_rank"] = body["routed_dp_rank"] = number % ranks
        streams = self._connection.stream_all("/generate", bodies, "meta_info")
        return [self._reply(events) for events in streams]

    def _reply(self, events: Sequence[Event]) -> Reply:
        last = events[-1][1] if events else {}
        finish = last.get("finish_reason") or {"type": "abort"}
        if finish["type"] == "abort":
            raise self._connection.rejection(finish.get("message") or "the reply ended early")
        return Reply(
            [Sample(seconds, meta["completion_tokens"]) for seconds, meta in events],
            steps=last.get("spec_verify_ct", 0),
            retracted=bool(last.get("total_retractions") or last.get("num_retractions")),
        )

    def _states(self) -> list[Json]:
        if not (description := _describe_sglang(self._connection)):
            raise refusal(
                "the server no longer describes itself", "read its log", place=self.info.url
            )
        return list(description["internal_states"])


class Vllm(Server):
    """From 0.36, where spec-disable adds its routes."""

    def __init__(self, connection: Connection, version: str) -> None:
        self._connection = connection
        description = self._connection.call("/v1/spec_disable", key_name=VLLM_KEY)
        if not (isinstance(description, dict) and "launched_with" in description):
            # Unlike SGLang's, this answer does not prove that the patch is absent.
            raise refusal(
                f"this vLLM {version} server does not report spec-disable",
                f"on vLLM 0.36, run `patchkit apply spec-disable` and restart with `{FLAG} auto`",
                "Before 0.36 and with the Rust frontend, the threshold is fixed at launch, and "
                "only the server's log shows it.",
                place=connection.url,
            )
        self.has_patch = True
        self._fixed_because = description["fixed_because"]
        self.info = ServerInfo(
            url=connection.url,
            version=version,
            model=description["model"],
            algorithm=description["method"],
            ranks=1,
            max_running_requests=description["max_num_seqs"],
            max_prompt_tokens=description["max_model_len"],
            has_tokenizer=description["has_tokenizer"],
            launched_with=description["launched_with"],
            framework="vllm",
        )

    def require_live_threshold(self) -> None:
        super().require_live_threshold()
        if self._fixed_because:
            raise refusal(
                f"the threshold cannot be changed: {self._fixed_because}",
                f"live changes need a tested configuration, and a key of their own in "
                f"{VLLM_ADMIN_KEY}, both for the server and for patchkit",
                place=self.info.url,
            )

    def thresholds(self) -> list[Setting]:
        return [from_wire(self._state().get("setting", 0))]

    def activity(self) -> list[Activity]:
        return [_activity(state)] if (state := self._state()) else []

    def _send_threshold(self, setting: Setting) -> None:
        body = {"threshold": to_wire(setting)}
        self._connection.call("/spec_disable", body, key_name=VLLM_ADMIN_KEY)

    def requests_in_flight(self) -> int | None:
        return self._state().get("requests")

    def chat_tokens(self, messages: Sequence[Json]) -> list[int] | None:
        with suppress(ServerFailed):  # a model without a chat template
            match self._connection.call("/tokenize", {"messages": messages}, key_name=VLLM_KEY):
                case {"tokens": [*tokens]}:
                    return tokens
        return None

    def generate(self, inputs: Sequence[Json], tokens: int, temperature: float) -> list[Reply]:
        common = {
            "stream": True,
            "stream_options": {"include_usage": True, "continuous_usage_stats": True},
            "stream_interval": _stream_interval(len(inputs), tokens),
            # A fresh prefix-cache namespace, so that no run benefits from the previous one.
            "cache_salt": f"patchkit-{uuid.uuid4().hex}-batch-{len(inputs)}",
            "max_tokens": tokens,
            "ignore_eos": True,
            "temperature": temperature,
        }
        bodies = [
            common | {"prompt": prompt.get("input_ids") or prompt["text"]} for prompt in inputs
        ]
        before = self._state()
        streams = self._connection.stream_all("/v1/completions", bodies, "usage", key_name=VLLM_KEY)
        replies = [self._reply(events, tokens) for events in streams]
        # vLLM's replies count neither steps nor preemptions, so the gate's totals stand in.
        after = self._state()
        steps, decoded, preemptions = (
            after[total] - before[total] for total in ("request_steps", "tokens", "preemptions")
        )
        steps_each = (tokens - 1) * steps / decoded if decoded else 0
        return [replace(reply, steps=steps_each, retracted=preemptions > 0) for reply in replies]

    def _reply(self, events: Sequence[Event], tokens: int) -> Reply:
        if not events or events[-1][1]["completion_tokens"] < tokens:
            raise self._connection.rejection("the reply ended early")
        # The last event only repeats the count.
        return Reply(
            [Sample(seconds, usage["completion_tokens"]) for seconds, usage in events[:-1]]
        )

    def _state(self) -> Json:
        """Empty if the server was launched with a threshold of 0."""
        description = self._connection.call("/v1/spec_disable", key_name=VLLM_KEY) or {}
        return description.get("state") or {}


def _describe_sglang(connection: Connection, seconds: float = 60) -> Json | None:
    for path in ("/server_info", "/get_server_info"):
        match connection.call(path, seconds=seconds):
            case {"internal_states": [dict(), *_]} as description:
                return dict(description)
    return None


def _activity(state: Json) -> Activity:
    return Activity(from_wire(state["threshold"]), state["drafting"], state["skipped_steps"])


def _stream_interval(requests: int, tokens: int) -> int:
    """An event for every token of a large batch would time the HTTP processes instead."""
    return max(1, min(requests // _EVENTS_PER_STEP, tokens // 16))
