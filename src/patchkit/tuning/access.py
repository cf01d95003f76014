"""A server's URL and keys, and what it means when it turns a request away."""

import os
from contextlib import suppress
from urllib.parse import urlsplit

from patchkit.host.errors import refusal

API_KEY, ADMIN_KEY = "SGLANG_API_KEY", "SGLANG_ADMIN_API_KEY"


def root_of(url: str) -> str:
    """Takes `host:port` too, and the `/v1` address that OpenAI clients are given."""
    with suppress(ValueError):
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        extras = parts.username or parts.password or parts.query or parts.fragment
        host = (parts.hostname or "").encode("idna")
        if parts.scheme in ("http", "https") and host and parts.port != 0 and not extras:
            return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/v1')}"
    raise refusal(  # not quoted, since it may hold a password
        "that is not a server's URL",
        f"write it as http://HOST:PORT; a key goes in the environment variable {API_KEY}",
    )


def key_in(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise refusal(f"{variable} has characters that a key cannot have", "set it again")
    return key


def require_admitted(status: int, key_name: str, has_key: bool, url: str) -> None:
    if status == 403 and key_name == ADMIN_KEY:
        raise refusal(
            "the server forbids changes, as SGLang 1.0.1 does if it has no admin key",
            f"launch it with --admin-api-key, and put that key in {ADMIN_KEY}",
            place=url,
        )
    if status in (401, 403):
        flag = "--admin-api-key" if key_name == ADMIN_KEY else "--api-key"
        raise refusal(
            "the server refused the key" if has_key else "the server wants a key",
            f"put the value of its {flag} in the environment variable {key_name}",
            place=url,
        )
    if 300 <= status < 400:
        raise refusal(
            "the server answered with a redirect, which patchkit does not follow",
            "give the SGLang server's own URL, and check http:// against https://",
            place=url,
        )
