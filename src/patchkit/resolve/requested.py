"""Loading the patches that `apply` was asked for, named or lost, and opening their trees."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from patchkit.host.dispatch import Location, Where
from patchkit.host.errors import PatchkitError, Problem, refusal, suggest_command
from patchkit.host.progress import Progress
from patchkit.host.store.ledger import Ledger, Record
from patchkit.host.tree.find import named_release, packages_in, patched_packages, tree_to_patch
from patchkit.host.tree.tree import Tree
from patchkit.patch.discovery import Plugin, catalogue_files, catalogue_names, diff_name, is_diff
from patchkit.patch.load import Source
from patchkit.patch.model import Patch
from patchkit.plan.apply import Request, plan_all
from patchkit.plan.variants import NotForThisTree
from patchkit.resolve.identity import Identity, identities, name_clash_error
from patchkit.resolve.packages import Share, split_by_package
from patchkit.resolve.patches import LoadError, PatchReference, load_patches, sources_of
from patchkit.snapshots.scratch import unpacker
from patchkit.state import patch_locations
from patchkit.state.patch_locations import recall
from patchkit.state.transaction import Transaction
from patchkit.state.unapply import DependentPatch, Removal


class _DiffOptions(NamedTuple):
    """The `--base` and `--exclude` that a patch was first applied with."""

    base: str | None = None
    exclude: tuple[str, ...] = ()


@dataclass
class Loading:
    """Loads a command's patches for one package.

    A diff is read against `base`, which is on this machine, or else against the target.
    """

    where: Where
    base: Location
    progress: Progress
    recount: bool = False
    exclude: Sequence[str] = ()
    patches: list[Patch] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    lost: Sequence[str] = ()
    """The names of the lost patches to apply again."""
    share: Share | None = None
    """This package's part, if the command is for several."""
    _sources: dict[str, tuple[Source, Location, Sequence[str]]] = field(default_factory=dict)

    def open(self, references: Sequence[PatchReference], lost: bool = False) -> "list[Loaded]":
        """Load the patches, and open each package that they are for. `lost` adds the lost ones."""
        notes: list[str] = []
        sources = sources_of(references, notes.append)
        patched = patched_packages(self.where, unpacker(self.progress)) if lost else []
        with_state = [tree for tree in patched if tree.has_patches]
        shares = split_by_package(sources, self.where, self.exclude, with_state)
        if shares:
            opened = self._open_shares(shares, with_state)
        elif lost and (with_state or not references):
            opened = [(self, self._with_lost(_references(sources), next(iter(patched), None)))]
        else:
            opened = [(self, self.named(_references(sources)))]
        opened[0][0].notes[:0] = notes
        return opened

    def _open_shares(self, shares: Sequence[Share], with_lost: Sequence[Tree]) -> "list[Loaded]":
        """Load each package's share. If `base` lacks a package, the target is its base."""
        with_base = [share for share in shares if _has_package(self.base, share.tree)] or shares
        opened, problems = [], list[Problem]()
        for share in shares:
            has_diff = any(isinstance(file, Path) and is_diff(file) for file in share.sources)
            exclude = [*self.exclude, *share.exclude] if has_diff else []
            base = self.base if share in with_base else None
            loading = Loading(self.where, base, self.progress, self.recount, exclude, share=share)
            try:
                if share.tree in with_lost:
                    transaction = loading._with_lost(_references(share.sources), share.tree)
                else:
                    transaction = loading.named(_references(share.sources))
            except PatchkitError as error:
                problems += error.problems
                continue
            taken_by_others = tuple(f"excluded: {path}" for path in share.foreign_paths)
            loading.notes = [note for note in loading.notes if not note.endswith(taken_by_others)]
            opened.append((loading, transaction))
        if problems:
            raise PatchkitError(*dict.fromkeys(problems))
        return opened

    def named(self, references: Sequence[PatchReference]) -> Transaction:
        """Load the patches, and open the one tree that they are for."""
        target = self.share.tree if self.share else self.where.target
        try:
            self._load(references, self.base, target, self.recount, self.exclude)
        except LoadError as error:
            self.patches = list(error.loaded)
            raise PatchkitError(*error.problems, *self._planning_problems()) from error
        transaction = self._open_tree()
        self._resolve_name_clashes(references, target, transaction)
        return transaction

    def _planning_problems(self) -> Sequence[Problem]:
        """Plan the patches that did load, so that one run reports all of a set's failures."""
        try:
            transaction = self._open_tree()
        except PatchkitError:
            return ()
        try:
            plan_all(self.request, transaction)
        except NotForThisTree:
            return ()
        except PatchkitError as error:
            return error.problems
        return ()

    def _open_tree(self) -> Transaction:
        if not self.patches:
            raise refusal("no patch was named", "`patchkit list` shows the catalogue")
        if self.share:
            return Transaction(self.share.tree, self.progress)
        packages = list(dict.fromkeys(name for patch in self.patches for name in patch.packages))
        shared = [
            name for name in packages if all(name in patch.packages for patch in self.patches)
        ]
        tree = tree_to_patch(self.where, packages, unpacker(self.progress), shared)
        return Transaction(tree, self.progress)

    def _with_lost(self, references: Sequence[PatchReference], tree: Tree | None) -> Transaction:
        """Also load the lost patches, in their old order. A named patch may replace a lost one."""
        if tree is None:
            raise refusal("no patched tree was found", "name it with --target or --python")
        if tree.kind == "uninstalled":
            next_step = f"install it first, or discard its patches with {suggest_command('revert')}"
            raise refusal(f"{tree.package} is not installed", next_step, place=str(tree.root))
        transaction = Transaction(tree, self.progress)
        self.lost = _lost_patches(transaction)
        self._load(references, self.base, tree, self.recount, self.exclude)
        self._resolve_name_clashes(references, tree, transaction)
        for (base, exclude), found in _find_again(transaction, self.lost, self._sources).items():
            # These files were applied before, so their hunk counts need no second check.
            names = {Path(file): name for name, file in found.items()}
            self._load(list(found.values()), self.base or base, tree, True, exclude, names)
        ranks = {record.name: rank for rank, record in enumerate(transaction.ledger.records)}
        self.patches.sort(key=lambda patch: ranks.get(patch.name, len(ranks)))
        return transaction

    @property
    def catalogued(self) -> Collection[str]:
        """The names of the loaded patches that come from the catalogue."""
        shipped = {file.resolve() for file in catalogue_files().values()}
        return {
            name
            for name, (source, _, _) in self._sources.items()
            if isinstance(source, Plugin) or (isinstance(source, Path) and source in shipped)
        }

    @property
    def files(self) -> dict[str, Path]:
        """The files of the user's own patches, by name."""
        catalogued = self.catalogued
        return {
            name: source
            for name, (source, _, _) in self._sources.items()
            if isinstance(source, Path) and name not in catalogued
        }

    @property
    def request(self) -> Request:
        other_packages = self.share.other_packages if self.share else None
        return Request(self.patches, self.catalogued, self.files, self.lost, other_packages)

    def remember(self, ledger: Ledger) -> None:
        """Save where each applied patch's file is, so that `apply --lost` can find it."""
        catalogued = self.catalogued
        for patch in self.patches:
            source, base, exclude = self._sources[patch.name]
            record = ledger.get(patch.name)
            if record and isinstance(source, Path) and patch.name not in catalogued:
                if not is_diff(source):
                    base, exclude = None, ()
                self.notes += patch_locations.remember(
                    record, patch, source, _absolute(base), exclude
                )

    def _resolve_name_clashes(
        self, references: Sequence[PatchReference], target: Location, transaction: Transaction
    ) -> None:
        """Rename or refuse each patch that has the name of a different applied patch."""
        ledger, catalogued = transaction.ledger, self.catalogued
        loaded: dict[Path, Patch] = {}
        for patch in self.patches:
            source, record = self._sources[patch.name][0], ledger.get(patch.name)
            may_clash = patch.name not in catalogued or (record and record.own)
            if isinstance(source, Path) and may_clash:
                loaded[source] = patch
        usual = {file: diff_name(file) or patch.name for file, patch in loaded.items()}
        found = identities(usual, transaction, loaded.get, lambda file: loaded[file].requires)
        names: dict[Path, str] = {}
        for file, (name, verdict) in found.items():
            is_claimed = Identity(usual[file]) in found.values() or usual[file] in names.values()
            if verdict != "same" and usual[file] in self.lost and not is_claimed:
                name = usual[file]  # the user named it to replace the lost one
            elif verdict == "unclear" or (verdict == "other" and not is_diff(file)):
                raise name_clash_error(usual[file], file)
            names[file] = name
        if any(name != loaded[file].name for file, name in names.items()):
            self.patches, self.notes, self._sources = [], [], {}
            self._load(references, self.base, target, self.recount, self.exclude, names)

    def _load(
        self,
        references: Sequence[PatchReference],
        base: Location,
        target: Location,
        recount: bool,
        exclude: Sequence[str],
        names: Mapping[Path, str] | None = None,
    ) -> None:
        self.patches += load_patches(
            *references,
            base=base or target,
            python=self.where.python,
            host=None if base else self.where.host,
            base_is_target=base is None,
            recount=recount,
            exclude=exclude,
            names=names,
            progress=self.progress,
            note=self.notes.append,
            found=lambda name, source: self._sources.update({name: (source, base, exclude)}),
        )


