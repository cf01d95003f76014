"""The log lines that tell an operator when drafting stops and resumes.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

import time
from logging import Logger


class SwitchLog:
    """Logs a few switches a minute, since a batch at the threshold can switch at every step."""

    LINES_PER_WINDOW = 4
    WINDOW_SECONDS = 60.0

    def __init__(self, logger: Logger) -> None:
        self._logger = logger
        self._skipping = False
        self._unlogged = 0
        self._lines_left = 0
        self._window_end = float("-inf")

    def observe(self, skipping: bool, size: int) -> None:
        if skipping != self._skipping:
            self._unlogged += 1
        self._skipping = skipping
        if not self._unlogged:
            return
        if (now := time.monotonic()) >= self._window_end:
            self._window_end = now + self.WINDOW_SECONDS
            self._lines_left = self.LINES_PER_WINDOW
        if self._lines_left:
            state = "off" if skipping else "on"
            more = f" ({self._unlogged} switches since the last line)" if self._unlogged > 1 else ""
            self._logger.info("spec-disable: drafting %s at batch size %d%s", state, size, more)
            self._unlogged = 0
            self._lines_left -= 1
