"""New code as the file that gets it would write it.

libcst is loaded on first use, so that a patch can be listed and shown without waiting for it.
"""

from patchkit.syntax.source import Source


def render(code: str, source: Source, line: int, indent: str) -> str:
    """`code` as whole lines that can stand at `line`, indented by `indent`."""
    from patchkit.syntax import layout

    return layout.indented(code, indent, source.indent_unit).replace("\n", source.newline(line))


def parenthesized(code: str) -> str:
    from patchkit.syntax import layout

    return layout.in_parentheses(code)
