"""What every edit has in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from patchkit.errors import refusal
from patchkit.syntax.address import Address
from patchkit.syntax.blocks import Side
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import Source, Splice


@dataclass(frozen=True)
class Edit(ABC):
    """One change to one module, at `package.module` or `package.module:Qualified.name`."""

    address: str

    def __post_init__(self) -> None:
        Address.parse(self.address)
        self.validate()

    @property
    def where(self) -> Address:
        return Address.parse(self.address)

    @property
    def package(self) -> str | None:
        """None for a file that lies outside any package."""
        return self.where.package

    @property
    def subject(self) -> str:
        """The module or the file that is changed."""
        return self.where.module

    @abstractmethod
    def validate(self) -> None:
        """Refuse arguments that no file could satisfy, so that they show when the patch loads."""

    @abstractmethod
    def describe(self) -> str:
        """What the edit does, in a line."""


@dataclass(frozen=True)
class SyntaxEdit(Edit):
    """An edit of a module that exists.

    `within` narrows the scope to what a pattern matches, or several patterns in turn. `stay` says
    that other code looks like this edit's, so that it must not follow code that seems to move.
    """

    _: KW_ONLY
    within: str | Sequence[str] = ()
    stay: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for step in self.steps:
            Snippet(step)

    @property
    def steps(self) -> Sequence[str]:
        return [self.within] if isinstance(self.within, str) else self.within

    def search(self, source: Source) -> Search:
        return Search(source, self.where, self.steps)

    def unmoored(self) -> "SyntaxEdit | None":
        """The edit as it can be sought in a wider scope. None if only its scope places it."""
        return None

    def witnessed(self) -> "SyntaxEdit | None":
        """The edit as it fits only a scope that shows, by its code, that it is the one meant."""
        return self.unmoored()

    @abstractmethod
    def splice(self, search: Search) -> Splice | None:
        """The change to make, or None if it is already there. Raises `Mismatch`."""

    def looks_done(self, search: Search) -> bool:
        """Whether the file is as this edit would have left it, where that proves nothing alone."""
        return False

    def sought(self) -> str:
        """Text with every word that decides whether and where the edit fits."""
        return " ".join(str(value) for name, value in vars(self).items() if name != "address")

    def old_code(self) -> str:
        """The code that the edit changes or takes away."""
        return ""

    def new_code(self) -> str:
        """The code that the edit brings."""
        return ""


def neighbour(after: str | None, before: str | None) -> tuple[Side, str] | None:
    """Which side of which anchor an edit's `after` and `before` arguments mean."""
    if after is not None and before is not None:
        raise refusal("an edit has both `after` and `before`", "keep one of them")
    if after is not None:
        return "after", after
    return None if before is None else ("before", before)
