import ast
from dataclasses import KW_ONLY, dataclass
from typing import cast

from patchkit.edits.base import SyntaxEdit
from patchkit.host.ast_walk import Run, statements
from patchkit.host.errors import refusal
from patchkit.syntax import blocks
from patchkit.syntax.branches import branches
from patchkit.syntax.guards import condition_of
from patchkit.syntax.mismatch import Mismatch, headline, shorten, superseded
from patchkit.syntax.search import Search, is_telling
from patchkit.syntax.snippet import Snippet, dedented, same
from patchkit.syntax.source import Source, Splice

_STAND_IN = "if 0:\n    pass\n"


@dataclass(frozen=True)
class AddBranch(SyntaxEdit):
    """Add `elif` branches, or an `else`, `after` or `before` a branch like `if ready: ...`.

    Given both, it outlives a change to one of them.
    """

    code: str
    _: KW_ONLY
    after: str | None = None
    before: str | None = None

    def validate(self) -> None:
        anchors = [Snippet(it).body[0] for it in (self.after, self.before) if it]
        if not anchors or not all(isinstance(it, ast.If) for it in anchors):
            raise refusal("AddBranch needs a neighbour", 'name one like after="if ready: ..."')
        if len(self._parsed().body) > 1 or (self._otherwise() and self.before):
            raise refusal(
                f"{shorten(self.code)!r} is not a branch for that place",
                "begin it with `elif` or `else`; an `else` goes after the last branch",
            )

    def describe(self) -> str:
        return f"add the branch `{dedented(self.code).splitlines()[0]}` in {self.where.label}"

    def splice(self, search: Search) -> Splice | None:
        source = search.source
        patterns = [Snippet(it) for it in (self.after, self.before) if it]
        pattern = next((it for it in patterns if len(search.runs(it)) == 1), patterns[0])
        anchor = cast(ast.If, search.only(search.runs(pattern), pattern).first)
        is_after = bool(self.after) and pattern is patterns[0]
        if self._is_there(anchor, is_after, search):
            return None
        return blocks.add_branches(
            source, anchor, "after" if is_after else "before", self._parsed()
        )

    def new_code(self) -> str:
        return self.code

    def unmoored(self) -> SyntaxEdit | None:
        return self.without_frames() if is_telling(self.after or self.before or "") else None

    def _parsed(self) -> Snippet:
        return Snippet(_STAND_IN + dedented(self.code))

    def _added(self) -> list[ast.If]:
        source = Source(self._parsed().text.encode())
        return branches(source, cast(ast.If, source.tree.body[0]))

    def _otherwise(self) -> list[ast.stmt]:
        return self._added()[-1].orelse

    def _is_there(self, anchor: ast.If, is_after: bool, search: Search) -> bool:
        ifs = (it.first for it in statements(search.scope) if isinstance(it.first, ast.If))
        chain = next(it for node in ifs if anchor in (it := branches(search.source, node)))
        others = search.runs(Snippet(self.before)) if self.before else []
        if others and not any(it.first in chain[chain.index(anchor) :] for it in others):
            raise Mismatch(
                "the two neighbours are no longer branches of one `if`", line=anchor.lineno
            )
        side = chain[chain.index(anchor) :] if is_after else chain[: chain.index(anchor)]
        there = []
        for new in self._added()[1:]:
            twin = next((it for it in chain if same(it.test, new.test)), None)
            if twin and not (same(twin.body, new.body) and twin in side):
                raise superseded(f"the branch `{headline(new)}`", twin, twin.lineno)
            if not twin and (rival := _rival(new, chain, anchor, is_after, others)):
                raise superseded(f"a branch for `{headline(new)}`", rival, rival.lineno)
            there.append(twin)
        if otherwise := self._otherwise():
            if anchor.orelse and not same(chain[-1].orelse, otherwise):
                raise superseded("a later branch", anchor.orelse[0], anchor.orelse[0].lineno)
            there.append(anchor if anchor.orelse else None)
        if any(there) and not all(there):
            raise superseded("a part of these branches", chain[0], chain[0].lineno)
        return all(there)


def _rival(
    new: ast.If, chain: list[ast.If], anchor: ast.If, is_after: bool, below: list[Run]
) -> ast.If | None:
    """An earlier branch that takes all of the new one's cases, or a like one at its place."""
    at, ours = chain.index(anchor) + is_after, condition_of(new.test)
    for link in chain[:at]:
        if (theirs := condition_of(link.test)).kind == "or" and ours in theirs.parts:
            return link
    ends = [run.first for run in below]
    stop = next((index for index, link in enumerate(chain) if link in ends), at)
    return next((link for link in chain[at:stop] if condition_of(link.test).extends(ours)), None)
