"""A patch is data: edits, the trees that they are for, and what was proven of them."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from patchkit.edits.base import Edit
from patchkit.errors import refusal
from patchkit.patch.script import read_script
from patchkit.syntax.address import Address


@dataclass(frozen=True)
class Check:
    """Code that runs in the serving interpreter once `module` has imported. It fails by raising."""

    claim: str
    module: str
    source: Path | str

    def __post_init__(self) -> None:
        Address.parse(self.module)
        read_script(self.source)


@dataclass(frozen=True)
class Evidence:
    """What was run, on which releases and hardware, and what was not."""

    releases: Sequence[str]
    hardware: str
    proven: Sequence[str]
    not_proven: Sequence[str] = ()


@dataclass(frozen=True)
class Variant:
    """A patch's edits for the trees that have every name in `when`.

    `relies_on` lists upstream names that the new code uses. A tree that lacks one is refused.
    """

    name: str
    edits: Sequence[Edit]
    _: KW_ONLY
    when: Sequence[str] = ()
    relies_on: Sequence[str] = ()
    checks: Sequence[Check] = ()
    follow_moves: bool = False

    def __post_init__(self) -> None:
        for edit in self.edits:
            if not isinstance(edit, Edit):
                raise refusal(
                    f"{edit!r} is not an edit",
                    "list edits only; a CSTTransformer goes in as Transform(address, transformer)",
                )
        if not self.edits:
            raise refusal("a patch has no edits", "give it `edits`, or `variants` that have them")
        addresses = (*(edit.address for edit in self.edits), *self.when, *self.relies_on)
        packages = sorted({Address.parse(address).package for address in addresses})
        if len(packages) > 1:
            raise refusal(
                f"one variant addresses {' and '.join(packages)}", "give each package its own"
            )

    @property
    def package(self) -> str:
        return self.edits[0].where.package


@dataclass(frozen=True)
class Patch:
    """A named change. Give it `edits`, or `variants`, of which the first that fits is used."""

    name: str
    summary: str = ""
    _: KW_ONLY
    description: str = ""
    edits: Sequence[Edit] = ()
    relies_on: Sequence[str] = ()
    checks: Sequence[Check] = ()
    follow_moves: bool = False
    variants: Sequence[Variant] = ()
    evidence: Sequence[Evidence] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]*", self.name):
            raise refusal(
                f"{self.name!r} cannot be a patch's name", "use letters, digits, '-', '_' and '.'"
            )
        if not self.variants:
            only = Variant(
                "default",
                self.edits,
                relies_on=self.relies_on,
                checks=self.checks,
                follow_moves=self.follow_moves,
            )
            object.__setattr__(self, "variants", (only,))
        elif self.edits or self.relies_on or self.checks or self.follow_moves:
            raise refusal(
                f"{self.name} has variants, and edits or checks outside them",
                "move them into the variants",
            )

    @property
    def packages(self) -> list[str]:
        return list(dict.fromkeys(variant.package for variant in self.variants))
