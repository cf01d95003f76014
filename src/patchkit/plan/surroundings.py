"""The code around an edit's place, which upstream can change without touching the place itself.

`import` and `capture` record it in an edit's `past` and `repeats`. Before the edit is made, or is
counted as already there, the record is compared with the target.
"""

import ast
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from patchkit.edits.add_argument import AddArgument
from patchkit.edits.add_branch import AddBranch
from patchkit.edits.base import SyntaxEdit
from patchkit.edits.insert import Insert
from patchkit.edits.items import AddItem, AddKeyword, ItemEdit
from patchkit.edits.members import AddMember
from patchkit.edits.replace import Remove, Replace
from patchkit.edits.wrap import Wrap
from patchkit.host.ast_walk import (
    Definition,
    Function,
    Scope,
    StatementRange,
    bound_names,
    statements,
)
from patchkit.host.caching import cached_property
from patchkit.syntax.address import definitions_in
from patchkit.syntax.anchors import Gap, start_of
from patchkit.syntax.branches import Block, headers_above
from patchkit.syntax.control_flow import (
    PATCHED,
    Exit,
    Past,
    Route,
    attempted,
    exits_in,
    handles_cases_differently,
    holds_below,
    identifying_decorators,
    is_check,
    mentions_hardware,
    read_past,
)
from patchkit.syntax.effects import (
    Effects,
    calls_in,
    constant_value,
    constants_beside,
    evaluate,
)
from patchkit.syntax.guards import Guards, guards_of
from patchkit.syntax.items import parsed
from patchkit.syntax.mismatch import ConflictAtPlace, Mismatch, Superseded, headline, shorten
from patchkit.syntax.search import Search, words_of
from patchkit.syntax.snippet import Snippet, dedented
from patchkit.syntax.source import Source, Splice, last_line

_MAX_TRIED = 5


