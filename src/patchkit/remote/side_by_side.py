"""One command on several hosts at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from patchkit.errors import PatchkitError
from patchkit.progress import Progress, Step
from patchkit.remote.connection import Connection
from patchkit.remote.rollout import Rollout
from patchkit.target.host import Host, Where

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

    with ThreadPoolExecutor(max_workers=len(hosts) or 1) as pool:
        try:
            opened = {host: pool.submit(host.open, progress) for host in hosts}
            for future in opened.values():  # all first: a spinner would wipe out ssh's questions
                future.exception()
            progress(Step("working"))
            return dict(zip([it.name for it in hosts], pool.map(run, hosts), strict=True))
        except BaseException:
            rollout.call_off()
            for host in hosts:
                host.close()
            raise
        finally:
            rollout.parses.clear()  # the results keep their connections
