"""Releases as users name them: `sglang`, `sglang==0.5.9` or `sglang>=0.5.9,<0.5.14`."""

from collections.abc import Sequence
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from patchkit.host.errors import PatchkitError, refusal
from patchkit.snapshots.lock import Pin, in_order, pin_named, pins


@dataclass(frozen=True)
class Range:
    package: str
    versions: SpecifierSet

    @classmethod
    def parse(cls, text: str) -> "Range":
        try:
            requirement = Requirement(text)
            is_plain = not (requirement.url or requirement.marker or requirement.extras)
            if is_plain and requirement.name[0].isalpha():  # to pip, a bare 0.5.9 is a name
                pin = pin_named(requirement.name)
                return cls(pin.package if pin else requirement.name.lower(), requirement.specifier)
        except InvalidRequirement:
            pass
        raise refusal(
            f"{text!r} is not a release or a range",
            "write it as for pip: sglang, sglang==0.5.9 or 'sglang>=0.5.9,<0.5.14'",
        )

    def __str__(self) -> str:
        return f"{self.package}{self.versions}"

    @property
    def exact(self) -> Version | None:
        """The version, if the range names exactly one."""
        named = (specifier.version for specifier in self.versions if specifier.operator == "==")
        return next((Version(version) for version in named if not version.endswith("*")), None)

    def has(self, package: str, version: str) -> bool:
        # For pip, ==0.5.9 also matches 0.5.9+3.gabc, but here that is a commit after the release.
        return (
            package == self.package
            and self.versions.contains(version, prereleases=True)
            and self.exact in (None, Version(version))
        )


def covers(ranges: Sequence[Range], package: str, version: str) -> bool:
    """Return whether a release is in any of the ranges. An empty list matches every release."""
    return not ranges or any(wanted.has(package, version) for wanted in ranges)


def require_pinned(ranges: Sequence[Range], known: Sequence[Pin]) -> None:
    for wanted in ranges:
        if not any(wanted.has(pin.package, pin.version) for pin in known):
            raise _not_pinned(wanted, known)


def pinned(*texts: str) -> list[Pin]:
    """Return the pinned releases in these ranges, sorted. Raise if a range has none."""
    ranges, known = [Range.parse(text) for text in texts], in_order(pins())
    require_pinned(ranges, known)
    return [pin for pin in known if covers(ranges, pin.package, pin.version)]


def _not_pinned(wanted: Range, known: Sequence[Pin]) -> PatchkitError:
    packages: dict[str, list[Pin]] = {}
    for pin in known:
        packages.setdefault(pin.package, []).append(pin)
    example = wanted if wanted.versions else f"{wanted}==VERSION"
    return refusal(
        f"{wanted} is not a pinned release"
        if wanted.exact
        else f"no pinned release matches {wanted}",
        f"`patchkit snapshot list` shows them, and `patchkit snapshot add '{example}'` pins more",
        *(
            f"pinned: {name} {group[0].version} to {group[-1].version}"
            for name, group in packages.items()
        ),
    )
