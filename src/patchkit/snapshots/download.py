"""Fetching a pinned wheel. pip does it, so its index, certificate and proxy settings all hold."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from patchkit.agent.store import digest
from patchkit.errors import refusal
from patchkit.folders import user_cache
from patchkit.progress import Progress, Step
from patchkit.snapshots.lock import Pin

_PIP_DOWNLOAD = (
    *("-m", "pip", "download", "--no-deps", "--only-binary=:all:", "--ignore-requires-python"),
    *("--no-input", "--disable-pip-version-check", "--progress-bar=raw"),
)
# Settings about what may be installed. Nothing is installed here.
_OVERRIDES = {
    "PIP_CONSTRAINT": os.devnull,
    "PIP_REQUIRE_VIRTUALENV": "0",
    "PIP_REQUIRE_HASHES": "0",
}


def wheel(pin: Pin, progress: Progress) -> Path:
    """The release's wheel in the cache. Only a file with the pinned hash is ever put there."""
    cached = user_cache() / "wheels" / pin.wheel
    if cached.is_file() and digest(cached.read_bytes()) == pin.sha256:
        return cached
    cached.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cached.parent) as folder:
        _download(pin, folder, progress)
        fetched = next(Path(folder).glob("*.whl"))
        if (found := digest(fetched.read_bytes())) != pin.sha256:
            raise refusal(
                f"the download of {pin} does not have the pinned hash, and was discarded",
                "check which index pip uses (`pip config list`), then try again",
                f"pinned: {pin.sha256}",
                f"got: {found}",
            )
        return fetched.replace(cached)


def _download(pin: Pin, folder: str, progress: Progress) -> None:
    text, errors = f"downloading {pin}", []
    progress(Step(text))
    with subprocess.Popen(
        [sys.executable, *_PIP_DOWNLOAD, "--dest", folder, str(pin)],
        env=os.environ | _OVERRIDES,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as pip:
        for line in pip.stdout or ():
            if counts := re.match(r"Progress (\d+) of (\d+)", line):
                progress(Step(text, int(counts[1]), int(counts[2]) or None))
            elif line.startswith(("ERROR", "WARNING: Retrying")) or "No module named" in line:
                errors.append(f"pip: {line.strip()[:300]}")
    if pip.returncode:
        raise refusal(
            f"could not download {pin}",
            "check the network and pip's index settings (`pip config list`), then try again",
            *errors[-3:],
        )
