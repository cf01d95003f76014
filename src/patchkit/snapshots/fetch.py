"""Getting releases into the cache. The index is not opened for one that is there."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from patchkit.host.errors import PatchkitError, Problem, explaining_os_errors, first_few
from patchkit.host.progress import Progress, Step, silent
from patchkit.snapshots import cache
from patchkit.snapshots.lock import Pin

if TYPE_CHECKING:
    from patchkit.snapshots.index import Index

_AT_ONCE = 4
_MOST_DETAILS = 4

Item = TypeVar("Item")


@dataclass(frozen=True)
class Fetched:
    """`repaired` means that the cache had a damaged copy. `transferred` counts bytes."""

    pin: Pin
    file: Path
    outcome: Literal["cached", "fetched", "repaired"]
    transferred: int = 0


class Fetcher:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._index: Index | None = None
        self._opening = threading.Lock()

    @property
    def index(self) -> "Index":
        from patchkit.snapshots.index import Index  # late: HTTP takes long to load

        with self._opening:
            self._index = self._index or Index()
            return self._index

    def close(self) -> None:
        if self._index:
            self._index.client.close()

    def pinned(self, pins: Sequence[Pin]) -> list[Fetched | PatchkitError]:
        return self._each(self._pinned, pins)

    def unpinned(self, releases: Sequence[tuple[str, str]]) -> list[Fetched | PatchkitError]:
        """Releases of the index by package and version, each pinned to what is there now."""
        return self._each(self._unpinned, releases)

    def _pinned(self, pin: Pin, progress: Progress) -> Fetched:
        if file := cache.intact(pin):
            return Fetched(pin, file, "cached")
        damaged = cache.entries(pin)
        try:
            transferred = self._get(pin, progress)
        except PatchkitError as error:
            reason = f"{pin} {'is damaged in' if damaged else 'is not in'} the cache"
            problems = (replace(it, details=(*it.details, reason)) for it in error.problems)
            raise PatchkitError(*problems) from error
        return Fetched(
            pin, cache.entries(pin)[0], "repaired" if damaged else "fetched", transferred
        )

    def _get(self, pin: Pin, progress: Progress) -> int:
        from patchkit.snapshots.checkout import Checkout
        from patchkit.snapshots.wheel import download

        progress(Step(f"downloading {pin}" if pin.wheel else f"reading {pin} from git"))
        if pin.wheel:
            return download(self.index, pin.package, pin.version, pin.wheel, pin, progress)[1]
        Checkout(Path(str(pin.checkout))).take(str(pin.commit), [pin.package], pin)
        return 0

    def _unpinned(self, release: tuple[str, str], progress: Progress) -> Fetched:
        from patchkit.snapshots.wheel import download

        package, version = release
        wheel = self.index.releases(package)[version].link.filename
        pin, transferred = download(self.index, package, version, wheel, None, progress)
        return Fetched(pin, cache.entries(pin)[0], "fetched", transferred)

    def _each(
        self, fetch: Callable[[Item, Progress], Fetched], items: Sequence[Item]
    ) -> list[Fetched | PatchkitError]:
        """One release reports its bytes, and several report how many are done."""

        def attempt(item: Item) -> Fetched | PatchkitError:
            try:
                with explaining_os_errors():
                    return fetch(item, self._progress if len(items) == 1 else silent)
            except PatchkitError as error:
                return error

        if len(items) < 2:
            return list(map(attempt, items))
        results: list[Fetched | PatchkitError] = []
        # Unlike an executor, this pool does not make Ctrl-C wait for the downloads under way.
        with ThreadPool(_AT_ONCE) as pool:
            pending = pool.imap(attempt, items)
            while len(results) < len(items):
                self._progress(Step("getting releases", len(results), len(items), "releases"))
                results.append(next(pending))
        return results


def all_fetched(results: Sequence[Fetched | PatchkitError]) -> list[Fetched]:
    """Raises with every failure. What did arrive stays in the cache."""
    if errors := [it for it in results if isinstance(it, PatchkitError)]:
        raise PatchkitError(*_by_cause([it for error in errors for it in error.problems]))
    return [it for it in results if isinstance(it, Fetched)]


def _by_cause(problems: Sequence[Problem]) -> Iterator[Problem]:
    """An index that is down is one problem, not one for each release."""
    for cause, problem in {it.cause: it for it in problems}.items():
        details = dict.fromkeys(at for it in problems if it.cause == cause for at in it.details)
        yield replace(problem, details=first_few(details, _MOST_DETAILS))


def cached_file(pin: Pin, progress: Progress) -> Path:
    with closing(Fetcher(progress)) as fetcher:
        return all_fetched(fetcher.pinned([pin]))[0].file
