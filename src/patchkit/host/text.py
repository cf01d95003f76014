"""Text that came from a user or a file, on its way to a terminal or a report."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """With escapes for what a terminal would obey, or XML refuse."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
