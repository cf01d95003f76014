"""The manual, read as Markdown."""

import re

from markdown_it import MarkdownIt

from support import CHECKOUT

PAGES = sorted(
    it.relative_to(CHECKOUT).as_posix()
    for it in (*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md"))
)


def tokens(page):
    parsed = MarkdownIt("commonmark").enable("table").parse((CHECKOUT / page).read_text())
    return [it for token in parsed for it in (token, *(token.children or ()))]


def blocks(page, language):
    return [it.content for it in tokens(page) if it.type == "fence" and it.info == language]


def anchors(page):
    """As GitHub makes them."""
    found = tokens(page)
    titles = (found[at + 1].content for at, it in enumerate(found) if it.type == "heading_open")
    return [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in titles]


def joined(text):
    """With each continued line made one."""
    return re.sub(r"\s*\\\n\s*", " ", text)


def replaced(text, places):
    """In one pass, as a new place may hold an old one's name."""
    return re.sub("|".join(map(re.escape, places)), lambda it: str(places[it[0]]), text)
