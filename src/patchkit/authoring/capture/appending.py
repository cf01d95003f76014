"""Adding lines to a user's module, without changing any that it has."""

import ast
from collections.abc import Mapping
from itertools import takewhile

from patchkit.authoring.render import import_text
from patchkit.host.ast_walk import is_docstring
from patchkit.syntax.source import Source


def with_statement(source: Source, statement: str, imports: Mapping[str, set[str]]) -> bytes:
    """`imports` are the names that the statement needs, by module. Missing ones go to the top."""
    newline = "\r\n" if "\r\n" in source.text else "\n"
    lines = [*source.lines]
    if not lines[-1].endswith(("\n", "\r")):
        lines[-1] += newline
    head = list(takewhile(_is_preamble, source.tree.body))
    missing = {module: names - _imported(head, module) for module, names in imports.items()}
    added = "".join(f"{import_text(module, it)}\n" for module, it in missing.items() if it)
    position = (head[-1].end_lineno or 0) if head else len(lines)
    lines.insert(position, added.replace("\n", newline))
    lines.append(f"\n{statement}\n".replace("\n", newline))
    return "".join(lines).encode(source.encoding, "backslashreplace")


def _is_preamble(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom) or is_docstring(statement)


def _imported(statements: list[ast.stmt], module: str) -> set[str]:
    return {
        alias.name
        for it in statements
        if isinstance(it, ast.ImportFrom) and it.module == module and not it.level
        for alias in it.names
        if not alias.asname
    }
