"""The base classes of all edits."""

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
        """The package that the edit changes, or None if the address does not tell."""
        return self.where.package

    @property
    def subject(self) -> str:
        """The module or the file that is changed."""
        return self.where.module

    @abstractmethod
    def validate(self) -> None:
        """Check the arguments, so that a mistake is reported when the patch is loaded."""

    @abstractmethod
    def describe(self) -> str:
        """Describe the edit in one line."""


@dataclass(frozen=True)
class SyntaxEdit(Edit):
    """An edit of an existing module, which finds its place by syntax.

    `under` lists the headers of the blocks that lead to the place, and the edit is made in no other
    branch. `within` narrows the search to what a pattern matches, or several patterns in turn.

    Two flags are for code that has look-alikes. With `stay`, the edit does not follow its code to
    another scope. With `exact`, it does not follow its code to a condition that was extended.
    """

    _: KW_ONLY
    under: Sequence[str] | None = None
    within: str | Sequence[str] = ()
    stay: bool = False
    exact: bool = False
    past: Sequence[str] | None = None
    """The checks, nested exits, `try` bodies and decorators above the place, which `under` lacks.

    They are written as in `["assert a", "if b and c: return", "try: import flashinfer",
    "@half.register(int)"]`, and `# patched` marks one that the patch itself changes. The edit is
    refused where upstream has changed them or added an exit to other code.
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
        """The patterns of `within`, as a list."""
        return [self.within] if isinstance(self.within, str) else self.within

    def search(self, source: Source) -> Search:
        return Search(source, self.where, self.steps, self.headers)

    def without_frames(self: _Self) -> _Self:
        """Return the edit with only those patterns of `within` that name a block."""
        steps = [step for step in self.steps if isinstance(Snippet(step).body[0], COMPOUND)]
        return replace(self, within=steps)

    def without_scope(self) -> "SyntaxEdit | None":
        """Return a form of the edit that is safe to try in a wider scope, or None if none is."""
        return None

    def with_strict_anchor(self) -> "SyntaxEdit | None":
        """Return a form of the edit that needs all its anchors, to try in a renamed scope."""
        return self.without_scope()

    @abstractmethod
    def splice(self, search: Search) -> Splice | None:
        """Return the change to the file's text, or None if it is already there.

        Raises `Mismatch` if the edit does not fit.
        """

    def looks_done(self, search: Search) -> bool:
        """Whether the file looks as if the edit was made. This is a hint, and not proof."""
        return False

    def sought(self) -> str:
        """Return a text with every word that the edit searches for."""
        values = (value for name, value in vars(self).items() if name not in _NOT_SOUGHT)
        return " ".join(map(str, values))

    def old_code(self) -> str:
        """The code that the edit changes or removes."""
        return ""

    def new_code(self) -> str:
        """The code that the edit adds."""
        return ""


def headers_given(under: Sequence[str], keyword: str = "under") -> Headers:
    """Check an argument that is one header or a list of them, and return it as a tuple."""
    headers = [under] if isinstance(under, str) else under
    if not (isinstance(headers, Sequence) and all(isinstance(text, str) for text in headers)):
        raise refusal(f"{keyword}={under!r} is not a list of headers", 'write it like ["if ready"]')
    return tuple(headers)


def side_and_anchor(after: str | None, before: str | None) -> tuple[Side, str] | None:
    """Return the side and the anchor, for an edit that takes `after` or `before` but not both."""
    if after is not None and before is not None:
        raise refusal("an edit has both `after` and `before`", "keep one of them")
    if after is not None:
        return "after", after
    return None if before is None else ("before", before)
