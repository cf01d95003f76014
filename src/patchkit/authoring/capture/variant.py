"""Capturing into an existing patch, as a new variant at the end of its file.

The variant must have all of its patch's edits, and none of another patch's.
"""

import ast
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path

from patchkit.authoring.capture.baseline import Baseline
from patchkit.authoring.capture.draft import Drafted, Prepared
from patchkit.authoring.changes import FileChange
from patchkit.authoring.codegen import import_text, meaning, variant_text
from patchkit.authoring.convert import edits_for
from patchkit.authoring.write import create_files, files_folder, patch_file
from patchkit.edits.base import Edit
from patchkit.edits.files import FileEdit
from patchkit.host import files
from patchkit.host.ast_walk import is_docstring
from patchkit.host.errors import PatchkitError, first_few, refusal
from patchkit.host.store.ledger import Record
from patchkit.patch.discovery import name_from
from patchkit.patch.load import load_file
from patchkit.patch.model import Patch, Variant
from patchkit.plan.file_edits import make_file_edit
from patchkit.plan.in_use import unused
from patchkit.plan.planner import Plan, plan
from patchkit.plan.variants import candidates, lack
from patchkit.state.merge import has_trace
from patchkit.syntax.mismatch import LeftOut
from patchkit.syntax.source import Source
from patchkit.workspace import Workspace

_MOST_LISTED = 10


class Port:
    """A patch on disk, and the variant that it is to get."""

    def __init__(self, out: Path, variant: str, when: Sequence[str]) -> None:
        self.file, self._variant, self._when = patch_file(out), variant, when
        if not self.file.is_file():
            raise refusal(
                f"--variant adds to a patch's own file, and there is no {self.file}",
                "give --out the patch's .py file or folder; `patchkit import` makes one of a diff",
            )
        if not (variant.strip() and variant.isprintable()):
            raise refusal(f"{variant!r} cannot be a variant's name", "name it after the release")
        self._patch = load_file(self.file)
        self.name, self.packages = self._patch.name, self._patch.packages

    def prepare(self, draft: Drafted, baseline: Baseline) -> Prepared:
        base = baseline.workspace(baseline.patched)
        rivals = candidates(self._patch, base)
        # Last, with the `when` of those that break here: the releases that work keep their variant.
        when = self._when or (rivals[0].when if rivals else ())
        variant = replace(draft.patch.variants[0], name=self._variant, when=tuple(when))
        source = self._source(variant.package, rivals, baseline.own)
        variant, notes = self._with_claims(variant, source, base) if source else (variant, [])
        patch = self._patch.with_variant(variant, first=bool(self._when))
        self._require_chosen(variant, patch, base)
        _require_complete(self._patch, draft, baseline)
        write = partial(_add_variant, self.file, self._patch, variant, source, bool(self._when))
        return Prepared(patch, notes, write)

    def _with_claims(
        self, variant: Variant, source: Variant, base: Workspace
    ) -> tuple[Variant, list[str]]:
        """With what the old variant claims of a tree and is true here, and notes on the rest."""
        relies_on = tuple(name for name in source.relies_on if not lack(name, base))
        in_use = tuple(claim for claim in source.in_use if not list(unused(self.name, claim, base)))
        untrue = [name for name in source.relies_on if name not in relies_on]
        untrue += [", ".join(claim.hooks) for claim in source.in_use if claim not in in_use]
        notes = [
            f"this tree lacks or does not use {names}, so the new variant makes no claim about it"
            for names in untrue
        ]
        return replace(variant, relies_on=relies_on, in_use=in_use), notes

    def _require_chosen(self, variant: Variant, patch: Patch, base: Workspace) -> None:
        if variant not in candidates(patch, base):
            raise refusal(
                f"this tree does not have all of {', '.join(variant.when)}",
                "give --when a name that this release has and the older ones lack",
            )
        if (chosen := plan(patch, base).variant) is not variant:
            raise refusal(
                f"{self.name} fits this tree already, so a new variant would never be chosen",
                "edit the patch's file, or give --when a package.module:Name that only this "
                "release and later ones have",
                f"variant: {chosen.name}",
            )

    def _source(
        self, package: str, rivals: Sequence[Variant], record: Record | None
    ) -> Variant | None:
        """The variant that the new one was ported from."""
        siblings = (it for it in self._patch.variants if it.package == package)
        recorded = (it for it in siblings if record and it.name == record.variant)
        return next(recorded, rivals[-1] if rivals else None)


