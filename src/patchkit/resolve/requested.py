"""Loading the patches that `apply` was asked for, named or lost, and opening their trees."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from patchkit.host.dispatch import Location, TargetSpec
from patchkit.host.errors import PatchkitError, Problem, refusal, suggest_command
from patchkit.host.progress import Progress
from patchkit.host.store.ledger import Ledger, Record
from patchkit.host.tree.find import (
    named_release,
    packages_in,
    patched_packages,
    selected_by,
    tree_to_patch,
)
from patchkit.host.tree.tree import Tree
from patchkit.patch.discovery import Plugin, catalogue_files, catalogue_names, diff_name, is_diff
from patchkit.patch.load import Source
from patchkit.patch.model import Patch
from patchkit.plan.apply import Request, plan_all
from patchkit.plan.variants import NotForThisTree
from patchkit.resolve.identity import Identity, identities, name_clash_error
from patchkit.resolve.packages import Share, split_by_package
from patchkit.resolve.patches import LoadError, load_patches
from patchkit.resolve.references import (
    DiffOptions,
    DiffWithOptions,
    PatchReference,
    expand_manifests,
    options_of,
    sources_of,
)
from patchkit.snapshots.scratch import unpacker
from patchkit.state import patch_locations
from patchkit.state.patch_locations import recall
from patchkit.state.transaction import Transaction
from patchkit.state.unapply import with_dependents
from patchkit.upstream.export import is_exported


@dataclass
class Loading:
    """Loads a command's patches for one package.

    A diff is read against `base`, which is on this machine, or else against the target.
    """

    where: TargetSpec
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
    is_complete: bool = False
    """Whether these are all the patches that the tree is to have, as for `sync`.

    Then none may be skipped, and each replaces whatever is applied under its name.
    """
    _sources: dict[str, tuple[Source, DiffOptions]] = field(default_factory=dict)

    def open(self, references: Sequence[PatchReference], lost: bool = False) -> "list[Loaded]":
        """Load the patches, and open each package that they are for. `lost` adds the lost ones."""
        notes: list[str] = []
        references = expand_manifests(references, self.progress)
        sources, options = sources_of(references, notes.append), options_of(references)
        patched = patched_packages(self.where, unpacker(self.progress)) if lost else []
        with_state = [tree for tree in patched if tree.has_patches]
        excludes = {file: own.exclude for file, own in options.items()}
        shares = split_by_package(sources, self.where, self.exclude, with_state, excludes)
        references = _references(sources, options)
        if shares:
            opened = self._open_shares(shares, options, with_state)
        elif lost and (with_state or not references):
            opened = [(self, self._open_with_lost(references, next(iter(patched), None)))]
        else:
            opened = [(self, self.open_named(references))]
        first, _ = opened[0]
        first.notes = [*notes, *first.notes]
        if self.is_complete:
            _require_all_loaded(sources, [loading for loading, _ in opened])
        return opened

    def _open_shares(
        self,
        shares: Sequence[Share],
        options: Mapping[Path, DiffOptions],
        with_lost: Sequence[Tree],
    ) -> "list[Loaded]":
        """Load each package's share. If `base` lacks a package, the target is its base."""
        with_base = [share for share in shares if _has_package(self.base, share.tree)] or shares
        opened = []
        problems: list[Problem] = []
        for share in shares:
            has_diff = any(isinstance(file, Path) and is_diff(file) for file in share.sources)
            exclude = [*self.exclude, *share.exclude] if has_diff else []
            base = self.base if share in with_base else None
            loading = Loading(
                self.where,
                base,
                self.progress,
                self.recount,
                exclude,
                share=share,
                is_complete=self.is_complete,
            )
            references = _references(share.sources, options)
            try:
                if share.tree in with_lost:
                    transaction = loading._open_with_lost(references, share.tree)
                else:
                    transaction = loading.open_named(references)
            except PatchkitError as error:
                problems += error.problems
                continue
            taken_by_others = tuple(f"excluded: {path}" for path in share.foreign_paths)
            loading.notes = [note for note in loading.notes if not note.endswith(taken_by_others)]
            opened.append((loading, transaction))
        if problems:
            raise PatchkitError(*dict.fromkeys(problems))
        return opened

    def open_named(self, references: Sequence[PatchReference]) -> Transaction:
        """Load the patches, and open the one tree that they are for."""
        target = self.share.tree if self.share else self.where.target
        try:
            self._load(references, self._options, target)
        except LoadError as error:
            self.patches = list(error.loaded)
            raise PatchkitError(*error.problems, *self._planning_problems()) from error
        transaction = self._open_tree()
        if not self.is_complete:
            self._resolve_name_clashes(references, target, transaction)
        return transaction

    def load_applied(self, transaction: Transaction) -> None:
        """Load all the patches that a tree has, from where they were applied."""
        self._load_again(transaction, [record.name for record in transaction.ledger.records])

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

    def _open_with_lost(
        self, references: Sequence[PatchReference], tree: Tree | None
    ) -> Transaction:
        """Also load the lost patches, in their old order. A named patch may replace a lost one."""
        if tree is None:
            raise refusal("no patched tree was found", "name it with --target or --python")
        if tree.kind == "uninstalled":
            next_step = f"install it first, or discard its patches with {suggest_command('revert')}"
            raise refusal(f"{tree.package} is not installed", next_step, place=str(tree.root))
        transaction = Transaction(tree, self.progress)
        self.lost = _lost_patches(transaction)
        self._load(references, self._options, tree)
        self._resolve_name_clashes(references, tree, transaction)
        wanted = with_dependents(self.lost, transaction).difference(self._sources)
        self._load_again(transaction, wanted)
        ranks = {record.name: rank for rank, record in enumerate(transaction.ledger.records)}
        self.patches.sort(key=lambda patch: ranks.get(patch.name, len(ranks)))
        return transaction

    def _load_again(self, transaction: Transaction, names: Collection[str]) -> None:
        found = _find_again(transaction, names, self.lost, self.base)
        files = {
            reference.file: name
            for name, reference in found.items()
            if isinstance(reference, DiffWithOptions)
        }
        self._load(list(found.values()), DiffOptions(), transaction.tree, files)

    @property
    def _options(self) -> DiffOptions:
        return DiffOptions(self.base, self.recount, tuple(self.exclude))

    @property
    def catalogued(self) -> Collection[str]:
        """The names of the loaded patches that come from the catalogue."""
        shipped = {file.resolve() for file in catalogue_files().values()}
        return {
            name
            for name, (source, _) in self._sources.items()
            if isinstance(source, Plugin) or (isinstance(source, Path) and source in shipped)
        }

    @property
    def files(self) -> dict[str, Path]:
        """The files of the user's own patches, by name."""
        catalogued = self.catalogued
        return {
            name: source
            for name, (source, _) in self._sources.items()
            if isinstance(source, Path) and name not in catalogued
        }

    @property
    def request(self) -> Request:
        other_packages = self.share.other_packages if self.share else None
        return Request(
            self.patches,
            self.catalogued,
            self.files,
            self.lost,
            other_packages,
            not self.is_complete,
            {name for name, file in self.files.items() if is_exported(file)},
        )

    def remember(self, ledger: Ledger) -> None:
        """Save where each applied patch's file is, so that `apply --lost` can find it."""
        catalogued = self.catalogued
        for patch in self.patches:
            source, (base, _, exclude) = self._sources[patch.name]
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
        default_names = {file: diff_name(file) or patch.name for file, patch in loaded.items()}
        found = identities(
            default_names, transaction, loaded.get, lambda file: loaded[file].requires
        )
        names: dict[Path, str] = {}
        for file, (name, verdict) in found.items():
            is_claimed = (
                Identity(default_names[file]) in found.values()
                or default_names[file] in names.values()
            )
            if verdict != "same" and default_names[file] in self.lost and not is_claimed:
                name = default_names[file]  # the user named it to replace the lost one
            elif verdict == "unclear" or (verdict == "other" and not is_diff(file)):
                raise name_clash_error(default_names[file], file)
            names[file] = name
        if any(name != loaded[file].name for file, name in names.items()):
            self.patches, self.notes, self._sources = [], [], {}
            self._load(references, self._options, target, names)

    def _load(
        self,
        references: Sequence[PatchReference],
        general: DiffOptions,
        target: Location,
        names: Mapping[Path, str] | None = None,
    ) -> None:
        own_options = options_of(references)

        def found(name: str, source: Source) -> None:
            own = own_options.get(source) if isinstance(source, Path) else None
            self._sources[name] = source, own.added_to(general) if own else general

        self.patches += load_patches(
            *references,
            base=general.base or target,
            python=self.where.python,
            host=None if general.base else self.where.host,
            base_is_target=general.base is None,
            recount=general.recount,
            exclude=general.exclude,
            names=names,
            progress=self.progress,
            note=self.notes.append,
            found=found,
        )


