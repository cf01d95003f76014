"""The wheels that pip's settings lead to. No message here has a URL: it may hold a password."""

import logging
import os
import ssl
import threading

import httpx2
from packaging.version import Version
from unearth import Link, Package, PackageFinder
from unearth.auth import MultiDomainBasicAuth
from unearth.collector import is_secure_origin
from unearth.fetchers import PyPIClient

from patchkit.host.errors import PatchkitError, refusal
from patchkit.snapshots.lock import project_of
from patchkit.snapshots.pip_settings import PipSettings
from patchkit.snapshots.ranges import Range

CHECK_THE_NETWORK = "check the network and pip's index settings (`pip config list`), then try again"

logging.getLogger("unearth").addHandler(logging.NullHandler())  # or its warnings are printed


class Index:
    """Threads may share one."""

    def __init__(self) -> None:
        settings = PipSettings()
        main = settings.get("index-url") or PackageFinder().sources[0]["url"]
        urls = [] if settings.is_on("no-index") else [main, *settings.words("extra-index-url")]
        self.client = _client(settings, urls)
        self.client.event_hooks["response"].append(self._note_status)
        links = map(os.path.expanduser, settings.words("find-links"))
        self._finders = [
            *(self._finder(find_links=[link]) for link in links),
            *(self._finder(index_urls=[url]) for url in urls),
        ]
        self._listing = threading.Lock()
        self._wheels: dict[str, list[Package]] = {}
        self._has_index = bool(urls)
        self._on_an_index: set[str] = set()
        self._failures: dict[str, str] = {}
        """By URL, so that a later answer, as after a login, takes a failure back."""

    def versions(self, wanted: Range) -> list[str]:
        """As with pip, a yanked version or a pre-release counts only when it is named."""
        found = {
            version
            for version, wheel in self.releases(wanted.package).items()
            if wanted.has(wanted.package, version)
            and (wanted.exact or not (wheel.link.is_yanked or Version(version).is_prerelease))
        }
        return sorted(found, key=Version)

    def releases(self, package: str) -> dict[str, Package]:
        """For each version, the wheel to pin. It is the same whichever machine asks."""
        wheels = sorted(self._all_wheels(package), key=_preference)
        return {str(Version(wheel.version)): wheel for wheel in wheels if wheel.version}

    def link(self, package: str, filename: str) -> Link:
        for wheel in self._all_wheels(package):
            if wheel.link.filename == filename:
                return wheel.link
        raise self.lacks(filename)

    def lacks(self, what: str) -> PatchkitError:
        return refusal(
            f"found no {what} on the index", CHECK_THE_NETWORK, *sorted({*self._failures.values()})
        )

    def require_full_listing(self, package: str) -> None:
        """For a claim that there is no other release: any source that failed may have one."""
        self._all_wheels(package)
        if self._failures or (self._has_index and package not in self._on_an_index):
            raise refusal(
                f"cannot tell which releases of {package} there are",
                CHECK_THE_NETWORK,
                *sorted({*self._failures.values()}) or ["only pip's find-links has any"],
            )

    def _finder(self, **source: list[str]) -> PackageFinder:
        return PackageFinder(self.client, ignore_compatibility=True, **source)  # type: ignore[arg-type]

    def _all_wheels(self, package: str) -> list[Package]:
        with self._listing:
            if package not in self._wheels:
                self._wheels[package] = []
                for finder in self._finders:
                    found = self._ask(finder, project_of(package))
                    self._wheels[package] += [file for file in found if file.link.is_wheel]
                    if found and finder.sources[0]["type"] == "index":
                        self._on_an_index.add(package)
        if not self._wheels[package]:
            raise self.lacks(f"wheel of {package}")
        return self._wheels[package]

    def _ask(self, finder: PackageFinder, package: str) -> list[Package]:
        """As with pip, one source that fails does not stop the others."""
        source = finder.sources[0]["url"]
        try:
            if source.startswith("http:") and not is_secure_origin(self.client, Link(source)):  # type: ignore[arg-type]
                self._failures[source] = "a source has plain HTTP, and is no trusted-host of pip's"
            elif "://" in source or os.path.exists(source):
                return list(finder.find_all_packages(package, allow_yanked=True))
        except (httpx2.RequestError, OSError) as error:
            self._failures[source] = f"a source failed: {str(error) or type(error).__name__}"
        except (httpx2.InvalidURL, ValueError, LookupError, TypeError, AttributeError):
            self._failures[source] = "a source's address or its answer is not valid"
        return []

    def _note_status(self, response: httpx2.Response) -> None:
        url = str(response.url.copy_with(userinfo=b""))
        self._failures.pop(url, None)
        if response.is_error and response.status_code != 404:
            status = f"{response.status_code} {response.reason_phrase}"
            self._failures[url] = f"{response.url.host} answered {status}"


def _preference(wheel: Package) -> tuple[bool, bool, bool, str]:
    name = wheel.link.filename
    return not wheel.link.is_yanked, name.endswith("-any.whl"), "x86_64" in name, name


def _client(settings: PipSettings, index_urls: list[str]) -> PyPIClient:
    proxy, trusted = settings.get("proxy"), settings.words("trusted-host")
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    try:
        client = PyPIClient(
            verify=_certificates(settings),
            proxy=proxy,
            trusted_hosts=trusted,
            mounts={f"all://{host}": httpx2.HTTPTransport(False, proxy=proxy) for host in trusted},
            timeout=float(settings.get("timeout") or 15),
            follow_redirects=True,
        )
    except (OSError, ValueError, ImportError, httpx2.InvalidURL):
        raise refusal(
            "pip's cert, client-cert, proxy or timeout setting cannot be used",
            "correct it (`pip config list`), or the proxy variables of the environment",
        ) from None
    client.auth = MultiDomainBasicAuth(prompting=False, index_urls=index_urls)
    return client


def _certificates(settings: PipSettings) -> ssl.SSLContext:
    context = httpx2.create_ssl_context()
    named = (settings.get("cert"), *map(os.environ.get, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")))
    if bundle := os.path.expanduser(next(filter(None, named), "")):
        kind = "capath" if os.path.isdir(bundle) else "cafile"
        context.load_verify_locations(**{kind: bundle})
    if own := settings.get("client-cert"):
        context.load_cert_chain(os.path.expanduser(own))
    return context
