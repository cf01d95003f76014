"""`apply`: plan patches for one package or several, check them, and commit them together."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar

from patchkit.host.dispatch import Location, run_concurrently
from patchkit.host.errors import PatchkitError, Problem, explaining_os_errors, refusal
from patchkit.host.progress import Progress, Step, silent
from patchkit.host.tree.find import require_own_copy
from patchkit.host.tree.import_checker import ImportChecker
from patchkit.host.tree.interpreter import Interpreter, serving_interpreter, stand_in
from patchkit.host.tree.processes import notes_on_stale_servers, notes_on_what_becomes_stale
from patchkit.host.tree.tree import Tree
from patchkit.plan.apply import ApplyPlan, PatchOutcome, Request, notes_on, outcome_of, plan_all
from patchkit.plan.variants import NotForThisTree
from patchkit.remote.connect import HostReference, connect
from patchkit.resolve.references import PatchReference
from patchkit.resolve.requested import Loaded, Loading
from patchkit.state.transaction import Transaction, commit_all
from patchkit.verify.across_packages import import_problems
from patchkit.verify.import_check import Verification, check_imports
from patchkit.verify.static import check_statically, correct_the_patch
from patchkit.workspace import ChangeKind, gc_paused

VerifyMode = Literal["auto", "static", "import"]
Planner = Callable[[Request, Transaction, Collection[str]], ApplyPlan]
_T = TypeVar("_T")


@dataclass(frozen=True)
class ApplyResult:
    """What `apply` did, or would do in a dry run."""

    tree: Tree
    python: str | None
    patches: Sequence[PatchOutcome]
    files: Mapping[str, ChangeKind]
    verification: Verification
    dry_run: bool
    notes: Sequence[str]
    skipped: Mapping[str, NotForThisTree] = field(default_factory=dict)
    contents: Mapping[str, bytes | None] = field(default_factory=dict, repr=False)
    """What each of `files` holds afterwards."""
    modes: Mapping[str, int | None] = field(default_factory=dict, repr=False)
    """The permissions of each of `files`. None for a new file with the default ones."""
    packages: Sequence["ApplyResult"] = ()
    """If the patches are for several packages, the result for each. Other fields combine them."""
    edit_notes: Sequence[str] = ()
    """Those of `notes` that are on edits which were left out, or followed moved code."""
    is_partial: bool = False
    """Whether any edit was left out, since it has no place in this tree."""


@dataclass
class _Package:
    """One package of a transaction, once its patches are planned."""

    loading: Loading
    transaction: Transaction
    plan: ApplyPlan | None = None
    """None if there are no patches for it."""
    interpreter: Interpreter | None = None
    cycle_suspects: Sequence[str] = ()

    @property
    def python(self) -> str | None:
        return self.interpreter.executable if self.interpreter else None


@explaining_os_errors()
@gc_paused()
def apply(
    *patches: PatchReference,
    target: Location = None,
    python: Location = None,
    host: HostReference = None,
    dry_run: bool = False,
    verify: VerifyMode = "auto",
    lost: bool = False,
    base: Location = None,
    recount: bool = False,
    exclude: Sequence[str] = (),
    progress: Progress = silent,
) -> ApplyResult:
    """Plan, verify, back up and write: all the patches, or none and a `PatchkitError`.

    `lost` adds every patch that the tree has lost.
    `base` is the tree that a diff among the patches was made against, by default the target.
    `recount` reads a diff in which a hunk has fewer lines than it counts. `exclude` has globs
    for the paths to leave out of a diff.
    """
    if verify not in ("auto", "static", "import"):
        raise ValueError(f"verify must be 'auto', 'static' or 'import', not {verify!r}")
    with connect(target, python, host, progress) as where:
        loading = Loading(where, base, progress, recount, exclude)
        return apply_loaded(loading.open(patches, lost), dry_run, verify)


def apply_loaded(
    loaded: Sequence[Loaded], dry_run: bool, verify: VerifyMode, planner: Planner = plan_all
) -> ApplyResult:
    """Plan and check each package's patches, and commit all the packages or none.

    Whatever is planned in the transactions already, such as a revert, is checked and committed too.
    """
    packages = [_Package(loading, transaction) for loading, transaction in loaded]
    problems: list[Problem] = []
    for package in packages:
        try:
            _plan(package, [other for other in packages if other is not package], dry_run, planner)
        except PatchkitError as error:
            if len(packages) == 1:
                raise
            problems += error.problems
    workspaces = [package.transaction.workspace for package in packages]
    if problems := problems or import_problems(workspaces, correct_the_patch()):
        raise PatchkitError(*problems)
    results = [
        _result(package, _verify(package, packages, verify), dry_run) for package in packages
    ]
    if not dry_run:
        _commit(packages)
    results = [
        replace(result, notes=_notes(package))
        for package, result in zip(packages, results, strict=True)
    ]
    return results[0] if len(results) == 1 else _combined(results)


def _plan(package: _Package, others: Sequence[_Package], dry_run: bool, planner: Planner) -> None:
    """Plan one package's patches, and run the checks that need no other package."""
    loading, transaction = package.loading, package.transaction
    tree, workspace = transaction.tree, transaction.workspace
    has_patches = bool(loading.patches or loading.lost)
    if not (has_patches or transaction.has_changes):
        return
    elsewhere = [patch.name for other in others for patch in other.loading.patches]
    loading.progress(Step("planning"))
    package.interpreter, package.plan = run_concurrently(
        tree,
        lambda: serving_interpreter(tree, loading.where, loading.notes.append),
        lambda: planner(loading.request, transaction, elsewhere) if has_patches else None,
    )
    if workspace.changed():
        package.cycle_suspects = check_statically(workspace, ImportChecker(tree, package.python))
        with transaction.refusals_as_notes(dry_run):
            require_own_copy(tree, loading.where)
        transaction.require_writable(dry_run)