Loaded = tuple[Loading, Transaction]
"""One package's patches, and its open tree."""


def _references(
    sources: Sequence[Source], options: Mapping[Path, DiffOptions]
) -> list[PatchReference]:
    references: list[PatchReference] = []
    for source in sources:
        if isinstance(source, Path) and source in options:
            references.append(DiffWithOptions(source, options[source]))
        else:
            references.append(source.name if isinstance(source, Plugin) else source)
    return references


def _require_all_loaded(sources: Sequence[Source], loadings: Sequence[Loading]) -> None:
    """Refuse a diff that changes nothing in the target. `apply` would only note it."""
    loaded = {file for loading in loadings for file in loading.files.values()}
    problems = [
        Problem("the diff changes no file of the target", "remove it from the manifest", str(file))
        for file in sources
        if isinstance(file, Path) and is_diff(file) and file not in loaded
    ]
    if problems:
        raise PatchkitError(*problems)


def _has_package(base: Location, tree: Tree) -> bool:
    if release := named_release(base):
        return release[1].lower().replace("-", "_") == tree.package.lower()
    with selected_by("--base"):
        return base is not None and bool(packages_in(TargetSpec(base), [tree.package]))


def _absolute(base: Location) -> str | None:
    if base is None:
        return None
    return os.fspath(base) if named_release(base) else os.path.abspath(os.path.expanduser(base))


