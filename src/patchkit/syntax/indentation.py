"""Find the headings above a line, such as its function and its `if`, from indentation alone.

This is for text that has no syntax tree: C++ or YAML, a hunk of a diff, or a Python file that a
hand edit has broken.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

_MAX_CONDITION_LINES = 30
_BRANCH = re.compile(rb"(if|elif|else|for|while|with|try|except|catch|finally|match|switch|case)\b")
_NO_HEADING = re.compile(rb"#|//|/?\*|[)\]]|[{};,\s]*$")
_FUNCTION = re.compile(rb"\s*(async +)?def ")
_EXIT = re.compile(rb"\s*(return|continue|break)\b")
_DIRECTIVE = re.compile(rb"\s*#(if|elif|else|endif)")
_BRACKET_OR_HASH = re.compile(rb"\n(\[.*|[^\S\n]*#.*)")
_SECTION = re.compile(rb"\[+[\w.\"' -]+\]+\s*$")


def headings(lines: Sequence[bytes], at: int, indent: int) -> tuple[bytes, ...]:
    """The headings, outermost first, of a line with this indentation at index `at`."""
    found, index = [], at
    while (opener := _enclosing_heading(lines, index, indent)) is not None:
        index, indent = opener, indentation(lines[opener])
        found.append(_heading_at(lines, index))
    return (*_section_and_directives(lines, at), *reversed(found))


def early_exits(lines: Sequence[bytes], at: int, indent: int) -> set[bytes]:
    """The conditions under which the function returns, continues or breaks before such a line."""
    found = set()
    for index in range(at - 1, -1, -1):
        line = lines[index]
        if not indent or (_FUNCTION.match(line) and indentation(line) < indent):
            break
        if line[:indent].strip() and not _NO_HEADING.match(line.strip()):
            indent = indentation(line)
        elif _EXIT.match(line) and indentation(line) > indent:
            opener = _enclosing_heading(lines, index, indentation(line))
            if opener is not None and indentation(lines[opener]) == indent:
                found.add(_heading_at(lines, opener))
    return set(filter(is_branch, found))


def all_headings(lines: Sequence[bytes]) -> Counter[bytes]:
    """Count the headings of a file, taking every line as one."""
    return Counter(_heading_at(lines, index) for index in range(len(lines)))


def heading_of(line: bytes) -> bytes:
    """Normalize a heading. A branch keeps its condition; other lines end at their first bracket."""
    text = b" ".join(line.split()).removeprefix(b"}").removesuffix(b"{").strip()
    if not is_branch(text):
        text = text.removeprefix(b"async ").partition(b"(")[0] or text
    return re.sub(rb"^(el|else )(?=if\b)", b"", text).removesuffix(b":").strip()


def is_branch(heading: bytes) -> bool:
    return _BRANCH.match(heading) is not None or _DIRECTIVE.match(heading) is not None


def indentation(line: bytes) -> int:
    return len(line) - len(line.lstrip(b" \t"))


def first_indentation(lines: Iterable[bytes]) -> int:
    """The indentation of the first line that is not blank."""
    return next((indentation(line) for line in lines if line.strip()), 0)


def _enclosing_heading(lines: Sequence[bytes], below: int, indent: int) -> int | None:
    """The index of the nearest heading above `below` that is indented less than `indent`."""
    for index in range(below - 1, -1, -1) if indent else ():
        line = lines[index]
        if line[:indent].strip() and not _NO_HEADING.match(line.strip()):
            return index
    return None


def _heading_at(lines: Sequence[bytes], index: int) -> bytes:
    """The full heading on a line: with the branch above an `else`, and all lines of a condition."""
    text = lines[index]
    if heading_of(text) == b"else":
        sibling = _enclosing_heading(lines, index, indentation(text) + 1)
        if sibling is not None and heading_of(lines[sibling]) != b"else":
            return b"else of " + _heading_at(lines, sibling)
    if not is_branch(heading_of(text)):
        return heading_of(text)
    for line in lines[index + 1 : index + _MAX_CONDITION_LINES]:
        if text.count(b"(") <= text.count(b")"):
            break
        text += line
    return heading_of(text)


def _section_and_directives(lines: Sequence[bytes], at: int) -> list[bytes]:
    """The section of an INI or TOML file, and the open conditions of C's preprocessor."""
    section: list[bytes] = []
    conditions: list[bytes] = []
    for line in _BRACKET_OR_HASH.findall(b"\n".join([b"", *lines[:at]])):
        if _SECTION.match(line):
            section = [line.strip()]
        elif found := _DIRECTIVE.match(line):
            closed = conditions.pop() if found[1] != b"if" and conditions else b""
            if found[1] != b"endif":
                conditions.append(b"#else of " + closed if found[1] == b"else" else line.strip())
    return section + conditions
