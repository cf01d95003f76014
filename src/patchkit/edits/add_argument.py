"""The edit that adds a command-line flag."""

import ast
import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import cast

from patchkit.edits.base import SyntaxEdit
from patchkit.host.ast_walk import StatementRange, declared_flags, statements
from patchkit.host.errors import refusal
from patchkit.syntax import blocks
from patchkit.syntax.anchors import between
from patchkit.syntax.mismatch import Mismatch, NotFound, ambiguous, missing, superseded
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet, fits, same
from patchkit.syntax.source import Source, Splice

CODE_OPTIONS = ("type", "default")
OPTIONS = ("action", "type", "nargs", "choices", "default", "required", "dest", "metavar", "help")

# argparse formats help with %, so a stray one would crash --help.
_PERCENT = re.compile(r"%%|%(?!\(\w+\)[srdf])")


@dataclass(frozen=True)
class AddArgument(SyntaxEdit):
    """Add an `add_argument` call `after` or `before` another flag; by default, after the last one.

    `type` and `default` are code, and argparse's other options are plain values. Given both
    neighbours, the edit still applies when one is gone, unless it is `strict`. With `parser`, only
    the flags of that variable count as neighbours.
    """

    flag: str
    _: KW_ONLY
    after: str | None = None
    before: str | None = None
    action: str | None = None
    type: str | None = None
    nargs: int | str | None = None
    choices: list[object] | None = None
    default: str | float | None = None
    required: bool | None = None
    dest: str | None = None
    metavar: str | None = None
    help: str | None = None
    parser: str | None = None
    strict: bool = False

    def validate(self) -> None:
        for name, code in {**self._options('"'), "parser": self.parser or "parser"}.items():
            if Snippet(code).expression is None:
                raise refusal(f"{name}={code!r} is not an expression", "correct that code")

    def describe(self) -> str:
        return f"add flag {self.flag}"

    def splice(self, search: Search) -> Splice | None:
        source = search.source
        calls = [stmts for stmts in statements(search.scope) if declared_flags(stmts.first)]
        on_parser = Snippet(self.pattern()).expression

        def is_candidate(stmts: StatementRange) -> bool:
            return search.is_within(stmts.first) and fits(on_parser, _call(stmts))

        for stmts in calls:
            if self.flag in declared_flags(stmts.first):
                ours = Snippet(self.code_like(_call(stmts), source)).expression
                if is_candidate(stmts) and same(ours, _call(stmts)):
                    return None
                raise superseded(self.flag, stmts.first, stmts.first.lineno)
        anchor = self._neighbour(calls, is_candidate, search)
        code = Snippet(self.code_like(_call(anchor), source))
        if not (self.after and self.before):
            return blocks.insert(source, anchor, "before" if self.before else "after", code)
        after, before = Snippet(self.pattern(self.after)), Snippet(self.pattern(self.before))
        place = between(search, after, before, code, self.strict)
        return place and blocks.insert(source, place[1], place[0], code)

    def sought(self) -> str:
        if not (self.after or self.before):
            return super().sought()
        flags = f"{self.flag} {self.after or ''} {self.before or ''}"
        return " ".join([flags.replace("-", "_"), *self.steps])

    def new_code(self) -> str:
        options = [f"{name}={code}" for name, code in self._options('"').items()]
        arguments = ", ".join([_literal(self.flag, '"'), *options])
        return f"({self.parser or '...'}).add_argument({arguments})"

    def without_scope(self) -> SyntaxEdit | None:
        return replace(self.without_frames(), strict=True) if self.after and self.before else None

    def pattern(self, flag: str | None = None) -> str:
        """A pattern for the call that adds this flag to the edit's parser, or for any such call."""
        arguments = f"..., {flag!r}, ..." if flag else "..."
        return f"({self.parser or '...'}).add_argument({arguments})"

    def code_like(self, model: ast.Call, source: Source) -> str:
        """The new call, with the parser, quotes, keyword order and line breaks of another."""
        quote = "'" if source.code(model.args[0]).endswith("'") else '"'
        options = self._options(quote)
        shared = [keyword.arg for keyword in model.keywords if keyword.arg in options]
        names = list(options)
        if shared != [name for name in names if name in shared]:  # the model has its own order
            names = shared + [name for name in names if name not in shared]
        items = [_literal(self.flag, quote), *(f"{name}={options[name]}" for name in names)]
        function = ast.unparse(model.func)
        if model.lineno == model.end_lineno:
            return f"{function}({', '.join(items)})"
        return f"{function}(\n" + "".join(f"    {item},\n" for item in items) + ")"

    def _neighbour(
        self,
        calls: list[StatementRange],
        is_candidate: Callable[[StatementRange], bool],
        search: Search,
    ) -> StatementRange:
        """The call that the new one is modelled on: a named neighbour, or else the last."""
        named = [flag for flag in (self.after, self.before) if flag]
        for flag in named:
            declaring = (stmts for stmts in calls if flag in declared_flags(stmts.first))
            found = list(filter(is_candidate, declaring))
            if len(found) > 1:
                raise ambiguous(flag, self.where.label, [stmts.first for stmts in found])
            if found:
                return found[0]
        if named or not any(map(is_candidate, calls)):
            flags = (
                (flag, stmts.first.lineno)
                for stmts in filter(is_candidate, calls)
                for flag in declared_flags(stmts.first)
            )
            sought = named[0] if named else "an add_argument call"
            sought += f" on {self.parser}" if self.parser else ""
            raise NotFound(self.where.label, lambda: missing(sought, self.where.label, flags))
        direct = [
            stmts
            for stmts in filter(is_candidate, calls)
            if any(stmts.block is block for block in search.blocks)
        ]
        if len(search.blocks) > 1 or len({ast.unparse(_call(stmts).func) for stmts in direct}) != 1:
            raise Mismatch(
                f"the flags of {self.where.label} are on several parsers, or in branches",
                next_step="name the new flag's neighbour with `after` or `before`",
            )
        return direct[-1]

    def _options(self, quote: str) -> dict[str, str]:
        """The code for each option that is given."""
        values = {name: getattr(self, name) for name in OPTIONS}
        values["help"] = self.help and _PERCENT.sub("%%", self.help)
        return {
            name: str(value) if name in CODE_OPTIONS else _literal(value, quote)
            for name, value in values.items()
            if value is not None
        }


def _call(stmts: StatementRange) -> ast.Call:
    return cast(ast.Call, cast(ast.Expr, stmts.first).value)


def _literal(value: object, quote: str) -> str:
    if isinstance(value, list | tuple):
        return "[" + ", ".join(_literal(item, quote) for item in value) + "]"
    if isinstance(value, str) and quote not in value:
        return quote + repr(value)[1:-1] + quote
    return repr(value)
