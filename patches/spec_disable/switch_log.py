"""The log lines that tell an operator when drafting stops and resumes.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

import time
from logging import Logger


class SwitchLog:
    """Logs switches, a few a minute: a batch at the threshold can switch at every step."""

    LINES, SECONDS = 4, 60.0

    def __init__(self, logger: Logger) -> None:
        self._logger = logger
        self._skipping = False
        self._unlogged = self._lines_left = 0
        self._window_end = float("-inf")

    def observe(self, skipping: bool, size: int) -> None:
        self._unlogged += skipping != self._skipping
        self._skipping = skipping
        if not self._unlogged:
            return
        if (now := time.monotonic()) >= self._window_end:
            self._window_end, self._lines_left = now + self.SECONDS, self.LINES
        if self._lines_left:
            state = "off" if skipping else "on"
            more = f" ({self._unlogged} switches since the last line)" * (self._unlogged > 1)
            self._logger.info("spec-disable: drafting %s at batch size %d%s", state, size, more)
            self._unlogged, self._lines_left = 0, self._lines_left - 1
