"""Keeping several hosts in step through one command."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import get_args

from patchkit.host.errors import PatchkitError, Problem
from patchkit.host.store.writes import Stage
from patchkit.parses import Parses

CALLED_OFF = Problem("another host failed, so this one is as it was", "mend that, and run again")
_STAGES = get_args(Stage)


class Rollout:
    """Each host has a thread. One runs at a time, and the others wait or are waiting for ssh.

    So the machines work side by side, and neither patchkit nor a patch need be thread-safe.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.id = os.urandom(8).hex()
        self.parses = Parses()
        self._turn = threading.Condition(threading.Lock())
        self._reached = dict.fromkeys(names, -1)
        self._has_failed = False

    @contextmanager
    def taking_part(self, name: str) -> Iterator[None]:
        """A host that ends well, as with nothing to change, holds no other up."""
        with self._turn:
            try:
                yield
                self._reached[name] = len(_STAGES)
            except BaseException:
                self._has_failed = True
                raise
            finally:
                self._turn.notify_all()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._turn.release()
        try:
            yield
        finally:
            self._turn.acquire()

    def reach(self, name: str, stage: Stage) -> None:
        self._reached[name] = goal = _STAGES.index(stage)
        self._turn.notify_all()
        self._turn.wait_for(lambda: self._has_failed or min(self._reached.values()) >= goal)
        if min(self._reached.values()) < goal:
            raise PatchkitError(CALLED_OFF)

    def call_off(self) -> None:
        with self._turn:
            self._has_failed = True
            self._turn.notify_all()
