"""Finding wheels on the indexes that pip or uv is configured to use.

No message here contains a URL, because a URL may contain a password.
"""

import logging
import os
import threading
from typing import Any

import httpx2
from packaging.version import Version
from unearth import Link, Package, PackageFinder
from unearth.collector import is_secure_origin

from patchkit.host.errors import PatchkitError, refusal
from patchkit.snapshots.index_client import make_client
from patchkit.snapshots.lock import project_of
from patchkit.snapshots.pip_settings import PipSettings
from patchkit.snapshots.ranges import Range
from patchkit.snapshots.uv_settings import Source, UvSettings

CHECK_THE_NETWORK = "check the network and the index settings of pip (`pip config list`) or uv"

logging.getLogger("unearth").addHandler(logging.NullHandler())  # silences its warnings


class Index:
    """The configured package sources, searched together. Thread-safe."""

    def __init__(self) -> None:
        pip = PipSettings()
        # uv's settings count unless pip's already say what to use in place of PyPI.
        uv = UvSettings() if pip.get("index-url") or pip.is_on("no-index") else UvSettings.read()
        links = [Source(os.path.expanduser(url), is_flat=True) for url in pip.words("find-links")]
        self._find_links = [*links, *uv.find_links]
        self._indexes: list[Source] = []
        """As with uv, only the first of these that has a package is used for it."""
        self._extra_indexes: list[Source] = []
        """As with pip, all of these are used."""
        if not (pip.is_on("no-index") or uv.no_index):
            main = Source(pip.get("index-url") or _pypi_url())
            default = uv.default_indexes[0] if uv.default_indexes else main
            self._indexes = [*uv.indexes, default] if default else uv.indexes
            self._extra_indexes = [Source(url) for url in pip.words("extra-index-url")]
        urls = [source.url for source in (*self._indexes, *self._extra_indexes)]
        self.client = make_client(pip, urls, [*pip.words("trusted-host"), *uv.insecure_hosts])
        self.client.event_hooks["response"].append(self._note_status)
        self._listing = threading.Lock()
        self._wheels: dict[str, list[Package]] = {}
        self._on_an_index: set[str] = set()
        self._failures: dict[str, str] = {}
        """Keyed by URL, so that a later success, as after a login, clears the failure."""

    def versions(self, wanted: Range) -> list[str]:
        """Return the matching versions. As in pip, yanked ones and pre-releases must be named."""
        found = {
            version
            for version, wheel in self.releases(wanted.package).items()
            if wanted.has(wanted.package, version)
            and (wanted.exact or not (wheel.link.is_yanked or Version(version).is_prerelease))
        }
        return sorted(found, key=Version)

    def releases(self, package: str) -> dict[str, Package]:
        """Return the wheel to pin for each version. The choice is the same on every machine."""
        wheels = sorted(self._all_wheels(package), key=_preference)
        return {str(Version(wheel.version)): wheel for wheel in wheels if wheel.version}

    def link(self, package: str, filename: str) -> Link:
        for wheel in self._all_wheels(package):
            if wheel.link.filename == filename:
                return wheel.link
        raise self.not_found_error(filename)

    def not_found_error(self, what: str) -> PatchkitError:
        return refusal(
            f"found no {what} on the index", CHECK_THE_NETWORK, *sorted({*self._failures.values()})
        )

    def require_full_listing(self, package: str) -> None:
        """Raise unless every source answered, since one that failed may have more releases."""
        self._all_wheels(package)
        if self._failures or (self._indexes and package not in self._on_an_index):
            raise refusal(
                f"cannot tell which releases of {package} there are",
                CHECK_THE_NETWORK,
                *sorted({*self._failures.values()})
                or ["releases were found only in find-links, which may not list them all"],
            )

    def _all_wheels(self, package: str) -> list[Package]:
        with self._listing:
            if package not in self._wheels:
                files = self._search(package)
                self._wheels[package] = [file for file in files if file.link.is_wheel]
        if not self._wheels[package]:
            raise self.not_found_error(f"wheel of {package}")
        return self._wheels[package]

    def _search(self, package: str) -> list[Package]:
        project = project_of(package)
        linked = [file for source in self._find_links for file in self._list(source, project)]
        indexed: list[Package] = []
        for source in self._indexes:
            earlier_failures, self._failures = self._failures, {}
            indexed = self._list(source, project)
            has_failed = bool(self._failures)
            self._failures = earlier_failures | self._failures
            # Do not fall back to a public index just because a private one is down.
            if indexed or has_failed:
                break
        for source in self._extra_indexes:
            indexed += self._list(source, project)
        if indexed:
            self._on_an_index.add(package)
        return [*linked, *indexed]

    def _list(self, source: Source, project: str) -> list[Package]:
        """Return a project's files on one source. A failure is recorded, not raised."""
        url = source.url
        client: Any = self.client  # unearth's own client does not match its protocol's types
        try:
            if url.startswith("http:") and not is_secure_origin(client, Link(url)):
                self._failures[url] = "a source uses plain HTTP, and is not a trusted-host"
            elif "://" in url or os.path.exists(url):
                if source.is_flat:
                    finder = PackageFinder(client, find_links=[url], ignore_compatibility=True)
                else:
                    finder = PackageFinder(client, index_urls=[url], ignore_compatibility=True)
                return list(finder.find_all_packages(project, allow_yanked=True))
        except (httpx2.RequestError, OSError) as error:
            self._failures[url] = f"a source failed: {str(error) or type(error).__name__}"
        except (httpx2.InvalidURL, ValueError, LookupError, TypeError, AttributeError):
            self._failures[url] = "a source's address or response is not valid"
        return []

    def _note_status(self, response: httpx2.Response) -> None:
        url = str(response.url.copy_with(userinfo=b""))
        self._failures.pop(url, None)
        if response.is_error and response.status_code != 404:
            status = f"{response.status_code} {response.reason_phrase}"
            self._failures[url] = f"{response.url.host} answered {status}"


def _pypi_url() -> str:
    return PackageFinder().sources[0]["url"]


def _preference(wheel: Package) -> tuple[bool, bool, bool, str]:
    """Sort key: the most preferred wheel sorts last."""
    name = wheel.link.filename
    return not wheel.link.is_yanked, name.endswith("-any.whl"), "x86_64" in name, name
