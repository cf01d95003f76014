"""The user's pip settings, which say where releases come from. They may hold credentials."""

import ast
import os
import re
import subprocess
import sys

from patchkit.host.errors import refusal

_SECTIONS = ("global", "download", ":env:")  # each overrides the one before
# These would change what `pip config` prints.
_OVERRIDES = {"PIP_QUIET": "0", "PIP_VERBOSE": "0", "PIP_USER": "0", "PYTHONIOENCODING": "utf-8"}


class PipSettings:
    def __init__(self) -> None:
        listing = _pip_config("list")
        self._values: dict[str, str] = {}
        for section in _SECTIONS:
            found = re.findall(rf"^{section}\.([\w-]+)=(.*)$", listing, re.M)
            for key, quoted in dict(found).items():
                # The listing does not say which of several files wins.
                is_contested = any(key == name and quoted != other for name, other in found)
                value = (
                    _pip_config("get", f"{section}.{key}")
                    if is_contested
                    else ast.literal_eval(quoted)
                )
                if value.strip():
                    self._values[key.removeprefix("default-")] = value.strip()

    def get(self, key: str) -> str | None:
        return self._values.get(key)

    def words(self, key: str) -> list[str]:
        return self._values.get(key, "").split()

    def is_on(self, key: str) -> bool:
        return self._values.get(key, "").lower() in ("1", "true", "yes", "on", "y", "t")


def _pip_config(*arguments: str) -> str:
    pip = subprocess.run(
        [sys.executable, "-m", "pip", "config", *arguments],
        cwd="/",  # a pip.py in the working folder is not pip
        env=os.environ | _OVERRIDES,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )
    if pip.returncode:  # its message may quote a line with a password
        raise refusal("pip cannot read its settings", "`python -m pip config list` shows why")
    return pip.stdout
