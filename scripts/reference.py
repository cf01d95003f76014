"""Generates the reference sections of the docs. Each lies between two HTML comments."""

import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import patchkit
from patchkit.edits.base import SyntaxEdit

ROOT = Path(__file__).parents[1]


def patches() -> Iterator[str]:
    for folder in sorted((ROOT / "patches").glob("*/patch.py")):
        [patch] = patchkit.load_patches(folder.parent)
        yield f"## {patch.name}"
        yield _filled(_first_paragraph(patch.description))
        yield f"```text\n{inspect.cleandoc(patch.usage)}\n```"


def edits() -> Iterator[str]:
    exported = (getattr(patchkit, name) for name in patchkit.__all__ if name != "Edit")
    classes = [
        value for value in exported if isinstance(value, type) and issubclass(value, patchkit.Edit)
    ]
    rows = ([f"`{_call(edit)}`", _prose(_first_paragraph(edit.__doc__ or ""))] for edit in classes)
    yield _table(["edit", "what it does"], rows)


def pages() -> dict[Path, str]:
    """Return the up-to-date content of each page."""
    result = {}
    for name, part in {"catalogue": patches, "edits": edits}.items():
        page = ROOT / "docs" / f"{name}.md"
        start = f"<!-- the {part.__name__}: scripts/reference writes it -->\n"
        end = f"<!-- end of the {part.__name__} -->\n"
        text = page.read_text()
        before, after = text[: text.index(start)], text[text.index(end) :]
        result[page] = before + start + "\n\n".join(part()) + "\n" + after
    return result


def _call(edit: type) -> str:
    """Return an edit's signature, without the keywords that all syntax edits share."""
    shared = {"under", "within", "stay", "exact", "past", "repeats"}
    words = [
        f"{name}=" if parameter.kind is parameter.KEYWORD_ONLY else name
        for name, parameter in inspect.signature(edit).parameters.items()
        if not (name in shared and issubclass(edit, SyntaxEdit))
    ]
    return f"{edit.__name__}({', '.join(words)})"


def _first_paragraph(text: str) -> str:
    return inspect.cleandoc(text).partition("\n\n")[0]


def _prose(text: str) -> str:
    """Convert help text to Markdown: flags, variables and <this> become code."""
    code = r"`[^`]*`|((?<![\w-])--[\w=-]*\w|\b[A-Z]+_[A-Z_]+\b|<[^<>]+>)"
    return re.sub(
        code, lambda match: f"`{match[1]}`" if match[1] else match[0], " ".join(text.split())
    )


def _filled(text: str) -> str:
    return textwrap.fill(_prose(text), 100, break_on_hyphens=False, break_long_words=False)


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (head, *rows)]
    first, *rest = (f"| {line} |" for line in lines)
    return "\n".join([first, "|---" * len(head) + "|", *rest])


if __name__ == "__main__":
    for path, content in pages().items():
        path.write_text(content)
