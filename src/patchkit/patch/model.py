"""A patch is data: edits, the trees that they are for, and what was proven of them."""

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
    """What was run, on which releases and hardware, and what was not."""

    releases: Sequence[str]
    hardware: str
    proven: Sequence[str]
    not_proven: Sequence[str] = ()


@dataclass(frozen=True)
class InUse:
    """Upstream must be able to choose each class in `hooks`, and none that lacks their changes.

    A hook is a class, or a method that a subclass must not replace. The choice is what the first of
    `chosen_in` that exists returns, or assigns to `into`. `given` settles conditions on the way.
    """

    hooks: Sequence[str]
    _: KW_ONLY
    chosen_in: Sequence[str]
    into: str = ""
    given: Mapping[str, bool] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        for addresses in (self.hooks, self.chosen_in):
            is_list = isinstance(addresses, list | tuple) and addresses
            if not (is_list and all(Address.parse(it).names for it in addresses)):
                raise refusal(
                    "InUse needs a list of hooks, and a list of places that choose among them",
                    'write InUse(["pkg.worker:Worker.run"], chosen_in=["pkg.main:make_worker"])',
                )

    @property
    def modules(self) -> list[str]:
        return [Address.parse(it).module for it in (*self.hooks, *self.chosen_in)]


@dataclass(frozen=True)
class Variant:
    """A patch's edits for the trees that have every name in `when`.

    `relies_on` lists upstream names that the new code uses. A tree that lacks one is refused.
    `upstream_has` says what such trees do by themselves; if that is all, there are no edits.
    `package` is needed only where the edits do not tell it.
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
                "give `when` a name that came with upstream's own change",
            )
        if not self.edits and not self.upstream_has:
            raise refusal("a patch has no edits", "give it `edits`, or `variants` that have them")
        object.__setattr__(self, "package", self._package())

    def _package(self) -> str:
        names = (Address.parse(it).package for it in (*self.when, *self.relies_on))
        named = {self.package, *names, *(edit.package for edit in self.edits)}
        packages = sorted(it for it in named if it)
        if len(packages) > 1:
            raise refusal(
                f"one variant addresses {' and '.join(packages)}", "give each package its own"
            )
        package, *others = packages or {edit.address.partition("/")[0] for edit in self.edits}
        if others or not package.isidentifier():
            raise refusal(
                "the patch does not tell which package it is for",
                'give it the name that is imported, as in package="vllm"',
            )
        return package


@dataclass(frozen=True)
class Patch:
    """A named change. Give it `edits`, or `variants`, of which the first that fits is used.

    `requires` and `conflicts` name other patches.
    """

    name: str
    summary: str = ""
    _: KW_ONLY
    description: str = ""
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

    def with_variant(self, variant: Variant, *, first: bool = False) -> "Patch":
        """A copy with one more variant. Edits that stood outside any are the variant "default"."""
        if any((it.name, it.package) == (variant.name, variant.package) for it in self.variants):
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
        if not all(isinstance(it, list | tuple) for it in (self.requires, self.conflicts)):
            raise refusal("`requires` or `conflicts` is not a list", 'write it as ["other-patch"]')
        for name in (self.name, *self.requires, *self.conflicts):
            if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name)):
                raise refusal(
                    f"{name!r:.60} cannot be a patch's name",
                    "use letters, digits, '-', '_' and '.'",
                )
        if self.name in (*self.requires, *self.conflicts):
            raise refusal(f"{self.name} requires or conflicts with itself", "name other patches")
        if both := sorted({*self.requires} & {*self.conflicts}):
            raise refusal(
                f"{self.name} requires {both[0]}, and conflicts with it", "keep one of them"
            )
