"""`cached_property` without the lock that it has before Python 3.12.

That lock is shared by all instances. With several hosts, a thread could hold it while waiting for
ssh, and deadlock with the thread that runs in the meantime.
"""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        def __init__(self, function: Callable[..., object]) -> None:
            super().__init__(function)
            self.lock = nullcontext()