def _require_complete(patch: Patch, draft: Drafted, baseline: Baseline) -> None:
    """Check that a ported variant has all of its patch's edits, and none of another patch's."""
    fitted = baseline.workspace(baseline.patched)
    planned = plan(patch, fitted, partial=True)
    _require_alone(patch, draft, baseline)
    _require_files_held(planned, baseline.workspace(baseline.patched))
    _require_fitting_edits(planned, baseline)
    mending = _mending(baseline, fitted)
    failed = [edit for edit in planned.variant.edits if _has_failed(edit, planned)]
    _require_mended(failed, mending)
    if baseline.own is None:
        _require_own_files(planned, mending)


def _require_alone(patch: Patch, draft: Drafted, baseline: Baseline) -> None:
    if unfinished := [record.name for record in baseline.records if record.partial]:
        raise refusal(
            f"{', '.join(unfinished)} is partly applied here too, so the hand edits could be "
            f"for that or for {patch.name}",
            "port one patch at a time: keep a copy of your edits, delete the scratch copy, and "
            f"give `apply --partial` only {patch.name}",
        )
    if others := [name for name in draft.requires if name not in patch.requires]:
        raise refusal(
            f"the hand edits stand on {', '.join(others)}, which {patch.name} does not require",
            "add that to the patch's `requires`, or port the patch on a tree without it",
        )


def _require_files_held(planned: Plan, workspace: Workspace) -> None:
    left_out = []
    for edit in (edit for edit in planned.variant.edits if isinstance(edit, FileEdit)):
        try:
            with suppress(PatchkitError):
                make_file_edit(planned.record.name, edit, workspace)
        except LeftOut as reason:
            left_out.append(f"{edit.describe()}: {reason}")
    if left_out:
        raise refusal(
            "the variant would lose the edits of files that this tree does not hold",
            "make all the patch's edits in a git checkout of this release, and capture there",
            *first_few(left_out, _MOST_LISTED),
        )


def _require_fitting_edits(planned: Plan, baseline: Baseline) -> None:
    """Where patchkit put them in, any later change to them is the user's choice."""
    changes, own = planned.record.changes, baseline.own
    is_as_applied = own is not None and own.changes == changes
    missing = [
        path
        for path, change in changes.items()
        if path not in baseline.edited
        or not (is_as_applied or has_trace(change, baseline.edited[path], by_place=False))
    ]
    if missing:
        raise refusal(
            f"the variant would lose edits of {planned.record.name} that fit this tree",
            "put them in first, with `apply --partial` or by hand",
            *first_few((f"not in: {path}" for path in missing), _MOST_LISTED),
        )


def _mending(baseline: Baseline, fitted: Workspace) -> list[Edit]:
    """The edits that were made by hand, on top of those that fit."""
    tree = baseline.tree
    changes = [
        FileChange(
            tree.as_installed(path) if tree.in_package(path) else path, fitted[path], content
        )
        for path, content in baseline.edited.items()
        if content != fitted[path]
    ]
    return edits_for(changes, tree) if changes else []


def _has_failed(edit: Edit, planned: Plan) -> bool:
    return any(f"edit: {edit.describe()}" in problem.details for problem in planned.misfits)


def _require_mended(failed: Sequence[Edit], mending: Sequence[Edit]) -> None:
    """Code moves, so a hand edit in some other place may stand for one that failed."""
    broken, mended = ({edit.address for edit in edits} for edits in (failed, mending))
    unmended = {place for place in broken if not any(_is_near(place, other) for other in mended)}
    elsewhere = {place for place in mended if not any(_is_near(place, other) for other in broken)}
    if len(unmended) > len(elsewhere):
        lost = (edit.describe() for edit in failed if edit.address in unmended)
        raise refusal(
            "the variant would lose edits that do not fit, and were not made by hand",
            "make them by hand; if this release needs none of them, write the variant yourself "
            "with `with_variant`",
            *first_few((f"not made: {text}" for text in lost), _MOST_LISTED),
        )


