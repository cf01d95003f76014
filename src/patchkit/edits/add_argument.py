import ast
import re
from dataclasses import KW_ONLY, dataclass
from typing import cast

from patchkit.edits.base import SyntaxEdit, neighbour
from patchkit.host.ast_walk import Run, declared_flags, statements
from patchkit.host.errors import refusal
from patchkit.syntax import blocks
from patchkit.syntax.blocks import Side
from patchkit.syntax.mismatch import Mismatch, ambiguous, missing, superseded
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet, same
from patchkit.syntax.source import Source, Splice

# argparse formats help with %, so a stray one would crash --help.
_PERCENT = re.compile(r"%%|%(?!\(\w+\)[srdf])")


@dataclass(frozen=True)
class AddArgument(SyntaxEdit):
    """Add an `add_argument` call `after` or `before` another flag's; by default, after the last.

    `type` and `default` are code. The other options are plain values.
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

    def validate(self) -> None:
        neighbour(self.after, self.before)
        for name, code in self._options('"').items():
            if Snippet(code).expression is None:
                raise refusal(f"{name}={code!r} is not an expression", "correct that code")

    def describe(self) -> str:
        return f"add flag {self.flag}"

    def splice(self, search: Search) -> Splice | None:
        calls = [run for run in statements(search.scope) if declared_flags(run.first)]
        for run in calls:
            if self.flag in declared_flags(run.first):
                ours = Snippet(self._call_like(_call(run), search.source)).expression
                if same(ours, _call(run)):
                    return None
                raise superseded(self.flag, run.first, run.first.lineno)
        side, anchor = self._anchor(calls, search.scope.body)
        code = Snippet(self._call_like(_call(anchor), search.source))
        return blocks.insert(search.source, anchor, side, code)

    def sought(self) -> str:
        if not (beside := self.after or self.before):
            return super().sought()
        return " ".join([f"{self.flag} {beside}".replace("-", "_"), *self.steps])

    def _anchor(self, calls: list[Run], body: list[ast.stmt]) -> tuple[Side, Run]:
        beside = neighbour(self.after, self.before)
        if beside is None and calls:
            direct = [run for run in calls if run.block is body]
            if len({ast.unparse(_call(run).func) for run in direct}) != 1:
                raise Mismatch(
                    f"the flags of {self.where.label} are on several parsers, or in branches",
                    next_step="name the new flag's neighbour with `after` or `before`",
                )
            return "after", direct[-1]
        side, flag = beside or ("after", "an add_argument call")
        found = [run for run in calls if flag in declared_flags(run.first)]
        if len(found) > 1:
            raise ambiguous(flag, self.where.label, [run.first for run in found])
        if not found:
            flags = ((it, run.first.lineno) for run in calls for it in declared_flags(run.first))
            raise missing(flag, self.where.label, flags)
        return side, found[0]

    def _call_like(self, model: ast.Call, source: Source) -> str:
        """The call, with the receiver, quotes, order and line breaks of its neighbour."""
        quote = "'" if source.code(model.args[0]).endswith("'") else '"'
        options = self._options(quote)
        names = [it.arg for it in model.keywords if it.arg in options]
        names += [name for name in options if name not in names]
        items = [_literal(self.flag, quote), *(f"{name}={options[name]}" for name in names)]
        function = ast.unparse(model.func)
        if model.lineno == model.end_lineno:
            return f"{function}({', '.join(items)})"
        return f"{function}(\n" + "".join(f"    {item},\n" for item in items) + ")"

    def _options(self, quote: str) -> dict[str, str]:
        values = {
            "action": self.action,
            "type": self.type,
            "nargs": self.nargs,
            "choices": self.choices,
            "default": self.default,
            "required": self.required,
            "dest": self.dest,
            "metavar": self.metavar,
            "help": self.help and _PERCENT.sub("%%", self.help),
        }
        return {
            name: str(value) if name in ("type", "default") else _literal(value, quote)
            for name, value in values.items()
            if value is not None
        }


def _call(run: Run) -> ast.Call:
    return cast(ast.Call, cast(ast.Expr, run.first).value)


def _literal(value: object, quote: str) -> str:
    if isinstance(value, list | tuple):
        return "[" + ", ".join(_literal(item, quote) for item in value) + "]"
    if isinstance(value, str) and quote not in value:
        return quote + repr(value)[1:-1] + quote
    return repr(value)
