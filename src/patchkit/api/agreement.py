"""Whether several hosts serve the same code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from patchkit.api.hosts import each_host
from patchkit.api.status import Status, status
from patchkit.host.dispatch import Location
from patchkit.host.errors import PatchkitError
from patchkit.host.progress import Progress, silent

if TYPE_CHECKING:
    from patchkit.resolve.references import PatchReference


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
    progress: Progress = silent,
) -> Agreement:
    """The status of each host. One that cannot be reached does not hide the others."""
    options = {"target": target, "python": python, "recount": recount, "progress": progress}
    return Agreement(*each_host(hosts, status, *expected, **options))
