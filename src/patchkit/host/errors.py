"""`PatchkitError`, the only exception that patchkit raises, and the problems that it carries."""

import errno
import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from patchkit.host.redaction import without_secrets, without_values

_FREE_SPACE = "free some space there, then run the command again"
_NEXT_STEPS = {
    errno.ENOSPC: _FREE_SPACE,
    errno.EDQUOT: _FREE_SPACE,
    errno.EBUSY: "the file is a mount point (as with `docker run -v FILE`), so it cannot be "
    "replaced: mount its folder instead, or unmount it",
    errno.EFBIG: "the file is too large for patchkit; move it away, or exclude it",
}

target_options: ContextVar[Sequence[str]] = ContextVar("target_options", default=())
"""The `--host`, `--target` and `--python` of the running command, as command-line words."""


@dataclass(frozen=True)
class Problem:
    """One reason why patchkit refused: what is wrong, where, and what to do next."""

    cause: str
    next_step: str
    place: str | None = None
    details: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # Any of these may quote user input or another program's output.
        object.__setattr__(self, "cause", without_secrets(self.cause))
        object.__setattr__(self, "next_step", without_secrets(self.next_step))
        object.__setattr__(self, "place", self.place and without_secrets(self.place))
        object.__setattr__(self, "details", tuple(map(without_secrets, self.details)))

    def __str__(self) -> str:
        place = [f"at: {self.place}"] if self.place else []
        return "\n  ".join([self.cause, *place, *self.details, f"next: {self.next_step}"])


class PatchkitError(Exception):
    """patchkit refused or failed. `problems` holds every reason that the run found."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


def refusal(cause: str, next_step: str, *details: str, place: str | None = None) -> PatchkitError:
    """Return an error with a single problem."""
    return PatchkitError(Problem(cause, next_step, place, details))


def suggest_command(*words: str) -> str:
    """Format a patchkit command for a message, with the options that select the current target.

    `suggest_command("revert", name)` gives "`patchkit revert NAME --target /opt/vllm`".
    """
    return f"`{shlex.join(['patchkit', *words, *target_options.get()])}`"


@contextmanager
def using_target_options(options: Sequence[str]) -> Iterator[None]:
    """Make `suggest_command` append these options inside the block."""
    token = target_options.set(options)
    try:
        yield
    finally:
        target_options.reset(token)


def first_few(details: Iterable[str], limit: int, noun: str = "") -> tuple[str, ...]:
    """Return the first `limit` lines, and a count of the rest if that is shorter."""
    lines = tuple(details)
    if len(lines) <= limit + 1:
        return lines
    return (*lines[:limit], f"and {len(lines) - limit} more {noun}".rstrip())


def describe_error(error: BaseException) -> str:
    """Format an exception from foreign code, redacting values of environment variables."""
    return f"{type(error).__name__}: {without_values(str(error), os.environ)}"


@contextmanager
def explaining_os_errors() -> Iterator[None]:
    """Turn an `OSError` into a `PatchkitError` with a next step. Also works as a decorator."""
    try:
        yield
    except OSError as error:
        file = error.filename2 or error.filename
        raise refusal(
            f"a file operation failed: {error.strerror or error}",
            _NEXT_STEPS.get(error.errno or 0)
            or "check the file, its permissions and its mount, then run the command again",
            place=os.fsdecode(file) if isinstance(file, str | bytes | os.PathLike) else None,
        ) from error
