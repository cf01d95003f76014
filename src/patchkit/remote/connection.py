"""Another machine, as the rest of patchkit sees it."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import Any

from patchkit.host.dispatch import Question, Where
from patchkit.host.progress import Progress, silent
from patchkit.host.rpc.channel import Channel, answers
from patchkit.host.store.writes import Stage
from patchkit.parses import Parses
from patchkit.remote.rollout import Rollout
from patchkit.remote.ssh import Ssh


class Connection:
    """A `Host`. `round_trips` and `bytes_moved` count what crossed after the start."""

    def __init__(self, name: str, where: Where, rollout: Rollout | None = None) -> None:
        self.name, self._ssh, self._rollout = name, Ssh(name, where), rollout
        self._channel = Channel(self._exchange, self)
        self._where, self._is_closed = where, False
        self._answers: dict[object, dict[tuple[Any, ...], Any]] = defaultdict(dict)
        self.round_trips = self.bytes_moved = 0

    def open(self, progress: Progress, may_prompt: bool = True) -> None:
        self._ssh.start(progress, may_prompt)

    def renew_if_turned_away(self) -> bool:
        """Whether `open` has failed, and is worth another try."""
        if was_turned_away := self._ssh.was_turned_away:
            self._ssh = Ssh(self.name, self._where)
        return was_turned_away

    def close(self) -> None:
        self._is_closed = True
        self._ssh.close()
        self._rollout = None  # a result may connect again, and then has no turn to give up

    @contextmanager
    def resumed(self) -> Iterator[None]:
        if not self._is_closed:
            yield
            return
        self._ssh, self._channel = Ssh(self.name, self._where), Channel(self._exchange, self)
        self._is_closed = False
        self.forget()
        with closing(self):
            self.open(silent)
            yield

    @property
    def rollout(self) -> str | None:
        return self._rollout.id if self._rollout else None

    def reach(self, stage: Stage) -> None:
        if self._rollout:
            self._rollout.reach(self.name, stage)

    def parses(self) -> Parses:
        return self._rollout.parses if self._rollout and not self._is_closed else Parses()

    def call(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        if function in self._answers and arguments in self._answers[function]:
            return self._answers[function][arguments]
        try:
            return self._channel.call(function, *arguments, **options)
        except (ValueError, LookupError, TypeError, AttributeError, zlib.error) as error:
            raise self._ssh.failure() from error  # what came was no message of the bundle's

    def ask_ahead(self, questions: Sequence[Question]) -> None:
        new = [it for it in dict.fromkeys(questions) if it[1] not in self._answers[it[0]]]
        for position, answer in (self.call(answers, new) if new else {}).items():
            function, arguments = new[position]
            self._answers[function][arguments] = answer

    def forget(self) -> None:
        self._answers.clear()

    def _exchange(self, line: bytes) -> bytes:
        with self._waiting():
            reply = self._ssh.exchange(line)
        self.round_trips += 1
        self.bytes_moved += len(line) + len(reply)
        return reply

    def _waiting(self) -> AbstractContextManager[None]:
        return self._rollout.waiting() if self._rollout else nullcontext()