class Surroundings:
    """What lies around one edit's place in one version of a file.

    `splice` is the edit's change, or None if that has been made. `file` is the whole file, where
    `search` has only an excerpt of it.
    """

    def __init__(
        self,
        edit: SyntaxEdit,
        search: Search,
        splice: Splice | None = None,
        file: Source | None = None,
    ) -> None:
        self.edit, self.search, self.splice = edit, search, splice
        self.file = file or search.source

    @cached_property
    def route(self) -> Route | None:
        """The blocks that lead to the place. None if it is not among the scope's statements."""
        if not self.search.scope.body:
            return None
        place = _find_place(self.edit, self.search, self.splice)
        return Route(self.search.scope, place) if place else None

    @cached_property
    def exits(self) -> list[Exit]:
        return self.route.exits() if self.route else []

    @cached_property
    def tried(self) -> list[str]:
        """If the place is in an `except` or `else`, what the body of that `try` does."""
        found: list[str] = []
        for node, block in self.route.entered() if self.route else ():
            parts = vars(node)
            if parts.get("handlers") and block is not parts["body"]:
                found += (f"try: {name}" for name in attempted(parts["body"]))
        return list(dict.fromkeys(found))

    @cached_property
    def decorators(self) -> list[str]:
        """The decorators that say which of several definitions of one name holds the place."""
        entered = [node for node, _ in self.route.entered()] if self.route else []
        nodes = (self._owner, self.search.scope, *entered)
        definitions = (node for node in nodes if isinstance(node, Definition))
        return [text for node in definitions for text in identifying_decorators(node)]

    @cached_property
    def _owner(self) -> Scope:
        """The scope around the edit's. An excerpt lacks its decorators and other members."""
        if self.file is self.search.source:
            return self.search.owner
        with suppress(Mismatch):  # an earlier edit in the excerpt may have added it
            return self.search.address.outer.scope(self.file.tree)
        return self.search.owner

    @cached_property
    def repeats(self) -> list[ast.stmt] | list[ast.expr] | None:
        """The code that repeats a side effect or a value of the new code. None if it has none."""
        if isinstance(self.edit, AddItem):
            return self._entries_with_the_value(self.edit)
        old, new = _old_and_new_code(self.edit)
        found = self._constants_with_the_value(new)
        if self.route and (effects := Effects.added(old, new)):
            on_route = list(self.route.statements())
            found = [*(found or ()), *filter(effects.are_repeated_by, on_route)]
            found += filter(
                effects.has_call_repeated_by, self._in_other_functions(on_route, effects)
            )
        return found

    def record(self, result: Source) -> SyntaxEdit:
        """Return the edit with its `past` and `repeats`. `result` has the whole patch in it."""
        after = _in_result(self.edit, result)
        if after is None:
            return replace(self.edit, repeats=None)
        guards = guards_of(self.edit.headers or ())
        before_exits = [found.text for found in self.exits]
        after_exits = [found.text for found in after.exits]
        remaining = set(after_exits) if after.route else _all_exits(after.search)
        past = [text for text in self.decorators if text in _all_decorators(after.search)]
        for text in dict.fromkeys([*before_exits, *after_exits]):
            if holds_below(text) not in guards.exits:
                past.append(text if text in before_exits and text in remaining else text + PATCHED)
        past += [text for text in self.tried if text in _all_tried(after.search)][:_MAX_TRIED]
        return replace(
            self.edit,
            past=past if past or (self.route and isinstance(self.search.scope, Function)) else None,
            repeats=None if self.repeats is None else len(self.repeats),
        )

    def check(self) -> None:
        """Raise `ConflictAtPlace` if the edit conflicts with the code around it."""
        self._require_same_route()
        if self.splice:
            self._require_no_new_repeat()

    def _require_same_route(self) -> None:
        """Raise `ConflictAtPlace` if the place is reached under different conditions now."""
        if self.edit.past is None:
            return
        past = read_past(tuple(self.edit.past))
        for decorator in past.decorators:
            if decorator not in self.decorators:
                raise self._conflict("has lost a decorator", f"expected: {decorator}")
        if self.route is None:
            return
        lost = [text for text in past.tried if text not in self.tried]
        if lost and (lost[0].startswith("try: import ") or 2 * len(lost) >= len(past.tried)):
            raise self._conflict("has the edited handler on another `try`", f"expected: {lost[0]}")
        self._require_same_exits(past, self.route)

    def _require_no_new_repeat(self) -> None:
        """Raise `Superseded` if upstream now has a side effect or a value of the new code."""
        if self.edit.repeats is None or len(found := self.repeats or []) <= self.edit.repeats:
            return
        is_value = isinstance(found[0], ast.expr) or constant_value(found[0]) is not None
        raise Superseded(
            f"the value of the new entry is already taken in {self.search.address.label}"
            if is_value
            else f"{self.search.address.label} already does what the edit adds",
            *(f"found: {shorten(headline(node))} (line {node.lineno})" for node in found[:5]),
            line=found[0].lineno,
            next_step="give it another value in the patch"
            if is_value
            else "if upstream has made this fix, drop the edit; otherwise port it by hand",
        )

    def _require_same_exits(self, past: Past, route: Route) -> None:
        under = guards_of(self.edit.headers or ())
        original = replace(under, exits=[*under.exits, *map(holds_below, past.exits)])
        expected = [*original.exits, *original.skipped, *map(holds_below, past.patched_exits)]
        known = replace(original, exits=expected)
        added = [found for found in self.exits if not known.covers(holds_below(found.text))]
        for found in added:
            if original.is_ruled_out_by(holds_below(found.text)) or handles_cases_differently(
                found
            ):
                line = found.block[0].lineno
                raise self._conflict(
                    "has a new early exit, so the edit would miss cases that it was made for",
                    f"found: {shorten(found.text)} (line {line})",
                    line,
                )
        block, at = route.steps[-1]
        headers = headers_above(self.search.body, block[min(at, len(block) - 1)])
        now = replace(guards_of(headers), exits=[holds_below(found.text) for found in self.exits])
        for text in past.exits:
            # A check of the input may go away, as long as no other condition takes its place.
            is_needed = bool(added) or not is_check(text) or mentions_hardware(text)
            if is_needed and not Guards(exits=[holds_below(text)]).are_implied_by(now):
                raise self._conflict(
                    "has lost or changed a guard above the edit",
                    f"expected above the edit: {shorten(text)}",
                )

    def _conflict(self, what: str, detail: str, line: int | None = None) -> ConflictAtPlace:
        line = line or getattr(self.search.scope, "lineno", None)
        return ConflictAtPlace(f"{self.search.address.label} {what}", detail, line=line)

    def _constants_with_the_value(self, new: Block) -> list[ast.stmt] | None:
        values = {constant_value(node) for node in new} - {None}
        if not values or isinstance(self.search.scope, Function):
            return None
        own_names = {name for node in new for name in bound_names(node)}
        block = self.route.steps[-1].block if self.route else self.search.scope.body
        if isinstance(self.search.scope, ast.Module):
            block = constants_beside(block, words_of(self.edit.sought()))
        others = (node for node in block if own_names.isdisjoint(bound_names(node)))
        return [node for node in others if constant_value(node) in values]

    def _entries_with_the_value(self, edit: AddItem) -> list[ast.expr] | None:
        """In a dict that gives each key a number of its own, find the values that the edit adds."""
        new = (item[-1] for item in parsed(edit.item, ast.Dict) if len(item) == 2)
        values = {evaluate(node) for node in new if isinstance(node, ast.expr)}
        values = {value for value in values if isinstance(value, int | bytes)}
        if not (values and self.route):
            return None
        block, at = self.route.steps[-1]
        table = getattr(block[at], "value", None)
        if not isinstance(table, ast.Dict):
            return None
        distinct = set(map(evaluate, table.values))
        if len(distinct) < len(table.values):
            return None
        return [node for node in table.values if evaluate(node) in values]

    def _in_other_functions(self, on_route: Block, effects: Effects) -> Iterator[ast.stmt]:
        """Yield the statements of the file's functions that this one calls, or that call it."""
        function, file = self.search.scope, self.file
        if not (isinstance(function, Function) and effects.calls):
            return
        owner = self._owner
        related: list[ast.stmt] = []
        for call in (call for node in on_route for call in calls_in(node)):
            if call.receiver in ("", "self", "cls"):
                related += definitions_in(owner if call.receiver else file.tree).get(call.name, ())
        for line in file.lines_with(f"{function.name}(", 0, len(file.text)):
            node = owner.body[bisect_right(owner.body, line, key=lambda node: node.lineno) - 1]
            if node.lineno < line <= (node.end_lineno or 0):
                related.append(node)
        for node in dict.fromkeys(related):
            is_another = isinstance(node, Function) and node.name != function.name
            if is_another and any(call.name in file.code(node) for call in effects.calls):
                yield from (stmts.first for stmts in statements(node))


