"""Pairing the old and new statements of a block, and deriving edits of its structure.

An `if` may have gained branches, a function may have been split in two, and statements may have
been wrapped in a new block.
"""

import ast
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from patchkit.authoring.derive.patterns import header, patterns_for, quoted, quoted_lines
from patchkit.authoring.derive.site import (
    ChangedSpan,
    Pair,
    Placement,
    Site,
    Unplaceable,
    align,
    anchors_of,
    gaps,
    statements_of,
)
from patchkit.authoring.derive.values import has_same_targets
from patchkit.edits.add_branch import AddBranch
from patchkit.edits.split import Split
from patchkit.edits.wrap import Wrap
from patchkit.host.ast_walk import (
    COMPOUND,
    Definition,
    Function,
    StatementRange,
    bound_names,
    child_blocks,
    is_docstring,
    statements,
)
from patchkit.host.errors import PatchkitError
from patchkit.syntax.blocks import top_line
from patchkit.syntax.branches import is_elif
from patchkit.syntax.imports import is_like
from patchkit.syntax.search import MIN_SIMILARITY, word_similarity
from patchkit.syntax.snippet import same, same_header
from patchkit.syntax.source import Source, last_line


def pair_up(site: Site, old: list[ast.stmt], new: list[ast.stmt]) -> list[Pair]:
    keys = [_key(site.old, node) for node in old], [_key(site.new, node) for node in new]
    return align(*keys, lambda a, b: _likeness(site, old[a], new[b]))


def is_kept(site: Site, old: ast.stmt, new: ast.stmt) -> bool:
    """Return whether a pair needs no code edit. Docstrings are handled with the comments."""
    if is_docstring(old) or _text(site.old, old) == _text(site.new, new):
        return True
    return not isinstance(old, COMPOUND) and same(old, new)


def pair_branches(site: Site, old: list[ast.If], new: list[ast.If]) -> list[Pair]:
    def likeness(a: int, b: int) -> float:
        texts = (site.old.code(old[a].body[0]), site.new.code(new[b].body[0]))
        tests = (site.old.code(old[a].test), site.new.code(new[b].test))
        return 0.01 + word_similarity(*texts) + word_similarity(*tests)

    keys = [ast.dump(link.test) for link in old], [ast.dump(link.test) for link in new]
    pairs = align(*keys, likeness)
    if len(pairs) < len(old) or (old[-1].orelse and not new[-1].orelse):
        raise Unplaceable
    return pairs


def branch_edits(
    site: Site, old: list[ast.If], new: list[ast.If], pairs: list[Pair]
) -> Iterator[AddBranch]:
    # An `else` counts as one more branch.
    old_count = len(old) + 1 if old[-1].orelse else len(old)
    new_count = len(new) + 1 if new[-1].orelse else len(new)
    if old[-1].orelse:
        pairs = [*pairs, (len(old), len(new))]
    for gap in gaps(pairs, old_count, new_count):
        index, added = gap.old.start, new[gap.new.start : gap.new.stop]
        first = added[0].lineno if added else last_line(new[-1].body[-1]) + 1
        while site.new.lines[first - 1].strip()[:1] in ("", "#"):
            first += 1
        last = last_line(new[-1] if gap.new.stop > len(new) else added[-1].body[-1])
        code = quoted_lines(site.new, first, last, new[:1])
        neighbours = [old[at] if 0 <= at < len(old) else None for at in (index - 1, index)]
        yield _branch_edit(site, code if code.startswith("el") else f"el{code}", neighbours)
        site.note_added([added[0].test, added[-1].body[-1]] if added else new[-1].orelse)


class Halves(NamedTuple):
    """A function that was split in two. `pairs` index `old.body` and `joined`."""

    old: Function
    first: Function
    second: Function
    pairs: list[Pair]

    @property
    def joined(self) -> list[ast.stmt]:
        return self.first.body + self.second.body


def split_functions(site: Site, old: list[ast.stmt], new: list[ast.stmt]) -> Iterator[Halves]:
    known = {name: node for node in old for name in bound_names(node)}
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


def spans_around_split(site: Site, halves: Halves) -> tuple[list[ChangedSpan], ChangedSpan]:
    """Return the other changes in a split function's body, and the one at the split."""
    old, new, cut = halves.old.body, halves.joined, len(halves.first.body)
    spans = [ChangedSpan.of(site, old, new, gap) for gap in gaps(halves.pairs, len(old), len(new))]
    for span in spans:
        if span.new.start < cut <= span.new.stop and not span.removed:
            return [other for other in spans if other is not span], span
    raise Unplaceable


def split(span: ChangedSpan, halves: Halves) -> Split:
    site, new, cut, second = span.site, span.site.new, len(halves.first.body), halves.second
    assert span.below
    pattern, placement = site.locate(site.stable_patterns(*span.below), anchors_of, span.below[1])
    ending = span.code(StatementRange(span.new.block, span.new.start, cut))
    below = top_line(new, StatementRange.at(second.body, span.new.stop - cut))
    head = quoted_lines(new, new.first_line(second), below - 1, [second])
    with suppress(PatchkitError):
        return Split(
            str(site), pattern, ending=ending, into=f"{head}\n{new.indent_unit}...", **placement
        )
    raise Unplaceable


