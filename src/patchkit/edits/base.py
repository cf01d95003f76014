"""What every edit has in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TypeVar

from patchkit.host.ast_walk import COMPOUND
from patchkit.host.errors import refusal
from patchkit.syntax.address import Address
from patchkit.syntax.blocks import Side
from patchkit.syntax.branches import Headers
from patchkit.syntax.control_flow import read_past
from patchkit.syntax.guards import guards_of
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import Source, Splice

_Self = TypeVar("_Self", bound="SyntaxEdit")
_NOT_SOUGHT = ("address", "under", "past", "repeats")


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

    `under` has every header above the place, and the edit is made in no other branch. `within`
    narrows the scope to what a pattern matches, or several patterns in turn.

    Two flags say that other code looks like this edit's. With `stay` it does not follow code that
    seems to move to another scope, and with `exact` it does not follow a guard that seems extended.
    """

    _: KW_ONLY
    under: Sequence[str] | None = None
    within: str | Sequence[str] = ()
    stay: bool = False
    exact: bool = False
    past: Sequence[str] | None = None
    """The checks, nested exits, `try` bodies and decorators above the place, which `under` lacks.

    With it, the edit is refused where upstream has changed them or added an exit to other code.
    """
    repeats: int | None = None
    """How many statements already have an effect or value of the new code. More are refused."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for step in self.steps:
            Snippet(step)
        guards_of(self.headers or ())
        if self.past is not None:
            object.__setattr__(self, "past", list(headers_given(self.past, "past")))
            read_past(tuple(self.past))

    @property
    def headers(self) -> Headers | None:
        return None if self.under is None else headers_given(self.under)

    @property
    def steps(self) -> Sequence[str]:
        return [self.within] if isinstance(self.within, str) else self.within

    def search(self, source: Source) -> Search:
        return Search(source, self.where, self.steps, self.headers)

    def without_frames(self: _Self) -> _Self:
        """Less the steps of `within` that name a statement. Those that name a branch stay."""
        steps = [step for step in self.steps if isinstance(Snippet(step).body[0], COMPOUND)]
        return replace(self, within=steps)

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
        values = (value for name, value in vars(self).items() if name not in _NOT_SOUGHT)
        return " ".join(map(str, values))

    def old_code(self) -> str:
        """The code that the edit changes or takes away."""
        return ""

    def new_code(self) -> str:
        """The code that the edit brings."""
        return ""


def headers_given(under: Sequence[str], keyword: str = "under") -> Headers:
    headers = [under] if isinstance(under, str) else under
    if not (isinstance(headers, Sequence) and all(isinstance(text, str) for text in headers)):
        raise refusal(f"{keyword}={under!r} is not a list of headers", 'write it like ["if ready"]')
    return tuple(headers)


def neighbour(after: str | None, before: str | None) -> tuple[Side, str] | None:
    """Which side of which anchor an edit's `after` and `before` arguments mean."""
    if after is not None and before is not None:
        raise refusal("an edit has both `after` and `before`", "keep one of them")
    if after is not None:
        return "after", after
    return None if before is None else ("before", before)
