"""Import statements, and the names in them."""

import ast
import copy
import re
from collections.abc import Sequence
from functools import partial

from patchkit.host.ast_walk import bound_names
from patchkit.host.errors import refusal
from patchkit.syntax.mismatch import shorten
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import Source, Splice

Import = ast.Import | ast.ImportFrom

_NAME = re.compile(r"(?<![.\w])[^\W\d]\w*\b(?!=[^=])")
_PROSE = re.compile(r'''#.*|(?<!f)"""[\s\S]*?"""|(?<!f)"[^"\n{]*"''')


def imports_in(code: str) -> list[Import]:
    body = Snippet(code).body
    if len(imports := [it for it in body if isinstance(it, Import)]) < len(body):
        raise refusal(f"{shorten(code)!r} is not an import", "use Insert for other statements")
    return imports


def imported_names(statement: ast.stmt) -> list[str]:
    """As they are written, so that `import a.b` can be told from `import a`."""
    if isinstance(statement, ast.Import):
        return [it.asname or it.name for it in statement.names]
    return bound_names(statement)


def module_of(statement: Import) -> str:
    if isinstance(statement, ast.Import):
        return statement.names[0].name
    return "." * statement.level + (statement.module or "")


def is_like(one: ast.stmt, other: ast.stmt) -> bool:
    """Whether both import names from the same module."""
    if isinstance(one, ast.ImportFrom) and isinstance(other, ast.ImportFrom):
        return module_of(one) == module_of(other)
    return False


def with_names(
    source: Source, host: ast.ImportFrom, start: int, stop: int, names: Sequence[ast.alias] = ()
) -> Splice:
    """Put `names` in place of the host's from `start` to `stop`."""
    from patchkit.syntax.commas import with_items  # late: listing a patch needs no libcst
    from patchkit.syntax.fragment import rewrite

    donor = f"from _ import {', '.join(map(ast.unparse, names))}" if names else "[]"
    newline = source.newline(host.lineno)
    text = rewrite(source.code(host), newline, partial(with_items, start, stop, donor))
    return Splice(source.start(host), source.end(host), text)


def imports_of(imports: Sequence[Import], names: set[str]) -> str:
    """The code of those imports, for these names alone."""
    lines = []
    for statement in map(copy.copy, imports):
        pairs = zip(bound_names(statement), statement.names, strict=True)
        statement.names = [alias for name, alias in pairs if name in names]
        lines += [ast.unparse(statement)] if statement.names else []
    return "\n".join(lines)


def names_used(code: str) -> set[str]:
    """By the text alone, as the code may be a fragment: no attribute, keyword or word of prose."""
    return set(_NAME.findall(_PROSE.sub(" ", code)))
