"""The edit that adds a parameter to a function."""

import ast
from dataclasses import KW_ONLY, dataclass, replace

from patchkit.edits.base import SyntaxEdit
from patchkit.host.errors import refusal
from patchkit.syntax.mismatch import InvalidEdit, missing, superseded
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet, same
from patchkit.syntax.source import Source, Splice


@dataclass(frozen=True)
class AddParameter(SyntaxEdit):
    """Add a parameter to a function: `after` another, or as the last before `**kwargs`.

    With `or_last`, it goes last if `after` is gone. To protect callers that pass arguments by
    position, `strict` refuses the edit if a positional parameter would follow the new one, and
    `before` names the only one that may come next.
    """

    parameter: str
    _: KW_ONLY
    after: str | None = None
    before: str | None = None
    or_last: bool = False
    strict: bool = False

    def validate(self) -> None:
        self._parsed()

    def describe(self) -> str:
        return f"add parameter {self._parsed()[0].arg} to {self.where.label}"

    def splice(self, search: Search) -> Splice | None:
        function, source = search.scope, search.source
        if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
            raise InvalidEdit(
                f"{self.where.label} is not a function", next_step="address a function"
            )
        new, existing = self._parsed(), parameters(function.args)
        name = new[0].arg
        if name in existing:
            if same(list(new), list(existing[name])):
                return None
            raise superseded(f"the parameter {name}", function, function.lineno)
        known = [*existing, "*"] if function.args.kwonlyargs else existing
        if self.after and self.after not in known and not self.or_last:
            names = ((node.arg, node.lineno) for node, _ in existing.values())
            raise missing(self.after, f"the parameters of {self.where.label}", names)
        positional = [*function.args.posonlyargs, *function.args.args]
        order = [node.arg for node in positional]
        shifted = positional[order.index(self.after) + 1 :] if self.after in order else positional
        if shifted and (self.strict or self.before) and shifted[0].arg != self.before:
            raise superseded("a parameter at that position", shifted[0], shifted[0].lineno)
        return self._add(source, function)

    def new_code(self) -> str:
        return self.parameter

    def with_strict_anchor(self) -> SyntaxEdit | None:
        return replace(self, or_last=False) if self.after else None

    def _add(self, source: Source, function: ast.stmt) -> Splice:
        from patchkit.syntax import commas, fragment, transformers

        indent = source.indent(function.lineno)
        new = transformers.new_code(self._header(), indent, source.indent_unit)
        found = fragment.Fragment.of_header(source, function)
        return found.transform(commas.InsertParameter(new, self.after))

    def _header(self) -> str:
        return f"def f({self.parameter.strip()}): pass"

    def _parsed(self) -> tuple[ast.arg, ast.expr | None]:
        match Snippet(self._header()).body:
            case [ast.FunctionDef(args=ast.arguments(args=[first]) as arguments)]:
                if len(found := parameters(arguments)) == 1:
                    return found[first.arg]
        raise refusal(f"{self.parameter!r} is not one parameter", "write it like `limit: int = 0`")


def parameters(arguments: ast.arguments) -> dict[str, tuple[ast.arg, ast.expr | None]]:
    """Map each parameter's name to its node and its default."""
    positional = [*arguments.posonlyargs, *arguments.args]
    required: list[ast.expr | None] = [None] * (len(positional) - len(arguments.defaults))
    nodes = [*positional, *arguments.kwonlyargs, arguments.vararg, arguments.kwarg]
    defaults = [*required, *arguments.defaults, *arguments.kw_defaults, None, None]
    return {
        node.arg: (node, default) for node, default in zip(nodes, defaults, strict=True) if node
    }
