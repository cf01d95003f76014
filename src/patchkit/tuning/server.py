"""A running server of either framework: reading and setting its threshold, and timing a batch."""

import signal
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

from patchkit.host.errors import PatchkitError, Problem, refusal
from patchkit.tuning.http_client import Json
from patchkit.tuning.setting import Setting

FLAG = "--speculative-disable-batch-threshold"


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
    launched_with: int | Literal["auto"]
    framework: Literal["sglang", "vllm"] = "sglang"


@dataclass(frozen=True)
class Activity:
    """What one rank is doing. Under `auto`, `threshold` is the largest batch at which it drafts."""

    threshold: Setting
    drafting: bool
    skipped_steps: int


class Sample(NamedTuple):
    seconds: float
    tokens: int


@dataclass(frozen=True)
class Reply:
    """One request's progress. `steps` is the server's count of verify passes, 0 if it gave none."""

    samples: Sequence[Sample]
    steps: float = 0
    retracted: bool = False


class Server(ABC):
    """`frameworks.py` has a subclass for SGLang and one for vLLM."""

    info: ServerInfo
    has_patch: bool

    @abstractmethod
    def thresholds(self) -> list[Setting]:
        """The value in effect on each rank."""

    @abstractmethod
    def activity(self) -> list[Activity]:
        """One entry for each rank, or none if the server does not say."""

    @abstractmethod
    def requests_in_flight(self) -> int | None:
        """Running and waiting, on all ranks. None if the server does not say."""

    @abstractmethod
    def chat_tokens(self, messages: Sequence[Json]) -> list[int] | None:
        """Tokenize a chat with the model's template, if the server can."""

    @abstractmethod
    def generate(self, inputs: Sequence[Json], tokens: int, temperature: float) -> list[Reply]:
        """Run the inputs at once, an equal share on each rank, for exactly `tokens` tokens each."""

    @abstractmethod
    def _send_threshold(self, setting: Setting) -> None: ...

    def require_patch(self) -> None:
        if not self.has_patch:
            raise refusal(
                "this server runs without spec-disable",
                f"run `patchkit apply spec-disable`, and restart it with `{FLAG} 32`",
                place=self.info.url,
            )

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
                f"launch it with speculation and `{FLAG} 32`; any value above 0 will do",
                place=self.info.url,
            )

    def set_threshold(self, setting: Setting) -> None:
        self._send_threshold(setting)
        # Older releases of SGLang answer true even to a change that they refused.
        if set(self.thresholds()) != {setting}:
            raise refusal(
                f"the server did not take the threshold `{setting}`",
                "its log says why; if its spec-disable is old, apply it again and restart",
                place=self.info.url,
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
