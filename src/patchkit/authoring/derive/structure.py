"""Which statement of a block became which, and edits for a changed structure.

An `if` may have gained branches, a function may have been split in two, and statements may have
been wrapped in a new block.
"""

import ast
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from patchkit.authoring.derive.patterns import header, outlines, quoted, quoted_lines
from patchkit.authoring.derive.site import (
    Aim,
    Pair,
    Site,
    Spot,
    Unplaceable,
    align,
    anchors_of,
    gaps,
    statements_of,
)
from patchkit.authoring.derive.values import has_the_same_frame
from patchkit.edits.add_branch import AddBranch
from patchkit.edits.split import Split
from patchkit.edits.wrap import Wrap
from patchkit.host.ast_walk import (
    COMPOUND,
    Definition,
    Function,
    Run,
    bound_names,
    child_blocks,
    is_docstring,
    statements,
)
from patchkit.host.errors import PatchkitError
from patchkit.syntax.blocks import top_line
from patchkit.syntax.branches import is_elif
from patchkit.syntax.imports import is_like
from patchkit.syntax.search import ALIKE, shared_words
from patchkit.syntax.snippet import Snippet, same, same_header
from patchkit.syntax.source import Source, last_line


def pair_up(site: Site, old: list[ast.stmt], new: list[ast.stmt]) -> list[Pair]:
    keys = [_key(site.old, it) for it in old], [_key(site.new, it) for it in new]
    return align(*keys, lambda a, b: _likeness(site, old[a], new[b]))


def is_kept(site: Site, old: ast.stmt, new: ast.stmt) -> bool:
    """Whether a pair needs no edit of its code. Docstrings are seen to last, with the comments."""
    if is_docstring(old) or _text(site.old, old) == _text(site.new, new):
        return True
    return not isinstance(old, COMPOUND) and same(old, new)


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


class Halves(NamedTuple):
    """`pairs` index the old function's body, and the two new bodies as one."""

    old: Function
    first: Function
    second: Function
    pairs: list[Pair]

    @property
    def joined(self) -> list[ast.stmt]:
        return self.first.body + self.second.body


def split_functions(site: Site, old: list[ast.stmt], new: list[ast.stmt]) -> Iterator[Halves]:
    known = {name: it for it in old for name in bound_names(it)}
    for first, second in pairwise(new):
        if not (isinstance(first, Function) and isinstance(second, Function)):
            continue
        was, is_coarse = known.get(first.name), site.inside(first.name).address.names in site.coarse
        if second.name in known or not isinstance(was, Function) or is_coarse:
            continue
        if len(site.new.code(first)) < len(site.old.code(was)) + len(site.new.code(second)):
            pairs = pair_up(site, was.body, first.body + second.body)
            moved = (site.old.code(was.body[a]) for a, b in pairs if b >= len(first.body))
            if 2 * sum(map(len, moved)) > len(site.new.code(second)):
                yield Halves(was, first, second, pairs)


def spots_beside(site: Site, halves: Halves) -> tuple[list[Spot], Spot]:
    """What else came and went in the body, and the spot where it is cut."""
    old, new, cut = halves.old.body, halves.joined, len(halves.first.body)
    spots = [Spot.of(site, old, new, gap) for gap in gaps(halves.pairs, len(old), len(new))]
    for spot in spots:
        if spot.new.start < cut <= spot.new.stop and not spot.removed:
            return [it for it in spots if it is not spot], spot
    raise Unplaceable


def split(spot: Spot, halves: Halves) -> Split:
    site, new, cut, second = spot.site, spot.site.new, len(halves.first.body), halves.second
    assert spot.below
    pattern, aim = site.locate(site.lasting(*spot.below), anchors_of, spot.below[1])
    ending = spot.code(Run(spot.new.block, spot.new.start, cut))
    below = top_line(new, Run.at(second.body, spot.new.stop - cut))
    head = quoted_lines(new, new.first_line(second), below - 1, [second])
    with suppress(PatchkitError):
        return Split(str(site), pattern, ending=ending, into=f"{head}\n{new.indent_unit}...", **aim)
    raise Unplaceable


