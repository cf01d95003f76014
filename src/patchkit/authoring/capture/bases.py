"""The bases that `capture` compares a tree with: a commit, a release, a wheel or another tree.

A base's paths begin with the package's name, as in RECORD.
"""

import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from patchkit.host.dispatch import Location, TargetSpec
from patchkit.host.errors import PatchkitError, first_few, refusal
from patchkit.host.progress import Progress, Step, silent
from patchkit.host.scan import Survey, survey_by_hashes, survey_checkout
from patchkit.host.store.ledger import Ledger, changes_to
from patchkit.host.tree.distribution import has_hash
from patchkit.host.tree.find import tree_to_patch
from patchkit.host.tree.tree import Tree, package_files
from patchkit.snapshots.cache import Corrupt, Manifest, Snapshot
from patchkit.snapshots.fetch import Fetcher, cached_file
from patchkit.snapshots.lock import pins
from patchkit.snapshots.ranges import Range, pinned
from patchkit.snapshots.scratch import unpacker

_NAME_A_BASE = (
    "give --base the wheel that was installed or a pristine copy of the tree, or leave files out "
    "with --exclude"
)


def survey_tree(
    tree: Tree,
    ledger: Ledger,
    since: str | None,
    base: Location,
    exclude: Sequence[str],
    progress: Progress,
) -> Survey:
    if since is not None and (base is not None or tree.kind != "checkout"):
        raise refusal(
            "--since needs a git checkout, and no --base",
            "leave out one of them" if base is not None else "leave it out",
            place=str(tree.root),
        )
    progress(Step("looking for hand edits"))
    survey = Survey(tree, exclude)
    if base is not None:
        return _survey_release(survey, _named_base(base, tree.package, progress), ledger)
    if tree.kind == "checkout":
        return survey_checkout(survey, "HEAD" if since is None else since)
    if tree.distributions:
        return _survey_release(survey, AsInstalled(tree, progress), ledger)
    raise refusal(
        "this tree has neither git nor a RECORD to compare with",
        f"give --base a wheel, a pristine tree, or a release such as {tree.package}==VERSION",
        place=str(tree.root),
    )


@dataclass(frozen=True)
class Release:
    package: str
    version: str
    project: str
    """Its name on the index."""
    progress: Progress

    def __str__(self) -> str:
        return f"{self.package}=={self.version}"

    def manifest(self) -> Manifest:
        with self._snapshot() as snapshot:
            return snapshot.manifest

    def read(self, paths: Sequence[str]) -> dict[str, bytes]:
        """The cache has a pinned release's `.py` files. Other files are downloaded."""
        found = {}
        if str(self) in map(str, pins()) and any(path.endswith(".py") for path in paths):
            with self._snapshot() as snapshot:
                found = {
                    path: snapshot.read(path) for path in {*paths} & {*snapshot.manifest.sources}
                }
            paths = [path for path in paths if not path.endswith(".py")]
        if paths:
            found |= self._download(paths)
        return found

    def _download(self, paths: Sequence[str]) -> dict[str, bytes]:
        from patchkit.snapshots.wheel import read_members  # late: HTTP takes long to load

        with closing(Fetcher(self.progress)) as fetcher:
            version = self.version
            if version not in fetcher.index.releases(self.project):
                version = version.partition("+")[
                    0
                ]  # a local build shares most files with its release
            return read_members(fetcher.index, self.project, version, paths, self.progress)

    def _snapshot(self) -> closing[Snapshot]:
        pin = pinned(str(self))[0]
        return closing(Snapshot(pin, cached_file(pin, self.progress)))


