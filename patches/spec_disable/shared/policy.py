"""Whether a step drafts under the present threshold, and the log lines that report it.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

import time
from logging import Logger
from typing import Any

ALWAYS, NEVER, AUTO = 0, -1, "auto"
LONGEST_STEP_SECONDS = 10.0  # a longer gap between two results means that the engine was paused


def is_setting(value: object) -> bool:
    return value == AUTO or (type(value) is int and value >= NEVER)


class Policy:
    """`setting` is a batch size, ALWAYS, NEVER, or AUTO, which leaves it to the controller.

    With `verifies_later`, a step's drafts are verified in the next step, as on vLLM.
    """

    def __init__(
        self, setting: Any, controller: Any, logger: Logger, *, verifies_later: bool = False
    ) -> None:
        self.setting, self._verifies_later = setting, verifies_later
        self._skipped_steps = self._reported_steps = 0
        self._controller, self._logger = controller, logger
        self._switches = SwitchLog(logger)
        self._size = 1  # of the latest batch
        self._drafted = False  # in the latest step that has finished
        self._last_result_time = float("-inf")

    def drafts(self, size: int) -> bool:
        """Decide one step."""
        self._size = size
        drafts = self._controller.drafts(size) if self.setting == AUTO else self._is_drafting()
        self._skipped_steps += not drafts
        self._switches.observe(self._is_drafting(), size)
        return bool(drafts)

    def decode_finished(
        self, size: int, drafted: bool, tokens: int, requests: int | None = None
    ) -> None:
        """`requests` made the `tokens`. Give it where `size` is the batch of another rank."""
        seconds = self._time_since_last_result()
        verified = self._drafted if self._verifies_later else drafted
        self._drafted = drafted
        if self.setting != AUTO:
            return
        requests = size if requests is None else requests
        if verified and requests:
            self._controller.record_tokens(requests, tokens)
        self._controller.record_step(size, drafted, seconds, seconds > 0)

    def prefill_finished(self, drafted: bool | None = None) -> None:
        """Such a step is not measured. Give `drafted` if `drafts` decided it."""
        seconds = self._time_since_last_result()
        if drafted is not None:
            self._drafted = drafted
            if self.setting == AUTO:
                self._controller.record_step(self._size, drafted, seconds, False)

    def state(self) -> dict[str, Any]:
        return {
            "setting": self.setting,
            "threshold": self._controller.threshold if self.setting == AUTO else self.setting,
            "drafting": self._is_drafting(),
            "skipped_steps": self._skipped_steps,
        }

    def metrics_update(self) -> dict[str, int]:
        """The gauges, and the steps skipped since the last call."""
        state, reported = self.state(), self._reported_steps
        self._reported_steps = self._skipped_steps
        return {
            "threshold": state["threshold"],
            "drafting": int(state["drafting"]),
            "newly_skipped": self._skipped_steps - reported,
        }

    def announce(self, max_batch: int, max_batch_flag: str) -> None:
        """Log the setting, at start-up and after a change."""
        if self.setting == AUTO:
            self._logger.info("spec-disable: the threshold is chosen from measured step times")
        elif self.setting in (ALWAYS, NEVER):
            state = "on" if self.setting == ALWAYS else "off"
            self._logger.info("spec-disable: drafting is %s at every batch size", state)
        elif self.setting < max_batch:
            self._logger.info(
                "spec-disable: drafting stops above a decode batch of %d", self.setting
            )
        else:
            self._logger.warning(
                "spec-disable: drafting stops above a decode batch of %d, which is never reached "
                "with %s %d",
                self.setting,
                max_batch_flag,
                max_batch,
            )

    def _time_since_last_result(self) -> float:
        """A step's time, or 0 after a pause. The engine waits for each result anyway."""
        now = time.perf_counter()
        seconds, self._last_result_time = now - self._last_result_time, now
        return seconds if seconds < LONGEST_STEP_SECONDS else 0.0

    def _is_drafting(self) -> bool:
        """The choice for the latest batch. The controller's short probes do not count."""
        if self.setting == AUTO:
            return bool(self._controller.prefers_drafts)
        return bool(self.setting == ALWAYS or self._size <= self.setting)


class SwitchLog:
    """Logs a few switches a minute, since a batch at the threshold can switch at every step."""

    LINES_PER_WINDOW = 4
    WINDOW_SECONDS = 60.0

    def __init__(self, logger: Logger) -> None:
        self._logger = logger
        self._drafting = True
        self._unlogged = 0
        self._lines_left = 0
        self._window_end = float("-inf")

    def observe(self, drafting: bool, size: int) -> None:
        has_switched, self._drafting = drafting != self._drafting, drafting
        self._unlogged += has_switched
        if not self._unlogged:
            return
        if (now := time.monotonic()) >= self._window_end:
            self._window_end = now + self.WINDOW_SECONDS
            self._lines_left = self.LINES_PER_WINDOW
        if self._lines_left:
            state = "on" if drafting else "off"
            more = f" ({self._unlogged} switches since the last line)" if self._unlogged > 1 else ""
            self._logger.info("spec-disable: drafting %s at batch size %d%s", state, size, more)
            self._unlogged = 0
            self._lines_left -= 1
        elif has_switched and self._unlogged == 1:
            # Otherwise the last line would name a state that no longer holds.
            self._logger.info(
                "spec-disable: drafting switches often; not logged for up to a minute"
            )
