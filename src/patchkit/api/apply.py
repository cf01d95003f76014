import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal

from patchkit.host.dispatch import Location, meanwhile
from patchkit.host.errors import explaining_os_errors, refusal
from patchkit.host.progress import Progress, Step, silent
from patchkit.host.tree.find import require_own_copy
from patchkit.host.tree.import_checker import ImportChecker
from patchkit.host.tree.interpreter import serving, stand_in
from patchkit.host.tree.processes import made_stale, still_stale
from patchkit.host.tree.tree import Tree
from patchkit.plan.apply import PatchOutcome, notes_on, outcome_of, plan_all
from patchkit.plan.planner import Plan
from patchkit.plan.variants import NotForThisTree
from patchkit.remote.connect import HostReference, reaching
from patchkit.resolve.patches import PatchReference
from patchkit.resolve.requested import Loading
from patchkit.state.transaction import Transaction
from patchkit.verify.import_check import Verification, check_imports
from patchkit.verify.static import check_statically
from patchkit.workspace import Fate, Workspace

VerifyMode = Literal["auto", "static", "import"]


@dataclass(frozen=True)
class ApplyResult:
    """After a dry run, what would have happened."""

    tree: Tree
    python: str | None
    patches: Sequence[PatchOutcome]
    files: Mapping[str, Fate]
    verification: Verification
    dry_run: bool
    notes: Sequence[str]
    skipped: Mapping[str, NotForThisTree] = field(default_factory=dict)
    contents: Mapping[str, bytes | None] = field(default_factory=dict, repr=False)
    """What each of `files` holds afterwards."""
    modes: Mapping[str, int | None] = field(default_factory=dict, repr=False)
    """The permissions of each of `files`. None for a new file with the default ones."""


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Syntax trees are many objects that live to the end, and scanning them is a sixth of a run."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@explaining_os_errors()
@_collector_paused()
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
    with reaching(target, python, host, progress) as where:
        loading = Loading(where, base, progress, recount, exclude)
        transaction = loading.with_lost(patches) if lost else loading.named(patches)
        return _apply(loading, transaction, dry_run, verify)


def _apply(
    loading: Loading, transaction: Transaction, dry_run: bool, verify: VerifyMode
) -> ApplyResult:
    tree, where, progress = transaction.tree, loading.where, loading.progress
    if not (loading.patches or loading.lost):
        return ApplyResult(tree, None, (), {}, Verification({}, {}), dry_run, transaction.notes)
    workspace, recorded = transaction.workspace, transaction.ledger
    progress(Step("planning"))
    interpreter, run = meanwhile(
        tree,
        lambda: serving(tree, where, loading.notes.append),
        lambda: plan_all(loading.request, transaction),
    )
    checker = ImportChecker(tree, interpreter.executable if interpreter else None)
    suspects = []
    if changed := workspace.changed():
        suspects = check_statically(workspace, checker)
        with transaction.noted_in_dry_run(dry_run):
            require_own_copy(tree, where)
        transaction.require_writable(dry_run)
    # Asking for the import is a way to check patches that went in where it could not run.
    checked = [
        it for name, it in run.plans.items() if verify == "import" or name not in run.in_place
    ]
    verification = _verify(checked, workspace, checker, verify, loading, suspects)

    executable = interpreter.executable if interpreter else None
    modes = {path: transaction.mode(path) for path in changed}
    if not dry_run:
        patched = transaction.ledger.paths()
        transaction.notes += made_stale(tree, changed) if changed else still_stale(tree, patched)
        if changed or transaction.ledger != recorded:
            transaction.ledger = replace(transaction.ledger, python=executable or recorded.python)
            transaction.commit(interpreter.pycache_prefix if interpreter else None)
        loading.remember(transaction.ledger)
    outcomes = [outcome_of(patch.name, run) for patch in run.patches]
    notes = [*loading.notes, *transaction.notes, *run.notes()]
    for patch, outcome in zip(run.patches, outcomes, strict=True):
        notes += notes_on(patch, run.plans.get(patch.name), outcome, transaction)
    files = {path: workspace.fate(path) for path in changed}
    contents = {path: workspace[path] for path in changed}
    return ApplyResult(
        tree,
        executable,
        outcomes,
        files,
        verification,
        dry_run,
        notes,
        run.skipped,
        contents,
        modes,
    )


def _verify(
    plans: Sequence[Plan],
    workspace: Workspace,
    checker: ImportChecker,
    mode: VerifyMode,
    loading: Loading,
    cycle_suspects: Sequence[str],
) -> Verification:
    changed = dict.fromkeys(path for plan in plans for path in plan.record.changes)
    paths = [it for it in changed if workspace.tree.is_module(it) and workspace[it] is not None]
    modules = [workspace.tree.module_of(path) for path in paths]
    checks = [check for plan in plans if plan.record.changes for check in plan.variant.checks]
    if mode == "static" or not (modules or checks):
        return Verification.static(modules, checks, "--verify static was given")
    is_stand_in = checker.python is None
    if is_stand_in and mode == "import":
        reason = "no interpreter imports this tree; name one with --python"
        verification = Verification.static(modules, checks, reason)
    else:
        checker = replace(checker, python=checker.python or stand_in(checker.tree, loading.where))
        loading.progress(Step(f"importing the patched modules in {checker.python}"))
        verification = check_imports(workspace, checker, paths, checks, is_stand_in, cycle_suspects)
    skipped = {**verification.modules, **verification.checks}
    if mode == "import" and any(skipped.values()):
        raise refusal(
            "--verify import was asked for, and the import cannot run",
            "name a working interpreter with --python, or leave out --verify import",
            f"not imported: {', '.join(name for name, why in skipped.items() if why)}",
            *dict.fromkeys(f"reason: {why}" for why in skipped.values() if why),
        )
    return verification