def effect_words(edit: SyntaxEdit) -> str:
    """Return the names by which other code shows that it repeats an edit's effects."""
    if edit.repeats is None:
        return ""
    effects = Effects.added(*_old_and_new_code(edit))
    return " ".join([*(call.name for call in effects.calls), *effects.targets])


def _find_place(edit: SyntaxEdit, search: Search, splice: Splice | None) -> Gap | None:
    """Find an edit's place by its patterns. `splice` is the change, if it is yet to be made."""
    patterns = list(_patterns(edit))
    if isinstance(edit, Insert) and not splice:
        patterns.insert(0, (edit.code, False))
    found: list[tuple[StatementRange, bool]] = []
    for pattern, is_above in patterns:
        ranges = search.anchors(_snippet(pattern))
        if len(ranges) == 1 and not splice:
            return _gap(ranges[0], is_above)
        found += ((stmts, is_above) for stmts in ranges)
        if splice and any(_distance(search.source, stmts, splice) <= 1 for stmts in ranges):
            break
    if splice and found:
        return _gap(*min(found, key=lambda match: _distance(search.source, match[0], splice)))
    if isinstance(edit, Insert) and edit.at and len(search.blocks) == 1:
        block = search.block
        return Gap(block, start_of(block).at if edit.at == "start" else len(block))
    return _gap(*found[0]) if found else None


def _gap(stmts: StatementRange, is_above: bool) -> Gap:
    return Gap(stmts.block, stmts.start + 1 if is_above else stmts.start)


def _distance(source: Source, stmts: StatementRange, splice: Splice) -> int:
    """Return the number of lines between some statements and a change."""
    line = source.line_of(splice.start)
    return max(source.first_line(stmts.first) - line, line - last_line(stmts.last), 0)


def _patterns(edit: SyntaxEdit) -> Iterator[tuple[str, bool]]:
    """Yield each pattern that shows an edit's place, and whether its first statement is above."""
    patterns: list[tuple[str | None, bool]]
    match edit:
        case Insert():
            patterns = [(edit.after, True), (edit.before, False)]
        case AddArgument(after=after, before=before):
            patterns = [
                (after and edit.pattern(after), True),
                (before and edit.pattern(before), False),
            ]
        case AddBranch():
            patterns = [(edit.after, False), (edit.before, False)]
        case Replace():
            patterns = [(edit.old, False), (edit.new, False)]
        case Remove():
            patterns = [(edit.pattern, False), (edit.leaves, edit.at != "start")]
        case ItemEdit():
            patterns = [(edit.holder, False)]
        case AddKeyword():
            patterns = [(edit.call, False)]
        case _:
            patterns = [(edit.old_code(), False)]
    return ((pattern, is_above) for pattern, is_above in patterns if pattern)


def _old_and_new_code(edit: SyntaxEdit) -> tuple[Block, Block]:
    if isinstance(edit, AddBranch):
        return [], _snippet(f"if 0: pass\n{dedented(edit.code)}").body
    if isinstance(edit, Replace):
        return _snippet(edit.old).body, _snippet(edit.new).body
    if isinstance(edit, Insert | Wrap | AddMember):
        return [], _snippet(edit.new_code()).body
    return [], []


_snippet = lru_cache(maxsize=16)(Snippet)


def _in_result(edit: SyntaxEdit, result: Source) -> Surroundings | None:
    """The patch may have changed the headers and the statement that the edit names."""
    found = None
    for steps, headers in ((edit.steps, edit.headers), ((), edit.headers), ((), None)):
        with suppress(Mismatch):
            found = Surroundings(edit, Search(result, edit.where, steps, headers))
            if found.route:
                break
    return found


def _all_exits(search: Search) -> set[str]:
    return {found.text for stmts in statements(search.scope) for found in exits_in(stmts.first)}


def _all_tried(search: Search) -> set[str]:
    tries = (stmts.first for stmts in statements(search.scope) if hasattr(stmts.first, "handlers"))
    return {f"try: {name}" for node in tries for name in attempted(vars(node)["body"])}


def _all_decorators(search: Search) -> set[str]:
    nodes = (search.owner, search.scope, *(stmts.first for stmts in statements(search.scope)))
    definitions = (node for node in nodes if isinstance(node, Definition))
    return {text for node in definitions for text in identifying_decorators(node)}
