"""A connection to a remote host, and the coordination of several hosts during one command."""

import os
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import Any, TypeVar, get_args

from patchkit.host.dispatch import Call, Host, Stage, TargetSpec
from patchkit.host.errors import PatchkitError, Problem
from patchkit.host.progress import Progress, Step, silent
from patchkit.host.rpc.channel import Channel, answers
from patchkit.remote.ssh import Ssh

CANCELLED = Problem(
    "another host failed, so this one was left unchanged", "fix that host, then try again"
)
_STAGES = get_args(Stage)

# By default sshd starts dropping logins at ten (MaxStartups), and hosts may share a jump host.
_PARALLEL_LOGINS = 8
_R = TypeVar("_R")


class Rollout:
    """Keeps several hosts in step during one command.

    Each host has a thread, but a lock lets only one run at a time; a thread releases the lock while
    it waits for ssh. So the hosts work in parallel, and neither patchkit nor a patch needs to be
    thread-safe.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.id = os.urandom(8).hex()
        self.shared: dict[object, Any] = {}
        self._lock = threading.Condition(threading.Lock())
        self._reached = dict.fromkeys(names, -1)
        self._has_failed = False

    @contextmanager
    def running(self, name: str) -> Iterator[None]:
        """Hold the lock for a host's command. A host that finishes early does not block others."""
        with self._lock:
            try:
                yield
                self._reached[name] = len(_STAGES)
            except BaseException:
                self._has_failed = True
                raise
            finally:
                self._lock.notify_all()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Let other hosts run during the block."""
        self._lock.release()
        try:
            yield
        finally:
            self._lock.acquire()

    def reach(self, name: str, stage: Stage) -> None:
        """Wait until all hosts have reached the stage. Raise if one fails before that."""
        self._reached[name] = goal = _STAGES.index(stage)
        self._lock.notify_all()
        self._lock.wait_for(lambda: self._has_failed or min(self._reached.values()) >= goal)
        if min(self._reached.values()) < goal:
            raise PatchkitError(CANCELLED)

    def cancel(self) -> None:
        with self._lock:
            self._has_failed = True
            self._lock.notify_all()


class Connection:
    """A `Host` reached over ssh. `round_trips` and `bytes_moved` count traffic after start-up."""

    def __init__(self, name: str, where: TargetSpec, rollout: Rollout | None = None) -> None:
        self.name, self._ssh, self._rollout = name, Ssh(name, where), rollout
        self._channel = Channel(self._exchange, self)
        self._where, self._is_closed = where, False
        self._answers: dict[object, dict[tuple[Any, ...], Any]] = defaultdict(dict)
        self.round_trips = self.bytes_moved = 0

    def open(self, progress: Progress, may_prompt: bool = True) -> None:
        self._ssh.start(progress, may_prompt)

    def reset_if_login_refused(self) -> bool:
        """Prepare for another `open` if the host refused the login, and return whether it did."""
        if was_login_refused := self._ssh.was_login_refused:
            self._ssh = Ssh(self.name, self._where)
        return was_login_refused

    def close(self) -> None:
        self._is_closed = True
        self._ssh.close()
        self._rollout = None  # a result may reconnect later, without holding the rollout's lock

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
            raise self._ssh.failure() from error  # the reply was not a valid message

    def call_ahead(self, calls: Sequence[Call]) -> None:
        new = [
            question
            for question in dict.fromkeys(calls)
            if question[1] not in self._answers[question[0]]
        ]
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


def run_on_hosts(
    names: Sequence[str], where: TargetSpec, command: Callable[[Host], _R], progress: Progress
) -> dict[str, _R | PatchkitError]:
    """Run one command on several hosts at once. Returns each host's result or error."""
    rollout = Rollout(names)
    hosts = [Connection(name, where, rollout) for name in dict.fromkeys(names)]

    def run(host: Connection) -> _R | PatchkitError:
        try:
            with rollout.running(host.name):
                opened[host].result()
                return command(host)
        except PatchkitError as error:
            return error
        finally:
            host.close()

    with (
        ThreadPoolExecutor(len(hosts) or 1) as pool,
        ThreadPoolExecutor(_PARALLEL_LOGINS) as logins,
    ):
        try:
            # Connect to all hosts first, because a spinner would erase ssh's prompts.
            opened = _open_all(hosts, logins, progress)
            progress(Step("working"))
            outcomes = {host.name: pool.submit(run, host) for host in hosts}
            wait(outcomes.values())  # if one raises, the others must still finish their rollback
            return {name: future.result() for name, future in outcomes.items()}
        except BaseException:
            rollout.cancel()
            logins.shutdown(wait=False, cancel_futures=True)
            for host in hosts:
                host.close()
            raise
        finally:
            rollout.shared.clear()  # the results keep their connections


def _open_all(
    hosts: Sequence[Connection], pool: Executor, progress: Progress
) -> dict[Connection, Future[None]]:
    """Log in to all hosts in parallel without prompts, then retry refused logins one at a time."""
    opened = {host: pool.submit(host.open, progress, len(hosts) == 1) for host in hosts}
    wait(opened.values())
    for host in hosts:
        if len(hosts) > 1 and host.reset_if_login_refused():
            opened[host] = pool.submit(host.open, progress)
            wait([opened[host]])
    return opened