def _lost_patches(transaction: Transaction) -> list[str]:
    records = transaction.ledger.records
    return [record.name for record in records if transaction.state(record) == "lost"]


def _find_again(
    transaction: Transaction, names: Collection[str], lost: Collection[str], base: Location
) -> dict[str, PatchReference]:
    """Return the file or catalogue name of each of these applied patches, with its options."""
    found: dict[str, PatchReference] = {}
    problems = []
    for record in transaction.ledger.records:
        if record.name not in names:
            continue
        if not record.own and record.name in catalogue_names():
            found[record.name] = str(catalogue_files().get(record.name, record.name))
        elif same := next((saved for saved in recall(record) if not saved.differences()), None):
            # The file was applied before, so its hunk counts need no second check.
            options = DiffOptions(base or same.base, True, tuple(same.exclude))
            found[record.name] = DiffWithOptions(Path(same.file), options)
        else:
            problems.append(_not_found(record, lost))
    if problems:
        raise PatchkitError(*problems)
    return found


def _not_found(record: Record, lost: Collection[str]) -> Problem:
    known = recall(record)
    if lost:
        state = "is lost" if record.name in lost else "depends on a lost patch"
        start = f"{record.name} {state}, and"
        next_step = (
            f"name its file, as in {suggest_command('apply', '--lost', 'PATH')}, or discard it "
            f"with {suggest_command('revert', record.name)}"
        )
    else:
        start, next_step = f"{record.name} is applied, but", "name the patches or their manifest"
    if not known:
        return Problem(f"{start} this user has not applied it from a file", next_step)
    latest = next((saved for saved in known if os.path.exists(saved.file)), None)
    if latest is None:
        return Problem(f"{start} its file is gone", next_step, known[0].file)
    details = tuple(f"differs: {file}" for file in latest.differences() if file != latest.file)
    return Problem(f"{start} it has changed since it was applied", next_step, latest.file, details)
