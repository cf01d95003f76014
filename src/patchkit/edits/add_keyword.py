import ast
from dataclasses import KW_ONLY, dataclass, replace
from itertools import dropwhile
from typing import cast

from patchkit.edits.base import SyntaxEdit
from patchkit.host.errors import refusal
from patchkit.syntax.compare import fits, same
from patchkit.syntax.items import items, name_of, spliced
from patchkit.syntax.mismatch import missing, shorten, superseded
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet, dedented
from patchkit.syntax.source import Splice


@dataclass(frozen=True)
class AddKeyword(SyntaxEdit):
    """Add `name=value` to the call that matches `call`: `after` another keyword, or as the last."""

    call: str
    keyword: str
    _: KW_ONLY
    after: str | None = None
    or_last: bool = False

    def validate(self) -> None:
        if not isinstance(Snippet(self.call).expression, ast.Call):
            raise refusal(f"{shorten(self.call)!r} is not a call", "write it like `Worker(...)`")
        self._keyword()

    def describe(self) -> str:
        return f"pass `{shorten(self.keyword)}` to `{shorten(self.call)}` in {self.where.label}"

    def splice(self, search: Search) -> Splice | None:
        pattern, keyword = Snippet(self.call), self._keyword()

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
        names = [name_of(it) if isinstance(it[0], ast.keyword) else "" for it in items(call)]
        if self.after and self.after in names:
            index = names.index(self.after) + 1
        elif self.after and not self.or_last:
            keywords = [(it.arg, it.lineno) for it in call.keywords if it.arg]
            raise missing(self.after, f"the keywords of `{shorten(self.call)}`", keywords)
        else:  # before any `**options`
            index = len(list(dropwhile(lambda it: it is None, reversed(names))))
        return spliced(search.source, call, index, index, self.keyword)

    def looks_done(self, search: Search) -> bool:
        calls = (vars(it.node) for it in search.expressions(Snippet(self.call)))
        return any(same(self._keyword(), it) for call in calls for it in call["keywords"])

    def new_code(self) -> str:
        return self.keyword

    def unmoored(self) -> SyntaxEdit | None:
        return replace(self.without_frames(), or_last=False) if self.after else None

    def _keyword(self) -> ast.keyword:
        match Snippet(f"f({dedented(self.keyword)})").expression:
            case ast.Call(args=[], keywords=[ast.keyword(arg=str()) as keyword]):
                return keyword
        raise refusal(f"{self.keyword!r} is not one keyword", "write it like `limit=args.limit`")
