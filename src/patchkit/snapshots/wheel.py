"""Taking a release's `.py` files from its wheel on the index."""

import re
import time
import zipfile
import zlib
from itertools import pairwise
from typing import IO

from patchkit.errors import PatchkitError, refusal
from patchkit.progress import Progress, Step
from patchkit.snapshots import cache
from patchkit.snapshots.index import CHECK_THE_NETWORK, Index
from patchkit.snapshots.lock import Pin
from patchkit.snapshots.manifest import Corrupt, Manifest
from patchkit.snapshots.remote import DownloadError, RemoteFile

_PAUSES_SECONDS = (0.1, 1.0)
# What zipfile raises for bytes that are no zip, or for a member that is missing.
_BAD_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError)


def download(
    index: Index, package: str, version: str, wheel: str, pinned: Pin | None, progress: Progress
) -> tuple[Pin, int]:
    """Put a release in the cache, and give its pin and the bytes that were transferred."""
    link, release = index.link(package, wheel), f"{package}=={version}"

    def report(done: int, total: int | None) -> None:
        progress(Step(f"downloading {release}", done, total))

    def take(file: IO[bytes]) -> Pin:
        with zipfile.ZipFile(file) as archive:
            if any(it.header_offset < 0 for it in archive.infolist()):  # zipfile would seek there
                raise Corrupt("a member lies before the start of the wheel")
            manifest = Manifest(package, archive.read(_record_name(archive)))
            pin = pinned or Pin(package, version, manifest.sha256, wheel)
            cache.require_pinned(pin, manifest)
            if not cache.intact(pin):
                if isinstance(file, RemoteFile):
                    file.load(_spans(archive, set(manifest.sources)))
                cache.store(pin, manifest, archive.read)
        return pin

    pauses = list(_PAUSES_SECONDS)
    while True:
        try:
            if link.is_file:
                with link.file_path.open("rb") as local:
                    return take(local), 0
            with RemoteFile(index.client, link.url_without_fragment, report) as remote:
                return take(remote), remote.transferred  # type: ignore[arg-type]
        except DownloadError as error:
            if not (error.may_pass and pauses):
                cause = f"could not download {release}"
                raise refusal(cause, CHECK_THE_NETWORK, str(error)) from None
            time.sleep(pauses.pop(0))
        except (Corrupt, *_BAD_ZIP) as error:
            raise _discarded(release, error) from error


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
