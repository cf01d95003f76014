"""Reading `patchkit.toml`, which declares the patches that an environment should have."""

import os
import re
import sys
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from patchkit.host import files
from patchkit.host.errors import PatchkitError, Problem, refusal
from patchkit.host.tree.find import named_release
from patchkit.patch.discovery import catalogue_names, is_url

DEFAULT_NAME = "patchkit.toml"
MAX_BYTES = 2**20

_TYPES = {"use": str, "repo": str, "commits": str, "base": str, "exclude": list, "recount": bool}
_TYPE_NAMES = {str: "a string", list: "a list of strings", bool: "true or false"}
_COMMIT_HASHES = re.compile(r"[0-9a-f]{7,64}(\^?\.\.[0-9a-f]{7,64})?")
_EXAMPLE = 'write each patch as [[patch]], followed by a line such as use = "spec-disable"'


@dataclass(frozen=True)
class Commits:
    """Upstream commits, to be backported."""

    repo: str
    commits: str


@dataclass(frozen=True)
class Entry:
    """One `[[patch]]` table. Its paths are absolute."""

    source: str | Path | Commits
    """A string is a catalogue name or a URL."""
    base: str | None = None
    exclude: tuple[str, ...] = ()
    recount: bool = False


class _InvalidEntry(Exception):
    """Raised with a cause and a next step."""


def is_manifest(reference: object) -> bool:
    if not isinstance(reference, str | os.PathLike):
        return False
    return os.fsdecode(reference).lower().endswith(".toml")


def read_manifest(path: Path) -> list[Entry]:
    """Return a manifest's entries in order, or raise with the problems of all of them."""
    document = _parse(path)
    if unknown := sorted(document.keys() - {"patch"}):
        raise refusal(f"the manifest has an unknown key, {unknown[0]}", _EXAMPLE, place=str(path))
    if "patch" not in document:
        # Syncing a file that was emptied by accident would revert everything.
        next_step = f"{_EXAMPLE}; to declare that there are none, write patch = []"
        raise refusal("the manifest declares no patches", next_step, place=str(path))
    tables = document["patch"]
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise refusal("patch is not a list of tables", _EXAMPLE, place=str(path))

    entries, problems = [], []
    for number, table in enumerate(tables, 1):
        try:
            _check_keys(table)
            entries.append(_entry(table, path.absolute().parent))
        except _InvalidEntry as error:
            problems.append(Problem(error.args[0], error.args[1], f"{path}, patch {number}"))
    if problems:
        raise PatchkitError(*problems)
    return entries


def _parse(path: Path) -> dict[str, Any]:
    if sys.version_info >= (3, 11):  # late: most commands read no manifest
        import tomllib
    else:
        import tomli as tomllib

    if (content := files.read(path, MAX_BYTES)) is None:
        raise refusal(f"there is no manifest at {path}", f"create it: {_EXAMPLE}")
    try:
        text = content.decode("utf-8-sig")
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise refusal("the manifest is not UTF-8", "save it as UTF-8", place=str(path)) from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        cause = f"the manifest is not valid TOML: {error}"
        details = []
        if found := re.search(r"\(at line (\d+)", str(error)):
            # Escaped, so that a no-break space or a curly quote shows.
            line = text.split("\n")[int(found[1]) - 1].removesuffix("\r")
            details = [f"line: {line[:200]!a}"]
        raise refusal(cause, "correct the file", *details, place=str(path)) from None


def _check_keys(table: dict[str, Any]) -> None:
    for key, value in table.items():
        if key not in _TYPES:
            close = get_close_matches(key, _TYPES, n=1)
            next_step = f"did you mean {close[0]}?" if close else f"use {', '.join(_TYPES)}"
            raise _InvalidEntry(f"unknown key {key}", next_step)
        items = value if isinstance(value, list) else []
        if not isinstance(value, _TYPES[key]) or not all(isinstance(item, str) for item in items):
            raise _InvalidEntry(f"{key} has the wrong type", f"make it {_TYPE_NAMES[_TYPES[key]]}")
        if isinstance(value, str) and (not value or "\0" in value):
            raise _InvalidEntry(f"{key} is empty or has a null byte", "correct it, or remove it")
    if "repo" in table and "base" in table:
        raise _InvalidEntry("commits have their parent as their base", "remove base")
    if table.keys() & {"use", "repo", "commits"} not in ({"use"}, {"repo", "commits"}):
        raise _InvalidEntry("the patch has no single source", "give it use, or repo and commits")


def _entry(table: dict[str, Any], folder: Path) -> Entry:
    source = _patch(table["use"], folder) if "use" in table else _commits(table, folder)
    base = table.get("base")
    if base is not None and not named_release(base):
        base = str(_path(base, folder))
    return Entry(source, base, tuple(table.get("exclude", ())), table.get("recount", False))


def _patch(use: str, folder: Path) -> str | Path:
    if is_url(use):
        if "#sha256=" not in use:
            raise _InvalidEntry(
                "the URL is not pinned, so the patch could change unnoticed",
                "add #sha256= and the file's hash to it",
            )
        return use
    if "/" not in use and use in catalogue_names():
        return use
    if is_manifest(use):
        raise _InvalidEntry("a manifest cannot use another manifest", "list its patches here")
    if not (path := _path(use, folder)).exists():
        close = get_close_matches(use, catalogue_names(), n=1)
        raise _InvalidEntry(
            f"unknown patch {use!r}: it is not in the catalogue, and {path} does not exist",
            f"did you mean {close[0]}?" if close else "give its path relative to the manifest",
        )
    return path


def _commits(table: dict[str, Any], folder: Path) -> Commits:
    repo, commits = table["repo"], table["commits"]
    if not _COMMIT_HASHES.fullmatch(commits):
        raise _InvalidEntry(
            f"{commits} is not a commit hash, so the patch could change unnoticed",
            "give commits a hash, or two as in A..B",
        )
    is_url = ":" in repo.partition("/")[0]  # git's own rule
    return Commits(repo if is_url else str(_path(repo, folder)), commits)


def _path(text: str, folder: Path) -> Path:
    return folder / os.path.expanduser(text)
