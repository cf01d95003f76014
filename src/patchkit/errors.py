"""The one exception that patchkit raises, and the problems that it carries."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """One reason why patchkit refused: what is wrong, where, and what to do next."""

    cause: str
    next_step: str
    place: str | None = None
    details: tuple[str, ...] = ()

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
    """An error with a single problem."""
    return PatchkitError(Problem(cause, next_step, place, details))


@contextmanager
def explaining_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise refusal(
            f"a file operation failed: {error.strerror or error}",
            "check the permissions, the mount and the free space there, then run the command again",
            place=error.filename2 or error.filename,
        ) from error