@dataclass(frozen=True)
class AsInstalled:
    """The release that the tree's metadata names. A namespace package may have several."""

    tree: Tree
    progress: Progress

    def __str__(self) -> str:
        return ", ".join(f"{owner.name} {owner.version}" for owner in self.tree.distributions)

    def manifest(self) -> Manifest:
        records = (owner.record for owner in self.tree.distributions)
        return Manifest(self.tree.package, b"\n".join(records))

    def read(self, paths: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for owner in self.tree.distributions:
            release = Release(self.tree.package, owner.version, owner.name, self.progress)
            found |= release.read([path for path in paths if path in owner.hashes])
        return found


@dataclass(frozen=True)
class Wheel:
    package: str
    file: Path

    def __str__(self) -> str:
        return str(self.file)

    def manifest(self) -> Manifest:
        with self._archive() as archive:
            names = (member.filename for member in archive.infolist() if not member.is_dir())
            return Manifest.of(self.package, ((name, archive.read(name)) for name in names))

    def read(self, paths: Sequence[str]) -> dict[str, bytes]:
        with self._archive() as archive:
            return {path: archive.read(path) for path in {*paths} & {*archive.namelist()}}

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.file) as archive:
                yield archive
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise refusal(
                f"{self.file} is not a wheel that can be read: {error}",
                "give --base a wheel, a tree or a release; unpack any other archive first",
            ) from error


@dataclass(frozen=True)
class OtherTree:
    tree: Tree

    def __str__(self) -> str:
        return str(self.tree.root)

    def manifest(self) -> Manifest:
        if self.tree.distributions:
            return AsInstalled(self.tree, silent).manifest()
        files = (item for path in package_files(self.tree) for item in self.read([path]).items())
        return Manifest.of(self.tree.package, files)

    def read(self, paths: Sequence[str]) -> dict[str, bytes]:
        files = {path: self.tree.folder.parent / path for path in paths}
        return {path: file.read_bytes() for path, file in files.items() if file.is_file()}


Base = Release | AsInstalled | Wheel | OtherTree


def _named_base(base: str | os.PathLike[str], package: str, progress: Progress) -> Base:
    path = Path(os.path.expanduser(base))
    if path.is_file():
        return Wheel(package, path)
    if path.is_dir():
        return OtherTree(tree_to_patch(TargetSpec(path), [package], unpacker(silent)))
    if "==" in str(base) and (wanted := Range.parse(str(base))).exact and wanted.package == package:
        return Release(package, str(wanted.exact), package, progress)
    raise refusal(
        f"the base {str(base)!r} is neither a path nor a release of {package}",
        f"give --base a wheel, a pristine tree, or a release such as {package}==VERSION",
    )


def _survey_release(survey: Survey, base: Base, ledger: Ledger) -> Survey:
    """Compare a tree with a RECORD: its own, or else that of the base that the user named."""
    tree = survey.tree
    survey.base = str(base)
    manifest = (AsInstalled(tree, silent) if tree.distributions else base).manifest()
    survey, differing = survey_by_hashes(survey, _listed(manifest))
    for name, content in _originals(differing, manifest, base, tree, ledger).items():
        survey.originals[tree.from_installed(name)] = content
    return survey


def _originals(
    names: Sequence[str], manifest: Manifest, base: Base, tree: Tree, ledger: Ledger
) -> dict[str, bytes]:
    found = {
        name: change.before
        for name in names
        for change in changes_to(tree.from_installed(name), ledger.records)
        if change.before is not None and _is_pristine(manifest, name, change.before)
    }
    missing = [name for name in names if name not in found]
    try:
        found |= base.read(missing)
    except PatchkitError as error:
        problems = (
            replace(
                problem,
                details=(*problem.details, *_some("needed: the original of", missing)),
                next_step=f"{problem.next_step}; or {_NAME_A_BASE}",
            )
            for problem in error.problems
        )
        raise PatchkitError(*problems) from error
    if wrong := [name for name in missing if not _is_pristine(manifest, name, found.get(name))]:
        raise refusal(
            f"{base} does not have the originals of files that were changed here",
            _NAME_A_BASE,
            *_some("missing there, or not as RECORD has it:", wrong),
        )
    return found


def _listed(manifest: Manifest) -> dict[str, str]:
    """The hashes by path. Rows without one are bytecode, or files that a patch added."""
    try:
        return {name: digest for name, digest in manifest.hashes.items() if digest}
    except Corrupt as error:
        raise refusal(
            f"the list of {manifest.package}'s pristine files cannot be used: {error}",
            "name a wheel or a tree of this package with --base, and a copy of the package's "
            "folder with --target",
        ) from error


def _is_pristine(manifest: Manifest, name: str, content: bytes | None) -> bool:
    return content is not None and has_hash(content, manifest.hashes.get(name))


def _some(label: str, names: Sequence[str]) -> Iterable[str]:
    return first_few((f"{label} {name}" for name in names), 5)
