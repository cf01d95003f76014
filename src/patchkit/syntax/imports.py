"""Import statements, and the names in them."""

import ast
import copy
import re
from collections.abc import Sequence

from patchkit.host.ast_walk import bound_names
from patchkit.host.errors import refusal
from patchkit.syntax.mismatch import shorten
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import Source, Splice

Import = ast.Import | ast.ImportFrom

_NAME = re.compile(r"(?<![.\w])[^\W\d]\w*\b(?!=[^=])")
_COMMENT_OR_STRING = re.compile(r'''#.*|(?<!f)"""[\s\S]*?"""|(?<!f)"[^"\n{]*"''')


def imports_in(code: str) -> list[Import]:
    """Parse code that must consist of import statements."""
    body = Snippet(code).body
    imports = [copy.copy(statement) for statement in body if isinstance(statement, Import)]
    if len(imports) < len(body):
        raise refusal(f"{shorten(code)!r} is not an import", "use Insert for other statements")
    return imports


def imported_names(statement: ast.stmt) -> list[str]:
    """The names that a statement binds, but with `a.b` and not `a` for `import a.b`."""
    if isinstance(statement, ast.Import):
        return [alias.asname or alias.name for alias in statement.names]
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


def add_names(
    source: Source, statement: ast.ImportFrom, index: int, names: Sequence[ast.alias]
) -> Splice:
    """Add names to a `from` import, at a position among those that it has."""
    from patchkit.syntax import commas, fragment, transformers

    code = fragment.parse_cst(f"from _ import {', '.join(map(ast.unparse, names))}").module
    new = commas.items_of(transformers.only_statement(code))
    found = fragment.Fragment.of_statement(source, statement)
    return found.transform(commas.ReplaceItems(index, index, new))


def remove_names(source: Source, statement: ast.ImportFrom, indices: Sequence[int]) -> Splice:
    """Remove the names at these positions from a `from` import."""
    from patchkit.syntax import commas, fragment

    removals = [commas.ReplaceItems(index, index + 1) for index in sorted(indices, reverse=True)]
    return fragment.Fragment.of_statement(source, statement).transform(*removals)


def imports_of(imports: Sequence[Import], names: set[str]) -> str:
    """The code of these imports, reduced to the given names."""
    lines = []
    for statement in map(copy.copy, imports):
        pairs = zip(bound_names(statement), statement.names, strict=True)
        statement.names = [alias for name, alias in pairs if name in names]
        if statement.names:
            lines.append(ast.unparse(statement))
    return "\n".join(lines)


def names_used(code: str) -> set[str]:
    """The variable names in code, found by its text because a fragment may not parse.

    Attributes, keyword arguments, comments and most strings are skipped.
    """
    return set(_NAME.findall(_COMMENT_OR_STRING.sub(" ", code)))
