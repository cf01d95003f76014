"""What a rehearsal has found, on its way out of the serving interpreter."""

import json
import os
from typing import Any, NoReturn

from patchkit.host.redaction import Secrets
from patchkit.host.scripts.preflight.hardware import has_gpu

_LONGEST_TEXT = 600


class Report:
    def __init__(self) -> None:
        self._replies = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(2, 1)  # what the framework prints must not mix with the replies
        self._waiting: list[tuple[str, Any]] = []
        self.secrets = Secrets()
        self.has_read_arguments = self.lacks_gpu = self.lacks_model = False
        self.left_out: list[str] = []
        """The flags that the framework's checks go on without."""

    def add(self, kind: str, content: object) -> None:
        self._waiting.append((kind, content))

    def problem(self, cause: str, next_step: str, *details: str, place: str | None = None) -> None:
        self.add("problem", [cause, next_step, place, details])

    def unchecked(self, text: str) -> None:
        self.add("unchecked", text)

    def send(self, kind: str, content: object) -> None:
        """At once and as it is, so never a text of the user's."""
        print("\npatchkit", json.dumps([kind, content]), file=self._replies)

    def flush(self) -> None:
        """Only once the arguments are read, since a config file can hold a key too."""
        while self._waiting:
            kind, content = self._waiting.pop(0)
            self.send(kind, self._shown(content))

    def conclude(self, speculation: dict[str, object]) -> NoReturn:
        """The framework's checks have passed. Its settings count only if nothing stood in."""
        if not self.lacks_model and not self.left_out:
            self.add("speculation", speculation)
        self.finish()

    def finish(self) -> NoReturn:
        if self.lacks_gpu and has_gpu():
            self.problem(
                "this machine has a GPU, but the framework finds none",
                "check the driver, CUDA_VISIBLE_DEVICES, and that torch is a CUDA build",
            )
        elif self.lacks_gpu:
            self.unchecked("what depends on the GPU, such as its memory and backends: none is here")
        self.flush()
        self.send("finished", None)
        os._exit(0)  # no handler of the framework's may carry on from here

    def _shown(self, value: object) -> object:
        if value is None or isinstance(value, bool | int | float):
            return value
        if isinstance(value, dict):
            return {name: self._shown(it) for name, it in value.items()}
        if isinstance(value, list | tuple):
            return [*map(self._shown, value)]
        text = self.secrets.hidden(str(value))  # before the cut, which could halve a key
        return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]} ..."
