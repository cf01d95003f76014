"""Public diffs against SGLang and vLLM, and the later releases to port each one to.

The tables only say where to find the diffs. The diffs belong to their projects, and stay in an
ignored cache.
"""

import csv
import hashlib
import io
import os
import subprocess
import tarfile
import tempfile
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from unearth import PackageFinder

import patchkit
from patchkit.snapshots.cache import Snapshot
from patchkit.snapshots.index import Index
from patchkit.snapshots.pip_settings import PipSettings

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / ".cache" / "corpus"
GITHUB = "https://github.com/{owner}/{name}"


@dataclass(frozen=True)
class Diff:
    sha256: str
    source: str
    commit: str
    path: str
    framework: str
    base: str

    @property
    def file(self) -> Path:
        return CACHE / f"{self.sha256[:8]}.diff"

    @property
    def in_sdist(self) -> bool:
        return self.commit == "sdist"


@dataclass(frozen=True)
class Move:
    """One file of one diff, to be ported from `base` to `target`, `step` releases later."""

    diff: str
    file: str
    base: str
    step: str
    target: str


class Release(patchkit.Tree):
    """An unpacked release. Like a scratch copy, it has only the `.py` files."""

    kind = "scratch"


def diffs() -> dict[str, Diff]:
    return {row["sha256"][:8]: Diff(**row) for row in _rows("diffs.tsv")}


def moves() -> list[Move]:
    return [Move(**row) for row in _rows("moves.tsv")]


def fetch_diffs(wanted: Iterable[Diff], repositories: str = GITHUB) -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    for diff in wanted:
        if diff.file.exists():
            continue
        content = _from_sdist(diff) if diff.in_sdist else _from_git(diff, repositories)
        if hashlib.sha256(content).hexdigest() != diff.sha256:
            raise ValueError(f"{diff.path} of {diff.source} has the wrong hash")
        diff.file.write_bytes(content)


def beside(diff: Diff, repositories: str = GITHUB) -> list[bytes]:
    """Return all diffs in the same folder of the diff's repository."""
    if diff.in_sdist:
        return []
    folder = f"{os.path.dirname(diff.path) or '.'}/"
    listed = _git(diff, repositories, "ls-tree", "--name-only", diff.commit, folder).decode()
    paths = [path for path in listed.splitlines() if path.endswith((".patch", ".diff"))]
    return [_git(diff, repositories, "show", f"{diff.commit}:{path}") for path in paths]


def fetch_releases(releases: Iterable[str]) -> None:
    """Fetch and unpack releases. They are pinned in the benchmark's lock file, not the user's."""
    os.environ["XDG_STATE_HOME"] = str(CACHE / "state")
    if not (
        names := sorted({release for release in releases if not tree_of(release).root.exists()})
    ):
        return
    patchkit.add_snapshots(*names)
    for release in patchkit.fetch_snapshots(*names):
        with closing(Snapshot(release.pin, release.file)) as snapshot:
            snapshot.unpack(staging := Path(tempfile.mkdtemp(dir=CACHE)))
        staging.rename(tree_of(str(release.pin)).root)


def tree_of(release: str) -> patchkit.Tree:
    return Release(CACHE.resolve() / release / release.partition("==")[0])


def _rows(table: str) -> list[dict[str, str]]:
    with (HERE / table).open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def _from_git(diff: Diff, repositories: str) -> bytes:
    return _git(diff, repositories, "show", f"{diff.commit}:{diff.path}")


def _git(diff: Diff, repositories: str, *arguments: str) -> bytes:
    owner, name = diff.source.split("/")
    clone = _clone(repositories.format(owner=owner, name=name), diff.commit)
    return subprocess.check_output(["git", "--git-dir", clone, *arguments])


@cache
def _clone(url: str, commit: str) -> str:
    folder = tempfile.mkdtemp(dir=_scratch().name)
    subprocess.run(["git", "init", "--quiet", "--bare", folder], check=True)
    subprocess.run(["git", "-C", folder, "fetch", "--quiet", "--depth=1", url, commit], check=True)
    return folder


@cache
def _scratch() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory()


def _from_sdist(diff: Diff) -> bytes:
    release = diff.source.partition(":")[2]
    with tarfile.open(fileobj=io.BytesIO(_sdist(release))) as archive:
        member = archive.extractfile(f"{release}/{diff.path}")
        assert member
        return member.read()


@cache
def _sdist(release: str) -> bytes:
    """Download an sdist directly, because `pip download` would run its build code."""
    client, url = Index().client, PipSettings().get("index-url")
    finder = PackageFinder(client, index_urls=[url] if url else [])  # type: ignore[arg-type]
    found = finder.find_all_packages(release.partition("-")[0], allow_yanked=True)
    link = next(file.link for file in found if file.link.filename == f"{release}.tar.gz")
    return client.get(link.url).raise_for_status().content