def _verify(package: _Package, packages: Sequence[_Package], mode: VerifyMode) -> Verification:
    """Import one package's patched modules, with the planned modules of all the `packages`."""
    if (apply_plan := package.plan) is None:
        return Verification({}, {})
    loading, tree = package.loading, package.transaction.tree
    workspace = package.transaction.workspace
    # `--verify import` also checks applied patches, which may have gone in without the import.
    plans = [
        plan
        for name, plan in apply_plan.plans.items()
        if mode == "import" or name not in apply_plan.in_place
    ]
    changed = dict.fromkeys(path for plan in plans for path in plan.record.changes)
    paths = [path for path in changed if tree.is_module(path) and workspace[path] is not None]
    modules = [tree.module_of(path) for path in paths]
    checks = [check for plan in plans if plan.record.changes for check in plan.variant.checks]
    if mode == "static" or not (modules or checks):
        return Verification.static(modules, checks, "--verify static was given")
    is_stand_in = package.python is None
    if is_stand_in and mode == "import":
        reason = "no interpreter imports this tree; name one with --python"
        verification = Verification.static(modules, checks, reason)
    else:
        others = [other.transaction for other in packages if other is not package]
        checker = ImportChecker(
            tree,
            package.python or stand_in(tree, loading.where),
            [(other.tree, _planned_modules(other)) for other in others],
        )
        loading.progress(Step(f"importing the patched modules in {checker.python}"))
        verification = check_imports(
            workspace, checker, paths, checks, is_stand_in, package.cycle_suspects
        )
    skipped = {**verification.modules, **verification.checks}
    if mode == "import" and any(skipped.values()):
        raise refusal(
            "--verify import was given, but the import cannot run",
            "name a working interpreter with --python, or leave out --verify import",
            f"not imported: {', '.join(name for name, why in skipped.items() if why)}",
            *dict.fromkeys(f"reason: {why}" for why in skipped.values() if why),
        )
    return verification


def _planned_modules(transaction: Transaction) -> dict[str, bytes | None]:
    return {path: transaction.workspace[path] for path in transaction.workspace.modules()}


def _commit(packages: Sequence[_Package]) -> None:
    changing = []
    for package in packages:
        transaction = package.transaction
        if changed := transaction.workspace.changed():
            transaction.notes += notes_on_what_becomes_stale(transaction.tree, changed)
        elif package.plan:
            transaction.notes += notes_on_stale_servers(
                transaction.tree, transaction.ledger.paths()
            )
        if transaction.has_changes:
            python = package.python or transaction.ledger.python
            transaction.ledger = replace(transaction.ledger, python=python)
            changing.append(transaction)
    interpreter = next((package.interpreter for package in packages if package.interpreter), None)
    commit_all(changing, interpreter.pycache_prefix if interpreter else None)
    for package in packages:
        package.loading.remember(package.transaction.ledger)


def _result(package: _Package, verification: Verification, dry_run: bool) -> ApplyResult:
    """The result without its notes. Call it before the commit, which removes moved files."""
    transaction, apply_plan = package.transaction, package.plan
    workspace, changed = transaction.workspace, transaction.workspace.changed()
    return ApplyResult(
        transaction.tree,
        package.python,
        [outcome_of(patch.name, apply_plan) for patch in apply_plan.patches] if apply_plan else (),
        {path: workspace.change_kind(path) for path in changed},
        verification,
        dry_run,
        (),
        apply_plan.skipped if apply_plan else {},
        {path: workspace[path] for path in changed},
        {path: transaction.mode(path) for path in changed},
        edit_notes=apply_plan.edit_notes() if apply_plan else (),
        is_partial=apply_plan is not None and apply_plan.is_partial,
    )


def _notes(package: _Package) -> list[str]:
    notes = [*package.loading.notes, *package.transaction.notes]
    if apply_plan := package.plan:
        notes += apply_plan.notes()
        for patch in apply_plan.patches:
            outcome = outcome_of(patch.name, apply_plan)
            notes += notes_on(patch, apply_plan.plans.get(patch.name), outcome, package.transaction)
    return notes


def _combined(results: Sequence[ApplyResult]) -> ApplyResult:
    outcomes: dict[str, PatchOutcome] = {}
    for outcome in (outcome for result in results for outcome in result.patches):
        if outcome.name not in outcomes or outcome.outcome == "applied":
            outcomes[outcome.name] = outcome
    checked = [result.verification for result in results]
    return ApplyResult(
        results[0].tree,
        results[0].python,
        list(outcomes.values()),
        _merged(result.files for result in results),
        Verification(
            _merged(verification.modules for verification in checked),
            _merged(verification.checks for verification in checked),
            next(filter(None, (verification.stand_in for verification in checked)), None),
        ),
        results[0].dry_run,
        list(dict.fromkeys(note for result in results for note in result.notes)),
        _merged(result.skipped for result in results),
        _merged(result.contents for result in results),
        _merged(result.modes for result in results),
        results,
        [note for result in results for note in result.edit_notes],
        any(result.is_partial for result in results),
    )


def _merged(mappings: Iterable[Mapping[str, _T]]) -> dict[str, _T]:
    return {key: value for mapping in mappings for key, value in mapping.items()}
