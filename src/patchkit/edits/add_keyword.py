import ast
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import cast

from patchkit.edits.base import SyntaxEdit
from patchkit.errors import refusal
from patchkit.syntax.compare import fits, same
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
        from patchkit.syntax.fragment import rewrite  # late: listing a patch needs no libcst
        from patchkit.syntax.keywords import with_keyword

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
        add = partial(with_keyword, code.strip().replace(source.newline(line), "\n"), self.after)
        text = rewrite(source.code(call), newline, add, before="(", after=")")
        return Splice(source.start(call), source.end(call), text)

    def _keyword(self) -> ast.keyword:
        match Snippet(f"f({self.keyword.strip()})").expression:
            case ast.Call(args=[], keywords=[ast.keyword(arg=str()) as keyword]):
                return keyword
        raise refusal(f"{self.keyword!r} is not one keyword", "write it like `limit=args.limit`")
