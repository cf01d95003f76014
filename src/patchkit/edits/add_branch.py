"""The edit that adds a branch to an `if` statement."""

import ast
from dataclasses import KW_ONLY, dataclass
from typing import cast

from patchkit.edits.base import SyntaxEdit
from patchkit.host.ast_walk import statements
from patchkit.host.errors import refusal
from patchkit.syntax import blocks
from patchkit.syntax.branches import branches
from patchkit.syntax.guards import condition_of
from patchkit.syntax.mismatch import Mismatch, headline, shorten, superseded
from patchkit.syntax.search import Search, is_distinctive
from patchkit.syntax.snippet import Snippet, dedented, same
from patchkit.syntax.source import Source, Splice

_STAND_IN = "if 0:\n    pass\n"  # an `elif` or `else` parses only below an `if`


@dataclass(frozen=True)
class AddBranch(SyntaxEdit):
    """Add `elif` branches, or an `else`, `after` or `before` a branch like `if ready: ...`.

    Given both, the edit still applies when one of them has changed.
    """

    code: str
    _: KW_ONLY
    after: str | None = None
    before: str | None = None

    def validate(self) -> None:
        anchors = [pattern.body[0] for pattern in self._patterns()]
        if not anchors or not all(isinstance(anchor, ast.If) for anchor in anchors):
            raise refusal(
                "AddBranch needs an existing branch to go beside",
                'pass `after` or `before`, as in after="if ready: ..."',
            )
        if len(self._parsed().body) > 1 or (self._else_block() and self.before):
            raise refusal(
                f"{shorten(self.code)!r} is not a branch that can go there",
                "begin it with `elif` or `else`; an `else` goes after the last branch",
            )

    def describe(self) -> str:
        return f"add the branch `{dedented(self.code).splitlines()[0]}` in {self.where.label}"

    def splice(self, search: Search) -> Splice | None:
        source = search.source
        patterns = self._patterns()
        unique = (pattern for pattern in patterns if len(search.ranges(pattern)) == 1)
        pattern = next(unique, patterns[0])
        anchor = cast(ast.If, search.only(search.ranges(pattern), pattern).first)
        is_after = bool(self.after) and pattern is patterns[0]
        if self._is_there(anchor, is_after, search):
            return None
        return blocks.add_branches(
            source, anchor, "after" if is_after else "before", self._parsed()
        )

    def new_code(self) -> str:
        return self.code

    def without_scope(self) -> SyntaxEdit | None:
        return self.without_frames() if is_distinctive(self.after or self.before or "") else None

    def _patterns(self) -> list[Snippet]:
        return [Snippet(text) for text in (self.after, self.before) if text]

    def _parsed(self) -> Snippet:
        return Snippet(_STAND_IN + dedented(self.code))

    def _added(self) -> list[ast.If]:
        """The stand-in `if`, and each new `elif`."""
        source = Source(self._parsed().text.encode())
        return branches(source, cast(ast.If, source.tree.body[0]))

    def _else_block(self) -> list[ast.stmt]:
        return self._added()[-1].orelse

    def _is_there(self, anchor: ast.If, is_after: bool, search: Search) -> bool:
        """Whether the branches are there already. Raises `Mismatch` if other code conflicts."""
        chain = _chain_with(anchor, search)
        position = chain.index(anchor)
        below = (
            [stmts.first for stmts in search.ranges(Snippet(self.before))] if self.before else []
        )
        if below and not any(branch in chain[position:] for branch in below):
            raise Mismatch(
                "`after` and `before` are no longer branches of one `if`", line=anchor.lineno
            )
        on_expected_side = chain[position:] if is_after else chain[:position]
        insert_at = position + 1 if is_after else position
        present = []
        for new in self._added()[1:]:
            existing = next((branch for branch in chain if same(branch.test, new.test)), None)
            if existing and not (same(existing.body, new.body) and existing in on_expected_side):
                raise superseded(f"the branch `{headline(new)}`", existing, existing.lineno)
            if not existing and (overlap := _overlapping_branch(new, chain, insert_at, below)):
                raise superseded(f"a branch for `{headline(new)}`", overlap, overlap.lineno)
            present.append(existing is not None)
        if else_block := self._else_block():
            if anchor.orelse and not same(chain[-1].orelse, else_block):
                raise superseded("a later branch", anchor.orelse[0], anchor.orelse[0].lineno)
            present.append(bool(anchor.orelse))
        if any(present) and not all(present):
            raise superseded("a part of these branches", chain[0], chain[0].lineno)
        return all(present)


def _chain_with(branch: ast.If, search: Search) -> list[ast.If]:
    """All the `if` and `elif` branches of the statement that has this one."""
    ifs = (stmts.first for stmts in statements(search.scope) if isinstance(stmts.first, ast.If))
    chains = (branches(search.source, node) for node in ifs)
    return next(chain for chain in chains if branch in chain)


def _overlapping_branch(
    new: ast.If, chain: list[ast.If], insert_at: int, below: list[ast.stmt]
) -> ast.If | None:
    """Find a branch above that takes all of the new one's cases, or a similar one at its place."""
    ours = condition_of(new.test)
    for branch in chain[:insert_at]:
        theirs = condition_of(branch.test)
        if theirs.kind == "or" and ours in theirs.parts:
            return branch
    stop = next((index for index, branch in enumerate(chain) if branch in below), insert_at)
    for branch in chain[insert_at:stop]:
        if condition_of(branch.test).extends(ours):
            return branch
    return None