def _is_near(place: str, other: str) -> bool:
    """Whether two addresses are one, or the second lies inside the first."""
    return other == place or other.startswith((f"{place}.", f"{place}:"))


def _require_own_files(planned: Plan, mending: Sequence[Edit]) -> None:
    """With no record of the patch, an edit of some other file may be anyone's."""
    subjects = {edit.subject for edit in planned.variant.edits}
    strays = sorted({edit.subject for edit in mending} - subjects)
    if strays:
        raise refusal(
            f"there are hand edits in files that {planned.record.name} does not change",
            "leave them out with --exclude; if they are part of the port, start it with "
            "`apply --partial` on a scratch copy",
            *first_few((f"edited: {subject}" for subject in strays), _MOST_LISTED),
        )


def _add_variant(
    file: Path, patch: Patch, variant: Variant, source: Variant | None, first: bool
) -> list[Path]:
    """Write one more variant at the end of a user's patch file.

    All of it, or nothing. The new variant shares the checks of its `source`.
    """
    old = Source(file.read_bytes())
    variable = _variable(old.tree)
    rendered = variant_text(variant, f"{files_folder(file)}/{name_from(variant.name)}", depth=1)
    code = rendered.text
    if source and source.checks:
        checks = f"checks={variable}.variants[{patch.variants.index(source)}].checks"
        code = f"{code.removesuffix(')')}    {checks},\n    )"
    arguments = "".join(f"    {it},\n" for it in (code, *["first=True"] * first))
    new = _with_statement(
        old,
        f"{variable} = {variable}.with_variant(\n{arguments})",
        {"pathlib": {"Path"} if rendered.files else set(), "patchkit": rendered.names},
    )
    real = file.resolve()
    with ExitStack() as undo:
        written = create_files(real.parent, rendered.files, undo)
        files.write(real, new, access := files.Access.of(real))
        undo.callback(files.write, real, old.data, access)
        _require_loads(file, variant, first)
        undo.pop_all()
    return [file, *written]


def _require_loads(file: Path, variant: Variant, first: bool) -> None:
    details = []
    try:
        loaded = load_file(file).variants[0 if first else -1]
        if meaning(replace(loaded, checks=())) == meaning(variant):
            return
    except PatchkitError as error:
        details = [problem.cause for problem in error.problems]
    raise refusal(
        "the patch's file does not load with the variant at its end, and was left as it was",
        "give the patch one name, as in PATCH = Patch(...), and do not redefine patchkit's names",
        *details,
        place=str(file),
    )


def _variable(module: ast.Module) -> str:
    """The name that the file gives its patch."""
    for statement in reversed(module.body):
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=ast.Call(func=called))
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.Call(func=called))
            ) if ast.unparse(called).rpartition(".")[2] in ("Patch", "with_variant"):
                return name
    return "PATCH"


def _with_statement(source: Source, statement: str, imports: Mapping[str, set[str]]) -> bytes:
    """Add a statement to a user's module, without changing any line that it has.

    `imports` are the names that the statement needs, by module. Missing ones go to the top.
    """
    newline = "\r\n" if "\r\n" in source.text else "\n"
    lines = [*source.lines]
    if not lines[-1].endswith(("\n", "\r")):
        lines[-1] += newline
    head = list(takewhile(_is_preamble, source.tree.body))
    missing = {module: names - _imported(head, module) for module, names in imports.items()}
    added = "".join(f"{import_text(module, it)}\n" for module, it in missing.items() if it)
    position = (head[-1].end_lineno or 0) if head else len(lines)
    lines.insert(position, added.replace("\n", newline))
    lines.append(f"\n{statement}\n".replace("\n", newline))
    return "".join(lines).encode(source.encoding, "backslashreplace")


def _is_preamble(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom) or is_docstring(statement)


def _imported(statements: list[ast.stmt], module: str) -> set[str]:
    return {
        alias.name
        for it in statements
        if isinstance(it, ast.ImportFrom) and it.module == module and not it.level
        for alias in it.names
        if not alias.asname
    }
