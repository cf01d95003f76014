"""Taking a release's `.py` files from its wheel on the index."""

import re
import time
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import IO, TypeVar

from unearth import Link

from patchkit.host.errors import PatchkitError, refusal
from patchkit.host.progress import Progress, Step
from patchkit.snapshots import cache, members
from patchkit.snapshots.index import CHECK_THE_NETWORK, Index
from patchkit.snapshots.lock import Pin, canonical, pin_named, project_of
from patchkit.snapshots.manifest import Corrupt, Manifest
from patchkit.snapshots.remote import DownloadError, RemoteFile

_PAUSES_SECONDS = (0.1, 1.0)
# What zipfile raises for bytes that are no zip, or for a member that is missing.
_BAD_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError)

_Taken = TypeVar("_Taken")
_Prefetch = Callable[[set[str]], None]
"""Gets members in few requests, where reading them would take one each."""


def download(
    index: Index, package: str, version: str, wheel: str, pinned: Pin | None, progress: Progress
) -> tuple[Pin, int]:
    """Put a release in the cache, and give its pin and the bytes that were transferred."""

    def take(archive: zipfile.ZipFile, prefetch: _Prefetch) -> Pin:
        record = members.read(archive, _record_name(archive))
        name = pinned.package if pinned else _package_in(archive, package)
        manifest, project = Manifest(name, record), project_of(package)
        distribution = None if canonical(project) == canonical(name) else project
        pin = pinned or Pin(name, version, manifest.sha256, wheel, distribution=distribution)
        cache.require_pinned(pin, manifest)
        if not cache.intact(pin):
            prefetch(set(manifest.sources))
            cache.store(pin, manifest, partial(members.read, archive))
        return pin

    return _from_wheel(index, index.link(package, wheel), f"{package}=={version}", take, progress)


def read_members(
    index: Index, package: str, version: str, paths: Iterable[str], progress: Progress
) -> dict[str, bytes]:
    """Those of the files that a release's wheel has. They are neither cached nor checked."""
    if (wheel := index.releases(package).get(version)) is None:
        raise index.lacks(f"wheel of {package}=={version}")
    wanted = set(paths)

    def take(archive: zipfile.ZipFile, prefetch: _Prefetch) -> dict[str, bytes]:
        prefetch(wanted)
        return {
            path: members.read(archive, path) for path in wanted.intersection(archive.namelist())
        }

    return _from_wheel(index, wheel.link, f"{package}=={version}", take, progress)[0]


def _from_wheel(
    index: Index,
    link: Link,
    release: str,
    take: Callable[[zipfile.ZipFile, _Prefetch], _Taken],
    progress: Progress,
) -> tuple[_Taken, int]:
    def report(done: int, total: int | None) -> None:
        progress(Step(f"downloading {release}", done, total))

    def open_and_take(file: IO[bytes]) -> _Taken:
        def prefetch(names: set[str]) -> None:
            members.require_small(archive, names)
            if isinstance(file, RemoteFile):
                file.load(_spans(archive, names))

        with zipfile.ZipFile(file) as archive:
            if any(it.header_offset < 0 for it in archive.infolist()):  # zipfile would seek there
                raise Corrupt("a member lies before the start of the wheel")
            return take(archive, prefetch)

    pauses = list(_PAUSES_SECONDS)
    while True:
        try:
            if link.is_file:
                with link.file_path.open("rb") as local:
                    return open_and_take(local), 0
            with RemoteFile(index.client, link.url_without_fragment, report) as remote:
                return open_and_take(remote), remote.transferred  # type: ignore[arg-type]
        except DownloadError as error:
            if not (error.may_pass and pauses):
                cause = f"could not download {release}"
                raise refusal(cause, CHECK_THE_NETWORK, str(error)) from None
            time.sleep(pauses.pop(0))
        except members.TooLarge as error:
            cause = f"the wheel of {release} is too large, or corrupt: {error}"
            raise refusal(cause, "install it, and give --target that environment") from None
        except (Corrupt, *_BAD_ZIP) as error:
            raise _discarded(release, error) from error


def _package_in(archive: zipfile.ZipFile, name: str) -> str:
    """The package of that name, or else the one with most modules: PyYAML has yaml."""
    folders = (it.partition("/")[0] for it in archive.namelist() if it.endswith(".py"))
    packages = [it for it, _ in Counter(folders).most_common() if it.isidentifier()]
    if not packages:
        raise refusal(
            f"the wheel of {name} has no package, only single modules or compiled code",
            "patchkit patches packages: folders of .py files",
        )
    package = next((it for it in packages if canonical(it) == canonical(name)), packages[0])
    if pin_named(package) and canonical(project_of(package)) != canonical(project_of(name)):
        raise refusal(
            f"{name} holds the package {package}, which is pinned from {project_of(package)}",
            "install it, and give --target that environment",
        )
    return package


def _record_name(archive: zipfile.ZipFile) -> str:
    for name in archive.namelist():
        if re.fullmatch(r"[^/]+\.dist-info/RECORD", name):
            return name
    raise Corrupt("the wheel has no RECORD")


def _spans(archive: zipfile.ZipFile, names: set[str]) -> list[tuple[int, int]]:
    """A member reaches to the next one, or to the list of members."""
    starts = sorted((it.header_offset, it.filename) for it in archive.infolist())
    neighbours = pairwise([*starts, (archive.start_dir, "")])
    return [(start, stop) for (start, name), (stop, _) in neighbours if name in names]


def _discarded(release: str, error: Exception) -> PatchkitError:
    return refusal(
        f"the download of {release} is corrupt or another build, and was discarded",
        "check which index pip uses (`pip config list`), then try again",
        str(error) or type(error).__name__,
    )
