"""One command on several hosts at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from typing import TypeVar

from patchkit.host.dispatch import Host, Where
from patchkit.host.errors import PatchkitError
from patchkit.host.progress import Progress, Step
from patchkit.remote.connection import Connection
from patchkit.remote.rollout import Rollout

_LOGINS_AT_ONCE = 8  # from ten on, sshd drops some (MaxStartups), and hosts may share a jump host

_R = TypeVar("_R")


def side_by_side(
    names: Sequence[str], where: Where, command: Callable[[Host], _R], progress: Progress
) -> dict[str, _R | PatchkitError]:
    """Each host's result, or why it has none."""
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
            rollout.parses.clear()  # the results keep their connections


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
