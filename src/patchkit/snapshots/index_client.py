"""The HTTP client for package indexes, with pip's handling of proxies, certificates and retries."""

import os
import re
import ssl
import time
from collections.abc import Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2
from unearth.auth import MultiDomainBasicAuth
from unearth.fetchers import PyPIClient

from patchkit.host.errors import refusal
from patchkit.snapshots.pip_settings import PipSettings

_RETRIED_STATUSES = (429, 500, 502, 503, 504, 520, 527)
_RETRIED_ERRORS = (httpx2.NetworkError, httpx2.TimeoutException, httpx2.RemoteProtocolError)
_FIRST_BACKOFF_SECONDS = 0.25
_MAX_DELAY_SECONDS = 60
_BARE_YANKED = re.compile(rb"\sdata-yanked(?=[\s/>])(?!\s*=)", re.IGNORECASE)


def make_client(
    settings: PipSettings, urls: Sequence[str], trusted_hosts: Sequence[str]
) -> PyPIClient:
    """Return a client for these sources. Certificates of `trusted_hosts` are not checked."""
    proxy = settings.get("proxy")
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    try:
        retries = int(settings.get("retries") or 5)
        verified = httpx2.Client(verify=_certificates(settings), proxy=proxy)
        unverified = httpx2.Client(verify=False, proxy=proxy)
        client = _Client(
            transport=_RetryingTransport(verified, retries),
            trusted_hosts=trusted_hosts,
            mounts={
                f"all://{host}": _RetryingTransport(unverified, retries) for host in trusted_hosts
            },
            timeout=float(settings.get("timeout") or 15),
            follow_redirects=True,
        )
    except (OSError, ValueError, ImportError, httpx2.InvalidURL):
        raise refusal(
            "pip's cert, client-cert, proxy, retries or timeout setting cannot be used",
            "correct it (`pip config list`), or the proxy variables of the environment",
        ) from None
    client.auth = MultiDomainBasicAuth(prompting=False, index_urls=urls)
    return client


class _Client(PyPIClient):
    def get(self, *arguments: Any, **options: Any) -> httpx2.Response:
        """Give a bare `data-yanked` an empty value. PEP 592 allows it, but unearth overlooks it."""
        response = super().get(*arguments, **options)
        content_type = response.headers.get("Content-Type", "")
        if "html" not in content_type:
            return response
        return httpx2.Response(
            response.status_code,
            headers={"Content-Type": content_type},
            content=_BARE_YANKED.sub(b' data-yanked=""', response.content),
            request=response.request,
        )


class _RetryingTransport(httpx2.BaseTransport):
    """Sends requests through a client, which applies the proxy variables, and retries failures."""

    def __init__(self, client: httpx2.Client, retries: int) -> None:
        self._client, self._retries = client, retries

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        for attempt in range(self._retries):
            delay = min(_FIRST_BACKOFF_SECONDS * 2**attempt, _MAX_DELAY_SECONDS)
            with suppress(*_RETRIED_ERRORS):
                response = self._client.send(request, stream=True)
                delay = max(delay, _retry_after(response))
                if response.status_code not in _RETRIED_STATUSES or delay > _MAX_DELAY_SECONDS:
                    return response
                response.close()
            time.sleep(delay)
        return self._client.send(request, stream=True)

    def close(self) -> None:
        self._client.close()


def _retry_after(response: httpx2.Response) -> float:
    """Return the seconds that a Retry-After header asks to wait. It is a number or a date."""
    value = response.headers.get("Retry-After", "").strip()
    if value.isdecimal():
        return float(value)
    try:
        return float(parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return 0


def _certificates(settings: PipSettings) -> ssl.SSLContext:
    context = httpx2.create_ssl_context()
    named = (settings.get("cert"), *map(os.environ.get, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")))
    if bundle := os.path.expanduser(next(filter(None, named), "")):
        kind = "capath" if os.path.isdir(bundle) else "cafile"
        context.load_verify_locations(**{kind: bundle})
    if own := settings.get("client-cert"):
        context.load_cert_chain(os.path.expanduser(own))
    return context
