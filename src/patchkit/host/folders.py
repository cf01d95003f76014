"""Folders outside any target: patchkit's own data, and the user's cache and state."""

import os
from pathlib import Path


def bundled(name: str) -> Path:
    """Return a top-level folder of the repository, or its copy inside the installed package."""
    package = Path(__file__).parents[1]
    in_wheel = package / f"_{name}"
    return in_wheel if in_wheel.is_dir() else package.parents[1] / name


def user_cache() -> Path:
    return _xdg("XDG_CACHE_HOME", "~/.cache")


def user_state() -> Path:
    return _xdg("XDG_STATE_HOME", "~/.local/state")


def _xdg(variable: str, default: str) -> Path:
    folder = os.environ.get(variable, "")
    return Path(folder if os.path.isabs(folder) else os.path.expanduser(default), "patchkit")
