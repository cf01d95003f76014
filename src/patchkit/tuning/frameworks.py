"""The HTTP APIs of SGLang and vLLM, and telling which of them a URL leads to."""

import uuid
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from patchkit.host.errors import PatchkitError, refusal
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
from patchkit.tuning.server import Activity, Reply, Sample, Server, ServerInfo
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
        case {"rust_frontend_version": _}:
            raise refusal(
                "vLLM's Rust frontend cannot report or change the threshold",
                "read the server's log, or restart it with VLLM_USE_RUST_FRONTEND=0",
                place=connection.url,
            )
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
            raise _no_description(self.info.url)
        return list(description["internal_states"])


class Vllm(Server):
    """Through the two routes that spec-disable adds."""

    def __init__(self, connection: Connection, version: str) -> None:
        self._connection = connection
        description = self._describe()
        self.has_patch = description is not None
        description = description or self._describe_unpatched()
        self._fixed_because = description.get("fixed_because")
        self.info = ServerInfo(
            url=connection.url,
            version=version,
            model=description.get("model", "unknown model"),
            algorithm=description.get("method", "unknown speculation"),
            ranks=len(description.get("ranks", ())) or 1,
            max_running_requests=description.get("max_num_seqs"),
            max_prompt_tokens=description.get("max_model_len"),
            has_tokenizer=description.get("has_tokenizer", True),
            launched_with=description.get("launched_with", 0),
            framework="vllm",
        )

    def require_live_threshold(self) -> None:
        super().require_live_threshold()
        if self._fixed_because:
            raise refusal(
                f"the threshold cannot be changed: {self._fixed_because}",
                f"put a key that the clients do not have in {VLLM_ADMIN_KEY}, both for the server "
                "and for patchkit, and restart the server",
                place=self.info.url,
            )

    def thresholds(self) -> list[Setting]:
        return [from_wire(state.get("setting", 0)) for state in self._states()]

    def activity(self) -> list[Activity]:
        return [_activity(state) for state in self._states() if state]

    def _send_threshold(self, setting: Setting) -> None:
        body = {"threshold": to_wire(setting)}
        self._connection.call("/spec_disable", body, key_name=VLLM_ADMIN_KEY, must_succeed=True)

    def requests_in_flight(self) -> int | None:
        return sum(state.get("requests", 0) for state in self._states())

    def chat_tokens(self, messages: Sequence[Json]) -> list[int] | None:
        with suppress(ServerFailed):  # a model without a chat template
            match self._connection.call("/tokenize", {"messages": messages}, key_name=VLLM_KEY):
                case {"tokens": [*tokens]}:
                    return tokens
        return None

    def generate(self, inputs: Sequence[Json], tokens: int, temperature: float) -> list[Reply]:
        ranks = self.info.ranks
        common = {
            "stream": True,
            "stream_options": {"include_usage": True, "continuous_usage_stats": True},
            "stream_interval": _stream_interval(len(inputs), tokens),
            # A fresh prefix-cache namespace, so that no run benefits from the previous one.
            "cache_salt": f"patchkit-{uuid.uuid4().hex}-batch-{len(inputs) // ranks}",
            "max_tokens": tokens,
            "ignore_eos": True,
            "temperature": temperature,
        }
        bodies = [
            common | {"prompt": prompt.get("input_ids") or prompt["text"]} for prompt in inputs
        ]
        headers = [{"X-data-parallel-rank": str(rank)} for rank in range(ranks) if ranks > 1]
        before = self._totals()
        streams = self._connection.stream_all(
            "/v1/completions", bodies, "usage", key_name=VLLM_KEY, headers=headers
        )
        replies = [self._reply(events, tokens) for events in streams]
        # vLLM's replies count neither steps nor preemptions, so the gate's totals stand in.
        added = self._totals() - before
        steps = (tokens - 1) * added["request_steps"] / added["tokens"] if added["tokens"] else 0
        return [
            replace(reply, steps=steps, retracted=added["preemptions"] > 0) for reply in replies
        ]

    def _reply(self, events: Sequence[Event], tokens: int) -> Reply:
        if not events or events[-1][1]["completion_tokens"] < tokens:
            raise self._connection.rejection("the reply ended early")
        # The last event only repeats the count.
        return Reply(
            [Sample(seconds, usage["completion_tokens"]) for seconds, usage in events[:-1]]
        )

    def _describe(self) -> Json | None:
        match self._connection.call("/v1/spec_disable", key_name=VLLM_KEY):
            case {"launched_with": _, "ranks": [_, *_]} as description:
                return dict(description)
        return None

    def _describe_unpatched(self) -> Json:
        match self._connection.call("/v1/models", key_name=VLLM_KEY):
            case {"data": [{"id": model} as card, *_]}:
                return {"model": model, "max_model_len": card.get("max_model_len")}
        return {}

    def _states(self) -> list[Json]:
        """One for each rank. It is empty if the rank was launched with a threshold of 0."""
        if not (description := self._describe()):
            raise _no_description(self.info.url)
        return [state or {} for state in description["ranks"]]

    def _totals(self) -> Counter[str]:
        states, names = self._states(), ("request_steps", "tokens", "preemptions")
        return Counter({name: sum(state[name] for state in states) for name in names})


def _no_description(url: str) -> PatchkitError:
    return refusal("the server no longer describes itself", "read its log", place=url)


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
