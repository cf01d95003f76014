"""Calls and answers over a pair of streams. The ends take turns, and a call may call back."""

import base64
import json
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from patchkit.errors import PatchkitError, explaining_os_errors
from patchkit.remote.wire import Wire
from patchkit.target.host import Host, Question

MARK = b"patchkit-message "
"""Begins each message, which is a line. A login shell may print anything around them."""
SECONDS_OF_SILENCE = 90
"""After which the remote end takes the connection for lost."""


def packed(document: object) -> bytes:
    return base64.b64encode(zlib.compress(json.dumps(document).encode(), 1)) + b"\n"


class Channel:
    """`exchange` sends a line, and gives the next message of the other end."""

    def __init__(self, exchange: Callable[[bytes], bytes], host: Host | None = None) -> None:
        self._exchange, self._wire = exchange, Wire(host, self.call)

    def call(self, function: object, /, *arguments: Any, **options: Any) -> Any:
        return self.converse(("call", function, arguments, options))

    def converse(self, message: object) -> Any:
        """Send a message, and answer the other end's calls until it returns or raises."""
        while True:
            line = self._exchange(b"\n" + MARK + packed(self._wire.encode(message)))
            document = json.loads(zlib.decompress(base64.b64decode(line.removeprefix(MARK))))
            match self._wire.decode(document):
                case "call", function, arguments, options:
                    message = _outcome(function, arguments, options)
                case "raise", problems:
                    raise PatchkitError(*problems)
                case _, result:
                    return result


def answers(questions: Sequence[Question]) -> dict[int, Any]:
    """By position. One that fails is left out, to fail again if it is really asked."""
    found = {}
    for position, (function, arguments) in enumerate(questions):
        with suppress(PatchkitError, OSError):
            found[position] = function(*arguments)
    return found


def _outcome(function: Callable[..., Any], arguments: Any, options: Any) -> tuple[str, Any]:
    try:
        with explaining_os_errors():
            return "return", function(*arguments, **options)
    except PatchkitError as error:
        return "raise", error.problems
