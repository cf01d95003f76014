"""The user's pip settings, which say where releases come from. They may contain credentials.

They are read from the files and variables that pip documents, so pip need not be installed.
"""

import configparser
import os
import sys

from patchkit.host.errors import refusal

_SECTIONS = ("global", "download")  # the second overrides the first


class PipSettings:
    def __init__(self) -> None:
        files = [_read(path) for path in _config_files()]
        entries: list[tuple[str, str]] = []
        for section in _SECTIONS:
            merged: dict[str, str] = {}
            for file in files:
                if file.has_section(section):
                    merged |= {_normalized(key): value for key, value in file.items(section)}
            entries += merged.items()
        entries += [
            (_normalized(name.removeprefix("PIP_")), value)
            for name, value in os.environ.items()
            if name.startswith("PIP_")
        ]
        self._values = {key: value.strip() for key, value in entries if value.strip()}

    def get(self, key: str) -> str | None:
        return self._values.get(key)

    def words(self, key: str) -> list[str]:
        return self._values.get(key, "").split()

    def is_on(self, key: str) -> bool:
        return self._values.get(key, "").lower() in ("1", "true", "yes", "on", "y", "t")


def _config_files() -> list[str]:
    """Return pip's files: the system's, the user's, the environment's. Later ones override."""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    system_folders = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    user_folder = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    system = [*(f"{folder}/pip" for folder in system_folders), "/etc"]
    user = ["~/.pip", f"{user_folder}/pip"]
    if sys.platform == "darwin":
        system = ["/Library/Application Support/pip"]
        user.append("~/Library/Application Support/pip")
    if named and os.path.exists(named):
        user = []
    files = [os.path.expanduser(f"{folder}/pip.conf") for folder in (*system, *user, sys.prefix)]
    return [*files, named] if named else files


def _read(path: str) -> configparser.RawConfigParser:
    """Parse a file. Like pip, skip one that cannot be opened."""
    parser = configparser.RawConfigParser()
    try:
        parser.read(path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError):  # the message may quote a line with a password
        raise refusal(
            "pip's configuration file is not valid",
            "correct it; `pip config list` shows the line",
            place=path,
        ) from None
    return parser


def _normalized(key: str) -> str:
    """Normalize a setting's name. `default-timeout` is an alias of `timeout`."""
    return key.lower().replace("_", "-").removeprefix("--").removeprefix("default-")
