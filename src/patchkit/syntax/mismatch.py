"""The errors for an edit that does not fit a file."""

import ast
import copy
from collections.abc import Callable, Iterable, Sequence
from difflib import SequenceMatcher

from patchkit.syntax.source import MAX_DEPTH, SIMPLIFY, TOO_DEEP, LimitExceeded, is_too_deep, parse

_WIDTH = 100
_COMPARED = 300
_NOT_FOUND = "anchor not found in "
PORT_THE_PATCH = (
    "use a release that the patch is for (see `patchkit show`), or port it with `patchkit rebase`"
)


class Mismatch(Exception):
    """An edit does not fit. The planner adds the patch and the file."""

    def __init__(
        self, cause: str, *details: str, line: int | None = None, next_step: str = PORT_THE_PATCH
    ) -> None:
        super().__init__(cause)
        self.cause, self.details, self.line, self.next_step = cause, details, line, next_step


class ConflictAtPlace(Mismatch):
    """The edit's place was found but has a conflict, so the edit is not tried elsewhere."""


class Superseded(ConflictAtPlace):
    """Upstream already has the name, value or effect that an edit adds."""


class InvalidEdit(Mismatch):
    """The edit cannot be made as it is written, whatever upstream has done."""


class NotFound(Mismatch):
    """An anchor is missing. `explain` looks for the nearest code, which reads the whole scope.

    It is called when `details` or `line` is read, since most of these errors only lead to a retry.
    """

    def __init__(self, within: str, explain: Callable[[], Mismatch]) -> None:
        self.cause, self.next_step, self._explain = _NOT_FOUND + within, PORT_THE_PATCH, explain
        self.args = (self.cause,)

    def __getattr__(self, name: str) -> object:
        if name not in ("details", "line"):
            raise AttributeError(name)
        explained = self._explain()
        self.details, self.line = explained.details, explained.line
        return getattr(self, name)


class LeftOut(Exception):
    """An edit has no place in this tree, and the patch works without it. The text says why."""


def missing(sought: str, within: str, candidates: Iterable[tuple[str, int]]) -> Mismatch:
    """Return the error for no match. `candidates` are the existing texts, with their lines."""
    text, line = _nearest(sought[:_COMPARED], candidates)
    nearest = f"{shorten(text)} (line {line})" if text else "nothing of that kind is there"
    return Mismatch(
        _NOT_FOUND + within,
        f"sought: {shorten(sought)}",
        f"nearest: {nearest}",
        line=line,
    )


def _nearest(sought: str, candidates: Iterable[tuple[str, int]]) -> tuple[str, int | None]:
    matcher = SequenceMatcher(b=sought, autojunk=False)
    nearest: tuple[str, int | None] = ("", None)
    best = -1.0
    for text, line in candidates:
        # A pattern leaves its tail open, so a long candidate must not lose for being long.
        matcher.set_seq1(text[: len(sought) + 10])
        if matcher.quick_ratio() > best and matcher.ratio() > best:
            best, nearest = matcher.ratio(), (text, line)
    return nearest


def ambiguous(sought: str, within: str, found: Sequence[ast.stmt | ast.expr]) -> Mismatch:
    """Return the error for several matches."""
    more = [f"found: {len(found) - 5} more"] if len(found) > 5 else []
    return ConflictAtPlace(
        f"anchor matches {len(found)} places in {within}",
        f"sought: {shorten(sought)}",
        *(f"found: {shorten(headline(node))} (line {node.lineno})" for node in found[:5]),
        *more,
        line=found[0].lineno,
        next_step="remove the duplicate from the tree, or give the edit a narrower anchor",
    )


def superseded(name: str, found: ast.AST, line: int) -> Mismatch:
    return Superseded(
        f"{name} is already there, with other content",
        f"found: {shorten(headline(found))}",
        line=line,
        next_step="if upstream has this now, drop the patch; if it is a hand edit, undo it first",
    )


def too_deep(line: int | None = None) -> Mismatch:
    return InvalidEdit(TOO_DEEP, line=line, next_step=SIMPLIFY)


def unreadable(reader: str, why: str) -> Mismatch:
    return InvalidEdit(
        f"{reader} cannot read the code: {why}",
        next_step="write the new code another way, or use ReplaceText",
    )


def parse_piece(code: str) -> ast.Module:
    """Parse code that an edit adds or rewrites. It must be shallow enough for libcst."""
    try:
        tree = parse(code)
    except LimitExceeded:
        raise too_deep() from None
    except SyntaxError as error:
        raise unreadable("Python", error.msg) from None
    if len(code) > MAX_DEPTH and is_too_deep(tree):
        raise too_deep()
    return tree


def headline(node: ast.AST) -> str:
    """Return a node's first line, as `ast.unparse` writes it."""
    if isinstance(node, ast.stmt) and hasattr(node, "body"):  # skip the blocks, for speed
        node = copy.copy(node)
        vars(node).update(body=[ast.Pass()], orelse=[], handlers=[], finalbody=[])
    lines = ast.unparse(node).strip().splitlines()
    return next(line for line in lines if not line.startswith("@"))


def shorten(code: str) -> str:
    text = " ".join(code.split())
    return text if len(text) <= _WIDTH else text[: _WIDTH - 3] + "..."
