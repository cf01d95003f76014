"""Comparing a tree with a RECORD: its own, or else that of the base that the user named."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from patchkit.authoring.capture.bases import AsInstalled, Base
from patchkit.host.against_hashes import compared
from patchkit.host.errors import PatchkitError, first_few, refusal
from patchkit.host.progress import silent
from patchkit.host.scan import Survey
from patchkit.host.store.ledger import Ledger, changes_to
from patchkit.host.tree.distribution import has_hash
from patchkit.host.tree.tree import Tree
from patchkit.snapshots.manifest import Corrupt, Manifest

_WAY_ON = (
    "give --base the wheel that was installed or a pristine copy of the tree, or leave files out "
    "with --exclude"
)


def survey_release(survey: Survey, base: Base, ledger: Ledger) -> Survey:
    tree = survey.tree
    survey.base = str(base)
    manifest = (AsInstalled(tree, silent) if tree.distributions else base).manifest()
    survey, differing = compared(survey, _listed(manifest))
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
                next_step=f"{problem.next_step}; or {_WAY_ON}",
            )
            for problem in error.problems
        )
        raise PatchkitError(*problems) from error
    if wrong := [name for name in missing if not _is_pristine(manifest, name, found.get(name))]:
        raise refusal(
            f"{base} does not have the originals of files that were changed here",
            _WAY_ON,
            *_some("missing there, or not as RECORD has it:", wrong),
        )
    return found


def _listed(manifest: Manifest) -> dict[str, str]:
    """A row without a hash is bytecode, or a file that a patch added."""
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
