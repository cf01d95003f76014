import ast
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import cast

import libcst as cst

from patchkit.edits.base import SyntaxEdit
from patchkit.errors import refusal
from patchkit.syntax.commas import insert_item
from patchkit.syntax.compare import fits, same
from patchkit.syntax.fragment import rewrite
from patchkit.syntax.mismatch import missing, shorten, superseded
from patchkit.syntax.render import render
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import Splice


@dataclass(frozen=True)
class AddKeyword(SyntaxEdit):
    """Add `name=value` to the call that matches `call`: `after` another keyword, or as the last."""

    call: str
    keyword: str
    _: KW_ONLY
    after: str | None = None

    def validate(self) -> None:
        if not isinstance(Snippet(self.call).expression, ast.Call):
            raise refusal(f"{shorten(self.call)!r} is not a call", "write it like `Worker(...)`")
        self._keyword()

    def describe(self) -> str:
        return f"pass `{shorten(self.keyword)}` to `{shorten(self.call)}` in {self.where.label}"

    def splice(self, search: Search) -> Splice | None:
        pattern, keyword, source = Snippet(self.call), self._keyword(), search.source

        def fits_but_for_keyword(wanted: object, node: object) -> bool:
            if not isinstance(node, ast.Call):
                return False
            others = [it for it in node.keywords if it.arg != keyword.arg]
            return fits(wanted, node) or fits(wanted, ast.Call(node.func, node.args, others))

        match = search.only(search.expressions(pattern, fits_but_for_keyword), pattern)
        call = cast(ast.Call, match.node)
        for existing in call.keywords:
            if existing.arg == keyword.arg:
                if same(existing, keyword):
                    return None
                raise superseded(f"the keyword {keyword.arg}", existing, existing.lineno)
        names = [(it.arg, it.lineno) for it in call.keywords if it.arg]
        if self.after and self.after not in dict(names):
            raise missing(self.after, f"the keywords of `{shorten(self.call)}`", names)
        newline = source.newline(call.lineno)
        line = max(
            [call.lineno, *(it.lineno for it in call.args), *(it.lineno for it in call.keywords)]
        )
        code = render(f"f({self.keyword.strip()})", source, line, source.indent(line))
        add = partial(self._add, code.strip().replace(source.newline(line), "\n"))
        text = rewrite(source.code(call), newline, add, before="(", after=")")
        return Splice(source.start(call), source.end(call), text)

    def _add(self, code: str, module: cst.Module) -> cst.Module:
        line = cst.ensure_type(module.body[0], cst.SimpleStatementLine)
        call = cst.ensure_type(cst.ensure_type(line.body[0], cst.Expr).value, cst.Call)
        arguments = list(map(_bracket_generator, call.args))
        index = len(arguments)
        if self.after:
            index = [it.keyword and it.keyword.value for it in arguments].index(self.after) + 1
        else:
            while index and arguments[index - 1].star == "**":
                index -= 1
        new = cst.ensure_type(cst.parse_expression(code), cst.Call).args[0]
        arguments = insert_item(arguments, index, new, call.whitespace_before_args)
        return module.with_deep_changes(call, args=arguments)

    def _keyword(self) -> ast.keyword:
        match Snippet(f"f({self.keyword.strip()})").expression:
            case ast.Call(args=[], keywords=[ast.keyword(arg=str()) as keyword]):
                return keyword
        raise refusal(f"{self.keyword!r} is not one keyword", "write it like `limit=args.limit`")


def _bracket_generator(argument: cst.Arg) -> cst.Arg:
    """A generator can go without brackets only while it is the sole argument."""
    value = argument.value
    if isinstance(value, cst.GeneratorExp) and not value.lpar:
        value = value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
    return argument.with_changes(value=value)
