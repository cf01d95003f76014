"""The user's uv index settings, so that a private mirror configured only for uv is still used.

They are read from the files and variables that uv documents. They may contain credentials.
"""

import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from patchkit.host.errors import refusal

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_Table = dict[str, Any]
_NAMED_INDEX = re.compile(r"(?:([\w.-]+)=)?(.*)")


@dataclass(frozen=True)
class Source:
    """A package index or, if `is_flat`, a folder or page of links to wheels."""

    url: str = field(repr=False)
    is_flat: bool = False


@dataclass
class UvSettings:
    """Each list is in order of priority, highest first."""

    indexes: list[Source] = field(default_factory=list)
    default_indexes: list[Source | None] = field(default_factory=list)
    """The first one replaces PyPI. None disables PyPI without a replacement."""
    find_links: list[Source] = field(default_factory=list)
    insecure_hosts: list[str] = field(default_factory=list)
    no_index: bool | None = None

    @classmethod
    def read(cls) -> "UvSettings":
        settings = cls()
        settings._add(_from_environment(), Path.cwd())
        for file in _config_files():
            try:
                table = _read_table(file) or {}
                settings._add(table.get("pip", {}), file.parent)
                settings._add(table, file.parent)
            except (ValueError, TypeError, LookupError, AttributeError):
                # The exception's message may quote a line with a password.
                raise refusal(
                    "uv's configuration file is not valid",
                    "correct it; `uv pip list` shows the line",
                    place=str(file),
                ) from None
        return settings

    def _add(self, table: _Table, folder: Path) -> None:
        """Add a table of settings, with lower priority than those added so far."""
        for index in table.get("index", []):
            url = _with_credentials(_absolute(index["url"], folder), index.get("name"))
            source = Source(url, is_flat=index.get("format") == "flat")
            # An explicit index is only for the packages that a project assigns to it.
            if index.get("default"):
                self.default_indexes.append(None if index.get("explicit") else source)
            elif not index.get("explicit"):
                self.indexes.append(source)
        if table.get("index-url"):
            self.default_indexes.append(Source(_absolute(table["index-url"], folder)))
        for url in table.get("extra-index-url", []):
            self.indexes.append(Source(_absolute(url, folder)))
        for url in table.get("find-links", []):
            self.find_links.append(Source(_absolute(url, folder), is_flat=True))
        for host in table.get("allow-insecure-host", []):
            self.insecure_hosts.append(urlsplit(host).netloc if "://" in host else host)
        if self.no_index is None:
            self.no_index = table.get("no-index")


def _from_environment() -> _Table:
    """Return uv's environment variables in the form of a configuration file."""
    indexes = []
    for variable, is_default in (("UV_INDEX", False), ("UV_DEFAULT_INDEX", True)):
        for entry in os.environ.get(variable, "").split():
            name, url = _NAMED_INDEX.findall(entry)[0]
            indexes.append({"name": name, "url": url, "default": is_default})
    return {
        "index": indexes,
        "index-url": os.environ.get("UV_INDEX_URL"),
        "extra-index-url": os.environ.get("UV_EXTRA_INDEX_URL", "").split(),
        "find-links": [link for link in os.environ.get("UV_FIND_LINKS", "").split(",") if link],
        "allow-insecure-host": os.environ.get("UV_INSECURE_HOST", "").split(),
    }


def _config_files() -> list[Path]:
    """Return the project's, the user's and the system's file. Earlier ones take priority."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        return [Path(named).absolute()]
    if os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes", "on", "y", "t"):
        return []
    user = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "uv/uv.toml")
    system_folders = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    system = [Path(folder, "uv/uv.toml") for folder in (*system_folders, "/etc")]
    system_file = next(filter(os.path.isfile, system), None)
    return [file for file in (_project_file(), user, system_file) if file]


def _project_file() -> Path | None:
    """Return the nearest uv.toml, or pyproject.toml with a [tool.uv] table."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if os.path.isfile(folder / "uv.toml"):
            return folder / "uv.toml"
        with suppress(ValueError, AttributeError):  # uv also skips a damaged pyproject.toml
            if _read_table(folder / "pyproject.toml") is not None:
                return folder / "pyproject.toml"
    return None


def _read_table(file: Path) -> _Table | None:
    try:
        document: _Table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError:
        return None
    return document.get("tool", {}).get("uv") if file.name == "pyproject.toml" else document


def _absolute(location: str, folder: Path) -> str:
    return location if "://" in location else (folder / os.path.expanduser(location)).as_uri()


def _with_credentials(url: str, name: str | None) -> str:
    """Add the login from UV_INDEX_<NAME>_USERNAME and UV_INDEX_<NAME>_PASSWORD, if there is one."""
    prefix = "UV_INDEX_" + re.sub(r"[^A-Z0-9]", "_", (name or "").upper())
    user, password = (os.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD"))
    if not (user or password):
        return url
    parts = urlsplit(url)
    login = f"{quote(user, safe='')}:{quote(password, safe='')}"
    return parts._replace(netloc=f"{login}@{parts.netloc.rpartition('@')[2]}").geturl()
