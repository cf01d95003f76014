"""Fetching releases into the cache. A cached release needs no access to the index."""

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

_PARALLEL_DOWNLOADS = 4
_MAX_DETAILS = 4

Item = TypeVar("Item")


@dataclass(frozen=True)
class Fetched:
    """`repaired` means that the cache had a damaged copy. `transferred` counts bytes."""

    pin: Pin
    file: Path
    outcome: Literal["cached", "fetched", "repaired"]
    transferred: int = 0


class Fetcher:
    """Fetches releases in parallel, and opens the index on first use."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._index: Index | None = None
        self._opening = threading.Lock()

    @property
    def index(self) -> "Index":
        from patchkit.snapshots.index import Index  # the HTTP libraries are slow to import

        with self._opening:
            self._index = self._index or Index()
            return self._index

    def close(self) -> None:
        if self._index:
            self._index.client.close()

    def fetch_pinned(self, pins: Sequence[Pin]) -> list[Fetched | PatchkitError]:
        return self._fetch_all(self._fetch_pinned, pins)

    def fetch_unpinned(self, releases: Sequence[tuple[str, str]]) -> list[Fetched | PatchkitError]:
        """Fetch (package, version) pairs from the index, and create a pin for each."""
        return self._fetch_all(self._fetch_unpinned, releases)

    def _fetch_pinned(self, pin: Pin, progress: Progress) -> Fetched:
        if file := cache.intact_file(pin):
            return Fetched(pin, file, "cached")
        damaged = cache.entries(pin)
        try:
            transferred = self._download(pin, progress)
        except PatchkitError as error:
            reason = f"{pin} {'is damaged in' if damaged else 'is not in'} the cache"
            problems = (
                replace(problem, details=(*problem.details, reason)) for problem in error.problems
            )
            raise PatchkitError(*problems) from error
        return Fetched(
            pin, cache.entries(pin)[0], "repaired" if damaged else "fetched", transferred
        )

    def _download(self, pin: Pin, progress: Progress) -> int:
        from patchkit.snapshots.checkout import Checkout
        from patchkit.snapshots.wheel import download

        progress(Step(f"downloading {pin}" if pin.wheel else f"reading {pin} from git"))
        if pin.wheel:
            return download(self.index, pin.package, pin.version, pin.wheel, pin, progress)[1]
        Checkout(Path(str(pin.checkout))).pin_ref(str(pin.commit), [pin.package], pin)
        return 0

    def _fetch_unpinned(self, release: tuple[str, str], progress: Progress) -> Fetched:
        from patchkit.snapshots.wheel import download

        package, version = release
        wheel = self.index.releases(package)[version].link.filename
        pin, transferred = download(self.index, package, version, wheel, None, progress)
        return Fetched(pin, cache.entries(pin)[0], "fetched", transferred)

    def _fetch_all(
        self, fetch: Callable[[Item, Progress], Fetched], items: Sequence[Item]
    ) -> list[Fetched | PatchkitError]:
        """Fetch all items. Progress counts bytes for one release, and releases for several."""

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
        with ThreadPool(_PARALLEL_DOWNLOADS) as pool:
            pending = pool.imap(attempt, items)
            while len(results) < len(items):
                self._progress(Step("getting releases", len(results), len(items), "releases"))
                results.append(next(pending))
        return results


def require_all_fetched(results: Sequence[Fetched | PatchkitError]) -> list[Fetched]:
    """Return the results, or raise with every failure. Successful downloads stay cached."""
    if errors := [result for result in results if isinstance(result, PatchkitError)]:
        raise PatchkitError(
            *_merge_by_cause([problem for error in errors for problem in error.problems])
        )
    return [result for result in results if isinstance(result, Fetched)]


def _merge_by_cause(problems: Sequence[Problem]) -> Iterator[Problem]:
    """Merge problems with the same cause, so that an unreachable index is reported once."""
    groups: dict[str, list[Problem]] = {}
    for problem in problems:
        groups.setdefault(problem.cause, []).append(problem)
    for group in groups.values():
        details = dict.fromkeys(detail for problem in group for detail in problem.details)
        yield replace(group[-1], details=first_few(details, _MAX_DETAILS))


def cached_file(pin: Pin, progress: Progress) -> Path:
    with closing(Fetcher(progress)) as fetcher:
        return require_all_fetched(fetcher.fetch_pinned([pin]))[0].file
