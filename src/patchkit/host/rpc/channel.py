"""Remote calls over a pair of streams, and the loop that serves them on the remote host.

The two ends take turns. While handling a call, one end may call the other back.
"""

import base64
import json
import os
import queue
import select
import signal
import sys
import threading
import traceback
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from patchkit.host.dispatch import Call, Host
from patchkit.host.errors import (
    PatchkitError,
    Problem,
    describe_error,
    explaining_os_errors,
    suggest_command,
    target_options,
    using_target_options,
)
from patchkit.host.rpc.wire import Wire

MARK = b"patchkit-message "
"""Starts each message, which is one line. A login shell may print other lines in between."""
PIECE = b"patchkit-piece "
"""Starts each part of a long message from the host, except the last, which starts with `MARK`."""
SECONDS_OF_SILENCE = 90
"""The remote end treats the connection as lost after this long without input."""

# Only writes up to PIPE_BUF are atomic, and a job of the login shell may write to the same pipe.
_MAX_PIECE_BYTES = select.PIPE_BUF - len(MARK) - 2


def packed(document: object) -> bytes:
    return base64.b64encode(zlib.compress(json.dumps(document).encode(), 1)) + b"\n"


class Channel:
    """One end of a connection. `exchange` sends a line and returns the other end's next message."""

    def __init__(self, exchange: Callable[[bytes], bytes], host: Host | None = None) -> None:
        self._exchange, self._wire = exchange, Wire(host, self.call)
        self._is_remote = host is None

    def call(self, function: object, /, *arguments: Any, **options: Any) -> Any:
        return self.converse(("call", function, arguments, options, target_options.get()))

    def converse(self, message: object) -> Any:
        """Send a message, and answer the other end's calls until it returns or raises."""
        while True:
            line = self._exchange(b"\n" + MARK + packed(self._wire.encode(message)))
            document = json.loads(zlib.decompress(base64.b64decode(line.removeprefix(MARK))))
            match self._wire.decode(document):
                case "call", function, arguments, options, callers_target:
                    with using_target_options(callers_target):
                        message = self._outcome(function, arguments, options)
                case "raise", problems:
                    raise PatchkitError(*problems)
                case _, result:
                    return result

    def _outcome(
        self, function: Callable[..., Any], arguments: Any, options: Any
    ) -> tuple[str, Any]:
        try:
            with explaining_os_errors():
                return "return", function(*arguments, **options)
        except PatchkitError as error:
            return "raise", error.problems
        except Exception as error:
            if not self._is_remote:
                raise
            return "raise", [_unexpected(error)]


def answers(calls: Sequence[Call]) -> dict[int, Any]:
    """Make several calls, and return the results by position.

    A call that fails is omitted. It raises its error later, if it is ever made directly.
    """
    found = {}
    for position, (function, arguments) in enumerate(calls):
        with suppress(PatchkitError, OSError):
            found[position] = function(*arguments)
    return found


def serve() -> None:
    """Answer calls until the connection ends, which interrupts the current call like Ctrl-C."""
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, signal.default_int_handler)
    messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    main_thread = threading.get_ident()

    def listen() -> None:
        for line in sys.stdin.buffer:
            signal.alarm(SECONDS_OF_SILENCE)
            if line.startswith(MARK) and line.endswith(b"\n"):
                messages.put(line)
        signal.pthread_kill(main_thread, signal.SIGINT)

    def exchange(line: bytes) -> bytes:
        text = line.strip().removeprefix(MARK)
        for start in range(0, len(text), _MAX_PIECE_BYTES):
            mark = PIECE if start + _MAX_PIECE_BYTES < len(text) else MARK
            sys.stdout.buffer.write(b"\n%b%b\n" % (mark, text[start : start + _MAX_PIECE_BYTES]))
            sys.stdout.buffer.flush()
        return messages.get()

    try:
        threading.Thread(target=listen, daemon=True).start()
        Channel(exchange).converse(("return", "ready"))
    except KeyboardInterrupt:
        os._exit(0)  # a normal exit would fail, because the listener thread holds standard input
    except Exception:
        traceback.print_exc()
    os._exit(1)


def _unexpected(error: Exception) -> Problem:
    """Describe a bug on the host, with its location, since the traceback is not sent."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return Problem(
        f"patchkit itself failed on the host, with {describe_error(error)}",
        f"report this as a bug in patchkit; {suggest_command('status')} shows the host's state",
        f"{frame.filename}:{frame.lineno}, in Python {sys.version.split()[0]}",
    )
