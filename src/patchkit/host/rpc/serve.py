"""The remote end of a connection."""

import os
import queue
import select
import signal
import sys
import threading
import traceback

from patchkit.host.rpc.channel import MARK, PIECE, SECONDS_OF_SILENCE, Channel

# A job of the login shell may print into the same pipe, and could do so inside a longer write.
_AT_ONCE = select.PIPE_BUF - len(MARK) - 2


def main() -> None:
    """Answer calls until the connection ends, which stops the one in hand as Ctrl-C would."""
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
        for at in range(0, len(text), _AT_ONCE):
            mark = PIECE if at + _AT_ONCE < len(text) else MARK
            sys.stdout.buffer.write(b"\n%b%b\n" % (mark, text[at : at + _AT_ONCE]))
            sys.stdout.buffer.flush()
        return messages.get()

    try:
        threading.Thread(target=listen, daemon=True).start()
        Channel(exchange).converse(("return", "ready"))
    except KeyboardInterrupt:
        os._exit(0)  # a plain exit would trip over the listener's hold on standard input
    except Exception:
        traceback.print_exc()
    os._exit(1)