Loaded = tuple[Loading, Transaction]
"""One package's patches, and its open tree."""


def _references(sources: Sequence[Source]) -> list[PatchReference]:
    return [source.name if isinstance(source, Plugin) else source for source in sources]


def _has_package(base: Location, tree: Tree) -> bool:
    if release := named_release(base):
        return release[1].lower().replace("-", "_") == tree.package.lower()
    return base is not None and bool(packages_in(Where(base), [tree.package]))


def _absolute(base: Location) -> str | None:
    if base is None:
        return None
    return os.fspath(base) if named_release(base) else os.path.abspath(os.path.expanduser(base))


def _lost_patches(transaction: Transaction) -> list[str]:
    records = transaction.ledger.records
    return [record.name for record in records if transaction.state(record) == "lost"]


def _find_again(
    transaction: Transaction, lost: Sequence[str], named: Collection[str]
) -> dict[_DiffOptions, dict[str, str]]:
    """Find the lost patches that were not `named`, and those applied on top of them.

    Returns each one's file or catalogue name, grouped by the options that it needs.
    """
    found: dict[_DiffOptions, dict[str, str]] = {}
    problems = []
    wanted = _with_dependents(lost, transaction).difference(named)
    for record in transaction.ledger.records:
        if record.name not in wanted:
            continue
        if not record.own and record.name in catalogue_names():
            reference = catalogue_files().get(record.name, record.name)
            found.setdefault(_DiffOptions(), {})[record.name] = str(reference)
        elif same := next((saved for saved in recall(record) if not saved.differences()), None):
            found.setdefault(_DiffOptions(same.base, tuple(same.exclude)), {})[record.name] = (
                same.file
            )
        else:
            problems.append(_not_found(record, record.name in lost))
    if problems:
        raise PatchkitError(*problems)
    return found


def _with_dependents(lost: Sequence[str], transaction: Transaction) -> set[str]:
    names = set(lost)
    trial = Removal(transaction.workspace.branch(), transaction.ledger, transaction.health, True)
    while True:
        try:
            trial.remove(names)
        except DependentPatch as error:
            names.add(error.name)
        else:
            return names


def _not_found(record: Record, is_lost: bool) -> Problem:
    known = recall(record)
    start = f"{record.name} {'is lost' if is_lost else 'depends on a lost patch'}, and"
    next_step = (
        f"name its file, as in {suggest_command('apply', '--lost', 'PATH')}, or discard it with "
        f"{suggest_command('revert', record.name)}"
    )
    if not known:
        return Problem(f"{start} this user has not applied it from a file", next_step)
    latest = next((saved for saved in known if os.path.exists(saved.file)), None)
    if latest is None:
        return Problem(f"{start} its file is gone", next_step, known[0].file)
    details = tuple(f"differs: {file}" for file in latest.differences() if file != latest.file)
    return Problem(f"{start} it has changed since it was applied", next_step, latest.file, details)
