"""The manual, read as Markdown."""

import re

from markdown_it import MarkdownIt

from support import CHECKOUT

PAGES = sorted(
    file.relative_to(CHECKOUT).as_posix()
    for file in (*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md"))
)


def tokens(page):
    parsed = MarkdownIt("commonmark").enable("table").parse((CHECKOUT / page).read_text())
    return [part for token in parsed for part in (token, *(token.children or ()))]


def blocks(page, language):
    return [
        token.content for token in tokens(page) if token.type == "fence" and token.info == language
    ]


def anchors(page):
    """Return the page's heading anchors, as GitHub generates them."""
    found = tokens(page)
    titles = (
        found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open"
    )
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def joined(text):
    """Join lines that are continued with a backslash."""
    return re.sub(r"\s*\\\n\s*", " ", text)


def replaced(text, places):
    """Replace all keys in one pass, since a replacement may contain another key."""
    return re.sub("|".join(map(re.escape, places)), lambda match: str(places[match[0]]), text)
