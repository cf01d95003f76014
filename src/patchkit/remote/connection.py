"""A connection to another machine, and keeping several of them in step through one command."""

import os
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import Any, TypeVar, get_args

from patchkit.host.dispatch import Host, Question, Stage, Where
from patchkit.host.errors import PatchkitError, Problem
from patchkit.host.progress import Progress, Step, silent
from patchkit.host.rpc.channel import Channel, answers
from patchkit.remote.ssh import Ssh

CALLED_OFF = Problem("another host failed, so this one is as it was", "mend that, and run again")
_STAGES = get_args(Stage)

_LOGINS_AT_ONCE = 8  # from ten on, sshd drops some (MaxStartups), and hosts may share a jump host
_R = TypeVar("_R")


class Rollout:
    """Keeps several hosts in step through one command.

    Each host has a thread. One runs at a time, and the others wait or are waiting for ssh.

    So the machines work side by side, and neither patchkit nor a patch need be thread-safe.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.id = os.urandom(8).hex()
        self.shared: dict[object, Any] = {}
        self._turn = threading.Condition(threading.Lock())
        self._reached = dict.fromkeys(names, -1)
        self._has_failed = False

    @contextmanager
    def taking_part(self, name: str) -> Iterator[None]:
        """A host that ends well, as with nothing to change, holds no other up."""
        with self._turn:
            try:
                yield
                self._reached[name] = len(_STAGES)
            except BaseException:
                self._has_failed = True
                raise
            finally:
                self._turn.notify_all()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._turn.release()
        try:
            yield
        finally:
            self._turn.acquire()

    def reach(self, name: str, stage: Stage) -> None:
        self._reached[name] = goal = _STAGES.index(stage)
        self._turn.notify_all()
        self._turn.wait_for(lambda: self._has_failed or min(self._reached.values()) >= goal)
        if min(self._reached.values()) < goal:
            raise PatchkitError(CALLED_OFF)

    def call_off(self) -> None:
        with self._turn:
            self._has_failed = True
            self._turn.notify_all()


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

    def shared(self, kind: Callable[[], _R]) -> _R:
        if self._rollout is None or self._is_closed:
            return kind()
        result: _R = self._rollout.shared.setdefault(kind, kind())
        return result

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


def side_by_side(
    names: Sequence[str], where: Where, command: Callable[[Host], _R], progress: Progress
) -> dict[str, _R | PatchkitError]:
    """Run one command on several hosts at once. Returns each host's result or error."""
    rollout = Rollout(names)
    hosts = [Connection(name, where, rollout) for name in dict.fromkeys(names)]

    def run(host: Connection) -> _R | PatchkitError:
        try:
            with rollout.taking_part(host.name):
                opened[host].result()
                return command(host)
        except PatchkitError as error:
            return error
        finally:
            host.close()

    with ThreadPoolExecutor(len(hosts) or 1) as pool, ThreadPoolExecutor(_LOGINS_AT_ONCE) as logins:
        try:
            # All first: a spinner would wipe out ssh's questions.
            opened = _opened(hosts, logins, progress)
            progress(Step("working"))
            outcomes = {host.name: pool.submit(run, host) for host in hosts}
            wait(outcomes.values())  # whatever one raises, the others have their undoing to finish
            return {name: it.result() for name, it in outcomes.items()}
        except BaseException:
            rollout.call_off()
            logins.shutdown(wait=False, cancel_futures=True)
            for host in hosts:
                host.close()
            raise
        finally:
            rollout.shared.clear()  # the results keep their connections


def _opened(
    hosts: Sequence[Connection], pool: Executor, progress: Progress
) -> dict[Connection, Future[None]]:
    """Side by side with no questions, and then one at a time those that may have one to ask."""
    opened = {host: pool.submit(host.open, progress, len(hosts) == 1) for host in hosts}
    wait(opened.values())
    for host in hosts:
        if len(hosts) > 1 and host.renew_if_turned_away():
            opened[host] = pool.submit(host.open, progress)
            wait([opened[host]])
    return opened
