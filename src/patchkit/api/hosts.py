"""Running a command on several hosts, and comparing what they serve."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from patchkit.api.status import Status, status
from patchkit.host.dispatch import Location
from patchkit.host.errors import PatchkitError, Problem
from patchkit.host.progress import Progress, silent
from patchkit.remote.connect import _R, each_host

if TYPE_CHECKING:
    from patchkit.resolve.patches import PatchReference


def on_hosts(
    hosts: Sequence[str], command: Callable[..., _R], *arguments: Any, **options: Any
) -> dict[str, _R]:
    """Run `apply`, `revert` or another command on each host, side by side.

    Every host verifies before any writes. A failure undoes the others, and raises.
    """
    results, failures = each_host(hosts, command, *arguments, **options)
    named: dict[Problem, list[str]] = {}
    for host, error in failures.items():
        for problem in error.problems:
            named.setdefault(problem, []).append(host)
    if named:
        raise PatchkitError(
            *(replace(it, details=(f"host: {', '.join(named[it])}", *it.details)) for it in named)
        )
    return results


@dataclass(frozen=True)
class Agreement:
    statuses: Mapping[str, Status]
    failures: Mapping[str, PatchkitError]
    """Of the hosts that gave no status."""

    @property
    def patches(self) -> list[str]:
        return sorted({patch.name for it in self.statuses.values() for patch in it.patches})

    @property
    def differences(self) -> list[str]:
        """`release`, and the patches that are not the same on all hosts that answered."""
        statuses = self.statuses.values()
        releases = {it.tree and (it.tree.package, it.tree.version) for it in statuses}
        rows = [{(p.name, p.state, p.fingerprint) for p in it.patches} for it in statuses]
        uneven = {it[0] for row in rows for it in row if not all(it in other for other in rows)}
        return [*(["release"] if len(releases) > 1 else []), *sorted(uneven)]

    @property
    def agree(self) -> bool:
        return not self.failures and not self.differences

    @property
    def ok(self) -> bool:
        return self.agree and all(it.ok for it in self.statuses.values())


def compare_hosts(
    hosts: Sequence[str],
    *expected: "PatchReference",
    target: Location = None,
    python: Location = None,
    recount: bool = False,
    exclude: Sequence[str] = (),
    progress: Progress = silent,
) -> Agreement:
    """The status of each host. One that cannot be reached does not hide the others."""
    options = {
        "target": target,
        "python": python,
        "recount": recount,
        "exclude": exclude,
        "progress": progress,
    }
    return Agreement(*each_host(hosts, status, *expected, **options))
