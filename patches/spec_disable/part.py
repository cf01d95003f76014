"""Releases need different mixes of the same few changes, so a variant is built from parts."""

from collections.abc import Sequence
from pathlib import Path

from patchkit import AddModule, Check, Edit, InUse, Variant


class Part:
    """Edits that belong together, with what they need from upstream and the checks on them."""

    def __init__(
        self,
        *edits: Edit,
        relies_on: Sequence[str] = (),
        in_use: Sequence[InUse] = (),
        checks: Sequence[Check] = (),
    ) -> None:
        self.edits = edits
        self.relies_on = relies_on
        self.in_use = in_use
        self.checks = checks


def shared_modules(package: str) -> list[Edit]:
    """Add the modules in `shared/` to a package of the framework."""
    folder = Path(__file__).parent / "shared"
    return [
        AddModule(f"{package}.spec_disable_{name}", folder / f"{name}.py")
        for name in ("policy", "controller", "metrics", "ranks")
    ]


def variant(name: str, *, when: Sequence[str], parts: Sequence[Part]) -> Variant:
    """Combine parts into a variant for the releases that have every name in `when`."""
    return Variant(
        name,
        [edit for part in parts for edit in part.edits],
        when=when,
        relies_on=[address for part in parts for address in part.relies_on],
        in_use=[claim for part in parts for claim in part.in_use],
        checks=[check for part in parts for check in part.checks],
    )
