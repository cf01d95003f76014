"""Running a command on several hosts, and comparing what they serve."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from patchkit.api.status import Status, status
from patchkit.host.dispatch import Location
from patchkit.host.errors import PatchkitError, Problem
from patchkit.host.progress import Progress, silent
from patchkit.remote.connect import _R, each_host

if TYPE_CHECKING:
    from patchkit.resolve.references import PatchReference


def on_hosts(
    hosts: Sequence[str], command: Callable[..., _R], *arguments: Any, **options: Any
) -> dict[str, _R]:
    """Run `apply`, `revert` or another command on all hosts in parallel.

    Every host verifies before any host writes. If one fails, the others are rolled back and the
    error is raised.
    """
    results, failures = each_host(hosts, command, *arguments, **options)
    hosts_by_problem: dict[Problem, list[str]] = {}
    for host, error in failures.items():
        for problem in error.problems:
            hosts_by_problem.setdefault(problem, []).append(host)
    if hosts_by_problem:
        raise PatchkitError(
            *(
                replace(
                    problem,
                    details=(f"host: {', '.join(hosts_by_problem[problem])}", *problem.details),
                )
                for problem in hosts_by_problem
            )
        )
    return results


@dataclass(frozen=True)
class Agreement:
    """The status of several hosts, and how they differ."""

    statuses: Mapping[str, Status]
    failures: Mapping[str, PatchkitError]
    """The errors of the hosts that returned no status."""

    @property
    def patches(self) -> list[str]:
        return sorted({patch.name for result in self.statuses.values() for patch in result.patches})

    @property
    def differences(self) -> list[str]:
        """The patches that differ between the hosts, and "release" if their versions differ."""
        statuses = self.statuses.values()
        releases = {
            result.tree and (result.tree.package, result.tree.version) for result in statuses
        }
        host_counts = Counter(
            (patch.name, patch.state, patch.fingerprint)
            for result in statuses
            for patch in result.patches
        )
        names = {name for (name, _, _), count in host_counts.items() if count < len(statuses)}
        return ["release", *sorted(names)] if len(releases) > 1 else sorted(names)

    @property
    def agree(self) -> bool:
        return not self.failures and not self.differences

    @property
    def ok(self) -> bool:
        return self.agree and all(result.ok for result in self.statuses.values())


def compare_hosts(
    hosts: Sequence[str],
    *expected: "PatchReference",
    target: Location = None,
    python: Location = None,
    recount: bool = False,
    exclude: Sequence[str] = (),
    progress: Progress = silent,
) -> Agreement:
    """Return the status of each host. An unreachable host does not hide the others."""
    options = {
        "target": target,
        "python": python,
        "recount": recount,
        "exclude": exclude,
        "progress": progress,
    }
    return Agreement(*each_host(hosts, status, *expected, **options))