class Nesting(NamedTuple):
    """The new block that wraps old statements. `pairs` index the old block and `inner`."""

    inner: list[ast.stmt]
    pairs: list[Pair]


def nesting(span: ChangedSpan) -> Nesting:
    """Find the new block that contains most of the old statements."""
    owners = (stmts.first for stmts in statements(ast.Module(span.added, []), nested=False))
    blocks = [
        block
        for owner in owners
        if not isinstance(owner, Definition)
        for block in child_blocks(owner)
    ]
    options = (
        Nesting(block, pair_up(span.site, span.removed, block))
        for block in blocks
        if not is_elif(span.site.new, block[0])
    )

    def weight(option: Nesting) -> int:
        return sum(len(span.site.old.code(span.removed[a])) for a, _ in option.pairs)

    best = max(options, key=weight, default=None)
    if not best or not best.pairs:
        raise Unplaceable
    return Nesting(best.inner, [(a + span.old.start, b) for a, b in best.pairs])


def wrap(span: ChangedSpan, nested: Nesting) -> Wrap:
    """Return the `Wrap` edit, which is made after the edits of the statements that it wraps."""
    site = span.site
    inside = StatementRange(nested.inner, nested.pairs[0][1], nested.pairs[-1][1] + 1)
    pattern, placement = _wrapped_pattern(span, nested)
    top, bottom = span.new_lines()
    lines = quoted_lines(site.new, top, bottom, span.added).split("\n")
    start, stop = site.new.first_line(inside.first) - top, last_line(inside.last) + 1 - top
    indent = lines[start][: len(lines[start]) - len(lines[start].lstrip())]
    site.note_added(span.added)
    try:
        into = "\n".join([*lines[:start], f"{indent}...", *lines[stop:]])
        return Wrap(str(site), pattern, into, **placement)
    except PatchkitError:
        raise Unplaceable from None


def _key(source: Source, node: ast.stmt) -> str:
    return f"{type(node)} {node.name}" if isinstance(node, Definition) else _text(source, node)


def _text(source: Source, node: ast.stmt) -> str:
    return source.code(node).replace("\n" + source.indent(node.lineno), "\n")


def _likeness(site: Site, old: ast.stmt, new: ast.stmt) -> float:
    """Score how alike two statements are. 0 means that one should simply replace the other."""
    if type(old) is not type(new) or isinstance(old, Definition):
        return 0
    if is_docstring(old) or is_docstring(new):
        return is_docstring(old) and is_docstring(new)
    if same(old, new):
        return 3
    if not (isinstance(old, COMPOUND) or is_like(old, new) or has_same_targets(old, new)):
        return 0
    similarity = word_similarity(site.old.code(old), site.new.code(new))
    if not isinstance(old, COMPOUND):
        values = [getattr(node, "value", None) for node in (old, new)]
        functions = [getattr(value, "func", None) for value in values]
        calls_same_function = all(functions) and same(*functions)
        return (
            similarity
            if similarity >= MIN_SIMILARITY or calls_same_function or not isinstance(old, ast.Expr)
            else 0
        )
    if same_header(old, new):
        return 1 + similarity
    inner = [stmts.first for stmts in statements(new) if same_header(old, stmts.first)]
    if inner and not (isinstance(new, ast.If) and is_elif(site.new, inner[0])):
        return 0  # the old statement was wrapped
    return similarity if similarity >= MIN_SIMILARITY or inner else 0


def _branch_edit(site: Site, code: str, neighbours: list[ast.If | None]) -> AddBranch:
    patterns = [header(site.old, link) if link else None for link in neighbours]
    after, before = (
        pattern if pattern and len(site.matches(pattern, statements_of, ()).old) == 1 else None
        for pattern in patterns
    )
    stay = any(site.has_duplicates(text, statements_of) for text in (after, before) if text)
    with suppress(PatchkitError):
        return AddBranch(str(site), code, after=after, before=before, **site.placement(stay=stay))
    raise Unplaceable


def _wrapped_pattern(span: ChangedSpan, nested: Nesting) -> tuple[str, Placement]:
    """Return a pattern that lists every wrapped statement, so that no new one is wrapped too."""
    site, old, (inner, pairs) = span.site, span.old.block, nested
    (first, new_first), (last, new_last) = pairs[0], pairs[-1]
    if first == last:
        return site.locate(
            site.stable_patterns(old[first], inner[new_first]), anchors_of, inner[new_first]
        )
    was = _statement_patterns(site.old, old[first : last + 1])
    now = _statement_patterns(site.new, inner[new_first : new_last + 1])
    pattern, placement = site.locate(was, statements_of, inner[new_first])
    return now[was.index(pattern)], placement


def _statement_patterns(source: Source, stmts: list[ast.stmt]) -> list[str]:
    """Return the loosest and the most exact pattern for a sequence of statements."""
    per_statement = [list(patterns_for(source, node)) or [quoted(source, [node])] for node in stmts]
    return ["\n".join(patterns[index] for patterns in per_statement) for index in (0, -1)]
