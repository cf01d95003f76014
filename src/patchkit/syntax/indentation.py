"""What a line stands under, read from indentation alone, in a file of any language.

This serves where there is no syntax tree: in C++ or YAML, in a hunk, and in a file that a hand edit
has broken.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

_LONGEST_CONDITION = 30  # lines
_BRANCH = re.compile(rb"(if|elif|else|for|while|with|try|except|catch|finally|match|switch|case)\b")
_NO_HEADING = re.compile(rb"#|//|/?\*|[)\]]|[{};,\s]*$")
_FUNCTION = re.compile(rb"\s*(async +)?def ")
_EXIT = re.compile(rb"\s*(return|continue|break)\b")
_DIRECTIVE = re.compile(rb"\s*#(if|elif|else|endif)")
_SECTION = re.compile(rb"\[+[\w.\"' -]+\]+\s*$")


def headings(lines: Sequence[bytes], at: int, indent: int) -> tuple[bytes, ...]:
    """From the outermost, for a line with that indentation in the place of `lines[at]`."""
    found, index = [], at
    while (opener := _opener(lines, index, indent)) is not None:
        index, indent = opener, indentation(lines[opener])
        found.append(_heading_at(lines, index))
    return (*_unindented(lines, at), *reversed(found))


def early_exits(lines: Sequence[bytes], at: int, indent: int) -> set[bytes]:
    """The conditions above such a line, in its function, on which the code leaves before it."""
    found = set()
    for index in range(at - 1, -1, -1):
        line = lines[index]
        if not indent or (_FUNCTION.match(line) and indentation(line) < indent):
            break
        if line[:indent].strip() and not _NO_HEADING.match(line.strip()):
            indent = indentation(line)
        elif _EXIT.match(line) and indentation(line) > indent:
            opener = _opener(lines, index, indentation(line))
            if opener is not None and indentation(lines[opener]) == indent:
                found.add(_heading_at(lines, opener))
    return set(filter(is_branch, found))


def all_headings(lines: Sequence[bytes]) -> Counter[bytes]:
    """What each line would be as a heading."""
    return Counter(_heading_at(lines, index) for index in range(len(lines)))


def heading_of(line: bytes) -> bytes:
    """A branch by its whole condition, and anything else by what stands before its bracket."""
    text = b" ".join(line.split()).removeprefix(b"}").removesuffix(b"{").strip()
    if not is_branch(text):
        text = text.removeprefix(b"async ").partition(b"(")[0] or text
    return re.sub(rb"^(el|else )(?=if\b)", b"", text).removesuffix(b":").strip()


def is_branch(heading: bytes) -> bool:
    return _BRANCH.match(heading) is not None or _DIRECTIVE.match(heading) is not None


def indentation(line: bytes) -> int:
    return len(line) - len(line.lstrip(b" \t"))


def first_indentation(lines: Iterable[bytes]) -> int:
    """Of the first line that is not blank."""
    return next((indentation(line) for line in lines if line.strip()), 0)


def _opener(lines: Sequence[bytes], below: int, indent: int) -> int | None:
    for index in range(below - 1, -1, -1) if indent else ():
        line = lines[index]
        if line[:indent].strip() and not _NO_HEADING.match(line.strip()):
            return index
    return None


def _heading_at(lines: Sequence[bytes], index: int) -> bytes:
    """An `else` names the branch above it, and a condition goes on until its brackets close."""
    text = lines[index]
    if heading_of(text) == b"else":
        sibling = _opener(lines, index, indentation(text) + 1)
        if sibling is not None and heading_of(lines[sibling]) != b"else":
            return b"else of " + _heading_at(lines, sibling)
    for line in (
        lines[index + 1 : index + _LONGEST_CONDITION] if is_branch(heading_of(text)) else ()
    ):
        if text.count(b"(") <= text.count(b")"):
            break
        text += line
    return heading_of(text)


def _unindented(lines: Sequence[bytes], at: int) -> list[bytes]:
    """The section of an INI or TOML file, and the open conditions of C's preprocessor."""
    section: list[bytes] = []
    conditions: list[bytes] = []
    for line in (line for line in lines[:at] if b"#" in line or line.startswith(b"[")):
        if _SECTION.match(line):
            section = [line.strip()]
        elif found := _DIRECTIVE.match(line):
            closed = conditions.pop() if found[1] != b"if" and conditions else b""
            if found[1] != b"endif":
                conditions.append(b"#else of " + closed if found[1] == b"else" else line.strip())
    return section + conditions