class Nesting(NamedTuple):
    """`pairs` index the old block and `inner`."""

    inner: list[ast.stmt]
    pairs: list[Pair]


def nesting(spot: Spot) -> Nesting:
    """The new block that has most of the old statements."""
    owners = (it.first for it in statements(ast.Module(spot.added, []), nested=False))
    blocks = [
        block for it in owners if not isinstance(it, Definition) for block in child_blocks(it)
    ]
    options = (
        Nesting(it, pair_up(spot.site, spot.removed, it))
        for it in blocks
        if not is_elif(spot.site.new, it[0])
    )

    def weight(option: Nesting) -> int:
        return sum(len(spot.site.old.code(spot.removed[a])) for a, _ in option.pairs)

    best = max(options, key=weight, default=None)
    if not best or not best.pairs:
        raise Unplaceable
    return Nesting(best.inner, [(a + spot.old.start, b) for a, b in best.pairs])


def wrap(spot: Spot, nested: Nesting) -> Wrap:
    """It is made after the edits of the statements that it wraps."""
    site = spot.site
    inside = Run(nested.inner, nested.pairs[0][1], nested.pairs[-1][1] + 1)
    pattern, aim = _wrapped(spot, nested)
    top, bottom = spot.new_lines()
    lines = quoted_lines(site.new, top, bottom, spot.added).split("\n")
    start, stop = site.new.first_line(inside.first) - top, last_line(inside.last) + 1 - top
    indent = lines[start][: len(lines[start]) - len(lines[start].lstrip())]
    site.note_added(spot.added)
    try:
        into = "\n".join([*lines[:start], f"{indent}...", *lines[stop:]])
        return Wrap(str(site), pattern, into, **aim)
    except PatchkitError:
        raise Unplaceable from None


def _key(source: Source, node: ast.stmt) -> str:
    return f"{type(node)} {node.name}" if isinstance(node, Definition) else _text(source, node)


def _text(source: Source, node: ast.stmt) -> str:
    return source.code(node).replace("\n" + source.indent(node.lineno), "\n")


def _likeness(site: Site, old: ast.stmt, new: ast.stmt) -> float:
    """Above 0 only where edits finer than a replacement could come of it."""
    if type(old) is not type(new) or isinstance(old, Definition):
        return 0
    if is_docstring(old) or is_docstring(new):
        return is_docstring(old) and is_docstring(new)
    if same(old, new):
        return 3
    if not (isinstance(old, COMPOUND) or is_like(old, new) or has_the_same_frame(old, new)):
        return 0
    share = shared_words(site.old.code(old), site.new.code(new))
    if not isinstance(old, COMPOUND):
        values = [getattr(it, "value", None) for it in (old, new)]
        functions = [getattr(it, "func", None) for it in values]
        is_one_call = all(functions) and same(*functions)
        return share if share >= ALIKE or is_one_call or not isinstance(old, ast.Expr) else 0
    if same_header(old, new):
        return 1 + share
    inner = [it.first for it in statements(new) if same_header(old, it.first)]
    if inner and not (isinstance(new, ast.If) and is_elif(site.new, inner[0])):
        return 0  # it was wrapped
    return share if share >= ALIKE or inner else 0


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


def _wrapped(spot: Spot, nested: Nesting) -> tuple[str, Aim]:
    """A pattern with every statement that is wrapped, so that no new one of upstream's is."""
    site, old, (inner, pairs) = spot.site, spot.old.block, nested
    (first, new_first), (last, new_last) = pairs[0], pairs[-1]
    if first == last:
        return site.locate(site.lasting(old[first], inner[new_first]), anchors_of, inner[new_first])
    was = _outlines(site.old, old[first : last + 1])
    now = _outlines(site.new, inner[new_first : new_last + 1])
    pattern, aim = site.locate(was, statements_of, inner[new_first])
    return now[was.index(pattern)], aim


def _outlines(source: Source, run: list[ast.stmt]) -> list[str]:
    """The loosest pattern for a run of statements, and the most exact."""
    each = [list(outlines(source, node)) or [quoted(source, [node])] for node in run]
    return ["\n".join(patterns[index] for patterns in each) for index in (0, -1)]
