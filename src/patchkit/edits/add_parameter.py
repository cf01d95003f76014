import ast
from dataclasses import KW_ONLY, dataclass, replace

import libcst as cst

from patchkit.edits.base import SyntaxEdit
from patchkit.host.errors import refusal
from patchkit.syntax.commas import insert_item
from patchkit.syntax.fragment import cst_of, rewrite
from patchkit.syntax.mismatch import Unworkable, missing, superseded
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet, same
from patchkit.syntax.source import Splice

_MARKS: dict[type, str] = {cst.ParamStar: "*", cst.ParamSlash: "/"}
_LISTS = ("posonly_params", "params", "kwonly_params")
_GROUPS = ("posonly_params", "posonly_ind", "params", "star_arg", "kwonly_params", "star_kwarg")


@dataclass(frozen=True)
class AddParameter(SyntaxEdit):
    """Add a parameter to a function: `after` another, or as the last before `**kwargs`.

    With `strict`, no positional parameter may stand behind it, as it would be shifted. With
    `before`, none may but from that one on.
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
            raise Unworkable(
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
            names = ((it, node.lineno) for it, (node, _) in existing.items())
            raise missing(self.after, f"the parameters of {self.where.label}", names)
        behind = [*function.args.posonlyargs, *function.args.args]
        order = [node.arg for node in behind]
        behind = behind[order.index(self.after) + 1 :] if self.after in order else behind
        if behind and (self.strict or self.before) and behind[0].arg != self.before:
            raise superseded("a parameter at that position", behind[0], behind[0].lineno)
        # libcst gets the header alone, however long the body is.
        start = source.offset(function.lineno, function.col_offset)
        end = source.start(function.body[0])
        newline = source.newline(function.lineno)
        return Splice(start, end, rewrite(source.text[start:end], newline, self._add, after="pass"))

    def new_code(self) -> str:
        return self.parameter

    def witnessed(self) -> SyntaxEdit | None:
        return replace(self, or_last=False) if self.after else None

    def _add(self, module: cst.Module) -> cst.Module:
        function = cst.ensure_type(module.body[0], cst.FunctionDef)
        slots = [
            (group, item)
            for group in _GROUPS
            for value in [getattr(function.params, group)]
            for item in (value if group in _LISTS else [value])
            if isinstance(item, cst.CSTNode)
        ]
        groups, items = [group for group, _ in slots], [item for _, item in slots]
        index = len(items) - groups.count("star_kwarg")
        names = [
            item.name.value if isinstance(item, cst.Param) else _MARKS[type(item)] for item in items
        ]
        if self.after and self.after in names:
            index = min(index, names.index(self.after) + 1)
        if "star_arg" in groups[:index]:
            groups.insert(index, "kwonly_params")
        else:
            groups.insert(index, "posonly_params" if "posonly_ind" in groups[index:] else "params")
        new = cst.ensure_type(cst_of(self._header()).body[0], cst.FunctionDef).params.params[0]
        items = insert_item(items, index, new, function.whitespace_before_params)
        slots = list(zip(groups, items, strict=True))
        changes: dict[str, object] = dict(slots)
        changes |= {name: [item for group, item in slots if group == name] for name in _LISTS}
        return module.with_deep_changes(function.params, **changes)

    def _header(self) -> str:
        return f"def f({self.parameter.strip()}): pass"

    def _parsed(self) -> tuple[ast.arg, ast.expr | None]:
        match Snippet(self._header()).body:
            case [ast.FunctionDef(args=ast.arguments(args=[first]) as arguments)]:
                if len(found := parameters(arguments)) == 1:
                    return found[first.arg]
        raise refusal(f"{self.parameter!r} is not one parameter", "write it like `limit: int = 0`")


def parameters(arguments: ast.arguments) -> dict[str, tuple[ast.arg, ast.expr | None]]:
    """Each parameter with its default, by name."""
    positional = [*arguments.posonlyargs, *arguments.args]
    required: list[ast.expr | None] = [None] * (len(positional) - len(arguments.defaults))
    nodes = [*positional, *arguments.kwonlyargs, arguments.vararg, arguments.kwarg]
    defaults = [*required, *arguments.defaults, *arguments.kw_defaults, None, None]
    return {it.arg: (it, default) for it, default in zip(nodes, defaults, strict=True) if it}
