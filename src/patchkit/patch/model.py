"""The `Patch` model: edits, the trees that they apply to, and how they were tested."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path

from patchkit.edits.base import Edit
from patchkit.edits.files import read_script
from patchkit.host.errors import refusal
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
    """What was tested, on which releases and hardware, and what was not."""

    releases: Sequence[str]
    hardware: str
    proven: Sequence[str]
    not_proven: Sequence[str] = ()


@dataclass(frozen=True)
class InUse:
    """A check that upstream still uses the classes that a patch edits.

    Each of `hooks` is an edited class, or an edited method that a subclass must not override. The
    first function in `chosen_in` that exists selects a class, by returning it or by assigning it to
    `into`. It must be able to select every hook, and no class that lacks the edits. `given` fixes
    the value of conditions in that function, as in `{"args.is_eagle()": True, "args.is_*()":
    False}`, where the first match counts. Both branches of any other condition are followed.
    """

    hooks: Sequence[str]
    _: KW_ONLY
    chosen_in: Sequence[str]
    into: str = ""
    given: Mapping[str, bool] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        for addresses in (self.hooks, self.chosen_in):
            is_list = isinstance(addresses, list | tuple) and addresses
            if not (is_list and all(Address.parse(address).names for address in addresses)):
                raise refusal(
                    "InUse needs a list of hooks, and a list of functions that select one",
                    'write InUse(["pkg.worker:Worker.run"], chosen_in=["pkg.main:make_worker"])',
                )

    @property
    def modules(self) -> list[str]:
        return [Address.parse(address).module for address in (*self.hooks, *self.chosen_in)]


@dataclass(frozen=True)
class Variant:
    """A patch's edits for the trees that define every name in `when`.

    `relies_on` lists upstream names that the new code uses; a tree that lacks one is refused.
    `upstream_has` describes the part of the change that such trees already have; if that is the
    whole change, `edits` is empty. `package` is needed only if the edits do not imply it.
    """

    name: str
    edits: Sequence[Edit]
    _: KW_ONLY
    when: Sequence[str] = ()
    upstream_has: str = ""
    relies_on: Sequence[str] = ()
    in_use: Sequence[InUse] = ()
    checks: Sequence[Check] = ()
    follow_moves: bool = False
    package: str = ""

    def __post_init__(self) -> None:
        for edit in self.edits:
            if not isinstance(edit, Edit):
                raise refusal(
                    f"{edit!r} is not an edit",
                    "list edits only; a CSTTransformer goes in as Transform(address, transformer)",
                )
        if self.upstream_has and not self.when:
            raise refusal(
                f"the variant {self.name!r} has `upstream_has`, and no `when`",
                "set `when` to a name that upstream's own change introduced",
            )
        if not self.edits and not self.upstream_has:
            raise refusal("a patch has no edits", "give it `edits`, or `variants` that have them")
        object.__setattr__(self, "package", self._infer_package())

    def edits_except(self, replaced: Mapping[int, str]) -> list[Edit]:
        """Return the edits that a port of this variant shares with it.

        `replaced` has the index and the address of each edit to leave out. The address shows
        whether the index is still right.
        """
        for index, address in replaced.items():
            if index >= len(self.edits) or self.edits[index].address != address:
                raise refusal(
                    f"edit {index} of the variant {self.name!r} is no longer the one of {address}",
                    "correct the index in `edits_except`; it counts from 0",
                )
        return [edit for index, edit in enumerate(self.edits) if index not in replaced]

    def _infer_package(self) -> str:
        names = (Address.parse(name).package for name in (*self.when, *self.relies_on))
        named = {self.package, *names, *(edit.package for edit in self.edits)}
        packages = sorted(name for name in named if name)
        if len(packages) > 1:
            raise refusal(
                f"one variant addresses {' and '.join(packages)}",
                "use one variant for each package",
            )
        package, *others = packages or {edit.address.partition("/")[0] for edit in self.edits}
        if others or not package.isidentifier():
            raise refusal(
                "cannot tell which package the patch is for",
                'add its import name, as in package="vllm"',
            )
        return package


@dataclass(frozen=True)
class Patch:
    """A named change to a package.

    Give it either `edits`, or `variants`, of which the first that matches the tree is used.
    `requires` and `conflicts` name other patches. `patchkit show` prints the first paragraph of
    `description`, and the lines of `usage` as they are written.
    """

    name: str
    summary: str = ""
    _: KW_ONLY
    description: str = ""
    usage: str = ""
    edits: Sequence[Edit] = ()
    relies_on: Sequence[str] = ()
    in_use: Sequence[InUse] = ()
    checks: Sequence[Check] = ()
    follow_moves: bool = False
    package: str = ""
    variants: Sequence[Variant] = ()
    requires: Sequence[str] = ()
    conflicts: Sequence[str] = ()
    evidence: Sequence[Evidence] = ()

    def __post_init__(self) -> None:
        self._check_names()
        if not self.variants:
            only = Variant(
                "default",
                self.edits,
                relies_on=self.relies_on,
                in_use=self.in_use,
                checks=self.checks,
                follow_moves=self.follow_moves,
                package=self.package,
            )
            object.__setattr__(self, "variants", (only,))
        elif any(
            (self.edits, self.relies_on, self.in_use, self.checks, self.follow_moves, self.package)
        ):
            raise refusal(
                f"{self.name} has variants, and edits or checks outside them",
                "move them into the variants",
            )

    @property
    def packages(self) -> list[str]:
        return list(dict.fromkeys(variant.package for variant in self.variants))

    def evidence_for(self, package: str) -> list[Evidence]:
        """Return the entries of `evidence` that name a release of the package."""
        return [
            entry
            for entry in self.evidence
            if any(release.startswith(f"{package}==") for release in entry.releases)
        ]

    def with_variant(self, variant: Variant, *, first: bool = False) -> "Patch":
        """Return a copy with one more variant. Top-level edits become the variant "default"."""
        if any(
            (other.name, other.package) == (variant.name, variant.package)
            for other in self.variants
        ):
            raise refusal(
                f"{self.name} has a variant {variant.name!r} already", "rename one of them"
            )
        variants = [variant, *self.variants] if first else [*self.variants, variant]
        return replace(
            self,
            variants=variants,
            edits=(),
            relies_on=(),
            in_use=(),
            checks=(),
            follow_moves=False,
            package="",
        )

    def _check_names(self) -> None:
        if not all(isinstance(names, list | tuple) for names in (self.requires, self.conflicts)):
            raise refusal("`requires` or `conflicts` is not a list", 'write it as ["other-patch"]')
        for name in (self.name, *self.requires, *self.conflicts):
            if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name)):
                raise refusal(
                    f"{name!r:.60} is not a valid patch name",
                    "use letters, digits, '-', '_' and '.'",
                )
        if self.name in (*self.requires, *self.conflicts):
            raise refusal(f"{self.name} requires or conflicts with itself", "name other patches")
        if both := sorted({*self.requires} & {*self.conflicts}):
            raise refusal(
                f"{self.name} requires {both[0]}, and conflicts with it", "keep one of them"
            )
