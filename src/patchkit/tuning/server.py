"""SGLang's HTTP API, from 0.5.5 on: reading and setting the threshold, and timing a batch."""

import signal
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from patchkit.host.errors import PatchkitError, Problem, refusal
from patchkit.tuning.http_client import Connection, Event, Json, ServerFailed, TimedOut
from patchkit.tuning.setting import Setting, from_wire, to_wire

_FIELD = "speculative_disable_batch_threshold"
_FLAG = "--speculative-disable-batch-threshold"
_EVENTS_PER_STEP = 16
_FIRST_ANSWER_SECONDS = 3.0


@dataclass(frozen=True)
class ServerInfo:
    """Selected facts about a server. Its full description is not kept, as it may contain a key."""

    url: str
    version: str
    model: str
    algorithm: str | None
    ranks: int
    max_running_requests: int | None  # of each rank
    max_prompt_tokens: int | None
    has_tokenizer: bool
    launched_with: int


class Sample(NamedTuple):
    seconds: float
    tokens: int


@dataclass(frozen=True)
class Reply:
    """One request's progress. `steps` is the server's count of verify passes, 0 if it gave none."""

    samples: Sequence[Sample]
    steps: int = 0
    retracted: bool = False


class Server:
    """A running SGLang server. Anything else is refused."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        try:
            found = self._describe(_FIRST_ANSWER_SECONDS)
        except TimedOut:
            # Up to 0.5.9, a server that skipped its warm-up answers only after it has generated.
            connection.call("/health_generate")
            found = self._describe()
        states = found["internal_states"]
        self.has_patch = _FIELD in states[0]
        self.info = ServerInfo(
            url=connection.url,
            version=found.get("version", "of unknown version"),
            model=found.get("served_model_name") or found.get("model_path", "unknown model"),
            algorithm=found.get("speculative_algorithm"),
            ranks=len(states),
            max_running_requests=states[0].get("effective_max_running_requests_per_dp")
            or found.get("max_running_requests"),
            max_prompt_tokens=found.get("max_req_input_len"),
            has_tokenizer=not found.get("skip_tokenizer_init"),
            launched_with=found.get(_FIELD) or 0,
        )

    def require_patch(self) -> None:
        if not self.has_patch:
            raise refusal(
                "this server runs without spec-disable",
                f"run `patchkit apply spec-disable`, and restart it with `{_FLAG} 32`",
                place=self.info.url,
            )

    def thresholds(self) -> list[Setting]:
        """The value in effect on each rank."""
        return [from_wire(state[_FIELD]) for state in self._describe()["internal_states"]]

    def threshold(self) -> Setting:
        first, *others = values = self.thresholds()
        if any(value != first for value in others):
            raise refusal(
                f"the ranks have different thresholds: {', '.join(map(str, values))}",
                f"give them one with `patchkit threshold {self.info.url} N`",
            )
        return first

    def require_live_threshold(self) -> None:
        if not self.info.launched_with:
            raise refusal(
                "the server was launched with a threshold of 0, so it cannot stop speculating",
                f"launch it with speculation and `{_FLAG} 32`; any value above 0 will do",
                place=self.info.url,
            )

    def set_threshold(self, setting: Setting) -> None:
        body = {"server_args": {_FIELD: to_wire(setting)}}
        self._connection.call("/set_internal_state", body, admin=True)
        # Older releases answer true even to a change that they refused.
        if set(self.thresholds()) != {setting}:
            raise refusal(
                f"the server did not take the threshold `{setting}`",
                "its log says why; if its spec-disable is old, apply it again and restart",
                place=self.info.url,
            )

    def requests_in_flight(self) -> int | None:
        """Running and waiting, on all ranks. None if the server does not say."""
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
        """Tokenize a chat with the model's template. Return None before SGLang 0.5.12."""
        match self._connection.call("/v1/tokenize", {"messages": messages}):
            case {"tokens": [*tokens]}:
                return tokens
        return None

    def generate(self, inputs: Sequence[Json], tokens: int, temperature: float) -> list[Reply]:
        """Run the inputs at once, an equal share on each rank, for exactly `tokens` tokens each."""
        ranks = self.info.ranks
        common = {
            "stream": True,
            # A fresh prefix-cache namespace, so that no run benefits from the previous one.
            "extra_key": f"patchkit-{uuid.uuid4().hex}-batch-{len(inputs) // ranks}",
            "sampling_params": {
                "max_new_tokens": tokens,
                "ignore_eos": True,
                "temperature": temperature,
                # An event for every token of a large batch would time the HTTP processes instead.
                "stream_interval": max(1, min(len(inputs) // _EVENTS_PER_STEP, tokens // 16)),
            },
        }
        bodies = [common | prompt for prompt in inputs]
        if ranks > 1:
            for number, body in enumerate(bodies):  # the field's old name and its new one
                body["data_parallel_rank"] = body["routed_dp_rank"] = number % ranks
        return [self._reply(events) for events in self._connection.stream_all("/generate", bodies)]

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

    def _describe(self, seconds: float = 60) -> Json:
        for path in ("/server_info", "/get_server_info"):
            match self._connection.call(path, seconds=seconds):
                case {"internal_states": [dict(), *_]} as found:
                    return dict(found)
        raise self._not_sglang()

    def _not_sglang(self) -> PatchkitError:
        match self._connection.call("/version"):
            case {"version": str()}:
                return refusal(
                    "this looks like vLLM, whose threshold is fixed at launch",
                    "compare `vllm bench serve` on launches with and without speculation",
                    place=self._connection.url,
                )
        return refusal(
            "this is not an SGLang server",
            "give the host and port of `sglang.launch_server` itself, not of a router or gateway",
            place=self._connection.url,
        )


def throughput(replies: Sequence[Reply]) -> float | None:
    """Return tokens per second while all requests were decoding, or None if they never were.

    That period runs from the last request's first token until the first request finishes. It
    excludes prefill and the smaller batches at either end.
    """
    if any(reply.retracted for reply in replies):
        return None
    start = max(reply.samples[0].seconds for reply in replies)
    end = min(reply.samples[-1].seconds for reply in replies)
    tokens, seconds = 0, 0.0
    for reply in replies:
        # The final step is cut short at the length limit, which would count against speculation.
        if inside := [sample for sample in reply.samples[:-1] if start <= sample.seconds <= end]:
            tokens += inside[-1].tokens - inside[0].tokens
            seconds += inside[-1].seconds - inside[0].seconds
    return len(replies) * tokens / seconds if tokens and seconds else None


def tokens_per_step(replies: Sequence[Reply]) -> float | None:
    """Return the tokens per verify pass (1 without speculation), or None if none was counted."""
    counted = [reply for reply in replies if reply.steps]
    decoded = sum(reply.samples[-1].tokens - 1 for reply in counted)  # prefill gives the first
    return decoded / sum(reply.steps for reply in counted) if counted else None


@contextmanager
def restoring(server: Server, original: Setting) -> Iterator[list[Problem]]:
    """Restore the server's threshold when the block ends, however it ends.

    If that fails after an error, both are raised. If it fails after success, the problem is added
    to the yielded list, so that the caller keeps its results.
    """
    problems: list[Problem] = []
    with _exiting_on_signals():
        try:
            yield problems
        except BaseException as error:
            if problem := _restore(server, original):
                earlier = error.problems if isinstance(error, PatchkitError) else ()
                raise PatchkitError(*earlier, problem) from error
            raise
        if problem := _restore(server, original):
            problems.append(problem)


def _restore(server: Server, original: Setting) -> Problem | None:
    with suppress(KeyboardInterrupt, SystemExit):  # a second Ctrl-C gives up, and says so
        with suppress(PatchkitError):
            server.set_threshold(original)
            return None
        with suppress(PatchkitError):  # a server that refuses every change still has it
            if server.threshold() == original:
                return None
    return Problem(
        f"the server's threshold could not be restored to {original}",
        f"run `patchkit threshold {server.info.url} {original}`",
    )


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into `SystemExit`, so that cleanup code runs."""

    def leave(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGHUP) if in_main else ()
    taken = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
