"""The branches that an `if` gained."""

import ast
from collections.abc import Iterator
from contextlib import suppress

from patchkit.authoring.derive.align import Pair, align, gaps
from patchkit.authoring.derive.patterns import header
from patchkit.authoring.derive.quoting import quoted_lines
from patchkit.authoring.derive.site import Site, Unplaceable, statements_of
from patchkit.edits.add_branch import AddBranch
from patchkit.host.errors import PatchkitError
from patchkit.syntax.resemblance import shared_words
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import last_line


def pair_branches(site: Site, old: list[ast.If], new: list[ast.If]) -> list[Pair]:
    def likeness(a: int, b: int) -> float:
        texts = (site.old.code(old[a].body[0]), site.new.code(new[b].body[0]))
        tests = (site.old.code(old[a].test), site.new.code(new[b].test))
        return 0.01 + shared_words(*texts) + shared_words(*tests)

    keys = [ast.dump(it.test) for it in old], [ast.dump(it.test) for it in new]
    pairs = align(*keys, likeness)
    if len(pairs) < len(old) or (old[-1].orelse and not new[-1].orelse):
        raise Unplaceable
    return pairs


def branch_edits(
    site: Site, old: list[ast.If], new: list[ast.If], pairs: list[Pair]
) -> Iterator[AddBranch]:
    # An `else` counts as one more branch.
    has_else = bool(old[-1].orelse), bool(new[-1].orelse)
    pairs = pairs + [(len(old), len(new))] * has_else[0]
    for gap in gaps(pairs, len(old) + has_else[0], len(new) + has_else[1]):
        index, added = gap.old.start, new[gap.new.start : gap.new.stop]
        first = added[0].lineno if added else last_line(new[-1].body[-1]) + 1
        while site.new.lines[first - 1].strip()[:1] in ("", "#"):
            first += 1
        last = last_line(new[-1] if gap.new.stop > len(new) else added[-1].body[-1])
        code = quoted_lines(site.new, first, last, new[:1])
        neighbours = [old[it] if 0 <= it < len(old) else None for it in (index - 1, index)]
        yield _placed(site, code if code.startswith("el") else f"el{code}", neighbours)
        site.note_added([added[0].test, added[-1].body[-1]] if added else new[-1].orelse)


def _placed(site: Site, code: str, neighbours: list[ast.If | None]) -> AddBranch:
    patterns = [header(site.old, it) if it else None for it in neighbours]
    after, before = (
        pattern if pattern and len(site.matches(pattern, statements_of, ()).old) == 1 else None
        for pattern in patterns
    )
    everywhere = (statements_of(site.around(), Snippet(text)) for text in (after, before) if text)
    stay = any(len(found) > 1 for found in everywhere)
    with suppress(PatchkitError):
        return AddBranch(str(site), code, after=after, before=before, **site.aim(stay=stay))
    raise Unplaceable
