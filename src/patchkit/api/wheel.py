"""`wheel`: a copy of a wheel with patches in it, for machines that have no patchkit."""

import hashlib
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from patchkit.api.apply import ApplyResult, VerifyMode, apply_loaded
from patchkit.host.dispatch import Location, TargetSpec
from patchkit.host.errors import PatchkitError, Problem, explaining_os_errors, refusal
from patchkit.host.folders import user_cache
from patchkit.host.progress import Progress, Step, silent
from patchkit.host.tree.tree import Kind, Tree
from patchkit.plan.apply import PatchOutcome
from patchkit.resolve.references import PatchReference
from patchkit.resolve.requested import Loaded, Loading
from patchkit.state.transaction import Transaction
from patchkit.verify.import_check import Verification
from patchkit.wheel_file import NewFile, WheelFile, open_wheel
from patchkit.workspace import ChangeKind, gc_paused


@dataclass(frozen=True)
class WheelResult:
    path: Path
    """The wheel that was written."""
    version: str
    patches: Sequence[PatchOutcome]
    files: Mapping[str, ChangeKind]
    verification: Verification
    notes: Sequence[str]


class _UnpackedWheel(Tree):
    """A scratch copy that has all of a release's files. Any interpreter may import it."""

    @property
    def kind(self) -> Kind:
        return "scratch"

    def is_missing_from_copy(self, path: str) -> bool:
        return False


@explaining_os_errors()
@gc_paused()
def wheel(
    *patches: PatchReference,
    target: str | os.PathLike[str],
    out: str | os.PathLike[str],
    python: Location = None,
    verify: VerifyMode = "auto",
    base: Location = None,
    recount: bool = False,
    exclude: Sequence[str] = (),
    progress: Progress = silent,
) -> WheelResult:
    """Write a patched copy of the wheel `target` into the folder `out`.

    The patches are checked as `apply` checks them, with the import check in `python`. The copy's
    version gains a local part that depends on what the patches changed.
    """
    folder = Path(out).expanduser()
    if folder.suffix == ".whl" or folder.is_file():
        raise refusal(f"{folder} is not a folder", "give --out the folder to write the wheel into")
    with open_wheel(Path(target).expanduser()) as original, _unpacked(original, progress) as root:
        loaded = Loading(TargetSpec(root), base, progress, recount, exclude).open(patches)
        planned = _plan(loaded, python, verify)
        if not planned.files:
            raise refusal("the wheel already has these changes", "install it as it is")
        changes = _changes(planned)
        version = _patched_version(original.version, changes)
        path = folder / original.name_for(version)
        progress(Step(f"writing {path.name}"))
        _write(original, path, version, changes)
    return WheelResult(
        path, str(version), planned.patches, planned.files, planned.verification, planned.notes
    )


def _plan(loaded: Sequence[Loaded], python: Location, verify: VerifyMode) -> ApplyResult:
    """Plan and check the patches. Only those for other packages may be skipped."""
    unpacked = []
    for loading, transaction in loaded:
        tree = _UnpackedWheel(transaction.tree.folder)
        loading.where = TargetSpec(tree, python)
        unpacked.append((loading, Transaction(tree, loading.progress)))
    planned = apply_loaded(unpacked, dry_run=True, verify=verify)
    problems = [
        problem
        for loading, transaction in unpacked
        for patch in loading.patches
        if patch.name in planned.skipped and transaction.tree.package in patch.packages
        for problem in planned.skipped[patch.name].problems
    ]
    if problems:
        raise PatchkitError(*problems)
    return planned


@contextmanager
def _unpacked(original: WheelFile, progress: Progress) -> Iterator[Path]:
    """The wheel's files in a temporary folder. Errors name the wheel instead of that folder."""
    user_cache().mkdir(parents=True, exist_ok=True)
    # Not in /tmp, which is often in memory.
    with tempfile.TemporaryDirectory(prefix="wheel-", dir=user_cache().resolve()) as root:
        original.unpack(Path(root), progress)
        try:
            yield Path(root)
        except PatchkitError as error:
            problems = (_with_path(problem, root, original.path) for problem in error.problems)
            raise PatchkitError(*problems) from error


def _with_path(problem: Problem, old: str, new: Path) -> Problem:
    return replace(
        problem,
        cause=problem.cause.replace(old, str(new)),
        place=problem.place and problem.place.replace(old, str(new)),
        details=tuple(detail.replace(old, str(new)) for detail in problem.details),
    )


def _changes(planned: ApplyResult) -> dict[str, NewFile | None]:
    return {
        path: None if content is None else NewFile(content, planned.modes[path] or 0o644)
        for path, content in planned.contents.items()
    }


def _patched_version(version: Version, changes: Mapping[str, NewFile | None]) -> Version:
    """Installers cache by version, so other changes must give another one."""
    digest = hashlib.sha256(repr(sorted(changes.items())).encode()).hexdigest()
    separator = "." if version.local else "+"
    return Version(f"{version}{separator}patched.{digest[:8]}")


def _write(
    original: WheelFile, path: Path, version: Version, changes: Mapping[str, NewFile | None]
) -> None:
    """The wheel appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".patchkit-", dir=path.parent) as folder:
        staged = Path(folder, "wheel")
        with staged.open("wb") as stream:
            original.write_copy(stream, version, changes)
        staged.replace(path)
