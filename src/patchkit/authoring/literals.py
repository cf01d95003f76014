"""Text as Python string literals, quoted as `ruff format` would quote them."""

import textwrap


def quoted(text: str) -> str:
    """One line, exact for any text."""
    quote = "'" if text.count('"') > text.count("'") else '"'
    escaped = (it if it.isprintable() and it != "\\" else ascii(it)[1:-1] for it in text)
    return quote + "".join(escaped).replace(quote, f"\\{quote}") + quote


def line_by_line(text: str) -> list[str]:
    """Adjacent literals, one for each line, exact for any text."""
    *whole, rest = text.split("\n")
    return [quoted(f"{line}\n") for line in whole] + ([quoted(rest)] if rest or not whole else [])


def block(code: str, indent: str) -> str | None:
    """Triple-quoted and indented, for code that is dedented when read. None where unreadable."""
    quote = next((it for it in ('"""', "'''") if it not in code), None)
    if quote is None or not code.replace("\n", "").replace("\t", "").isprintable():
        return None
    prefix = "r" if "\\" in code else ""
    return f"{prefix}{quote}\n{textwrap.indent(code, indent)}\n{indent}{quote}"
