"""Rebasing a Python patch: it keeps its text, and gains a variant with the edits that differ."""

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path

from patchkit.authoring.codegen import expression_text, import_text, quoted
from patchkit.authoring.convert import edits_for
from patchkit.authoring.derive.comparison import is_same_code
from patchkit.authoring.diffs.base_files import Base
from patchkit.authoring.write import files_folder
from patchkit.edits.base import Edit
from patchkit.host.ast_walk import is_docstring
from patchkit.host.errors import PatchkitError, refusal
from patchkit.patch.discovery import name_from
from patchkit.patch.model import Patch, Variant
from patchkit.plan.in_use import in_use_problems
from patchkit.plan.planner import EditResults, make_edits, plan
from patchkit.plan.variants import AllEditsSkipped, candidates, for_package, missing_name_problem
from patchkit.porting.carried import Carried, Conflict, Failure, code_of, split_place
from patchkit.porting.carry import (
    Carrier,
    Trees,
    already_there_notes,
    changed_functions,
    changes_between,
)
from patchkit.porting.session import Outcome
from patchkit.porting.steps import Change
from patchkit.syntax.source import Source
from patchkit.workspace import Workspace


class PythonStep:
    """The edits that still fit are kept as written. The others are carried like a diff."""

    subject = ""

    def __init__(self, patch: Patch, file: Path, trees: Trees, base: Base | None) -> None:
        self.name, self._patch, self._file, self.trees = patch.name, patch, file, trees
        for_package(patch, trees.onto.package)
        self._base: Base | None = None
        self._base_variant: Variant | None = None
        with suppress(PatchkitError):  # a patch that does not fit its base can still be ported
            if base:
                self._patched_base = base.workspace.branch()
                self._base_variant = plan(patch, self._patched_base).variant
                self._base = base

    def on_base(self) -> Workspace | None:
        return self._patched_base.branch() if self._base else None

    def carry(self, workspace: Workspace) -> Carried:
        result = Carried(self.name, workspace, self.on_base())
        if self._base and self._base_variant:
            edits = self._base_variant.edits
            result.changed_upstream += changed_functions(edits, self._base.workspace, workspace)
        with suppress(PatchkitError):
            result.notes += self._plan(self._patch, workspace)
            return result
        variant, made = self._make_fitting_edits(workspace)
        result.notes += made.notes
        result.already_there += already_there_notes(made)
        if made.failed:
            self._carry_failed_edits(variant, made, result)
        for name in variant.relies_on:
            if problem := missing_name_problem(name, workspace.without_changes()):
                cause = f"the patch relies on {name}, which this tree lacks"
                place = split_place(problem, self.trees.onto)
                result.conflicts.append(Conflict(self.name, *place, cause, problem.details))
        for claim in variant.in_use:
            for problem in in_use_problems(self.name, claim, workspace.without_changes()):
                place = split_place(problem, self.trees.onto)
                result.conflicts.append(Conflict(self.name, *place, problem.cause, problem.details))
        return result

    def explain(self, conflicts: Sequence[Conflict], carried: Carried) -> list[Conflict]:
        return list(conflicts)

    def render(self, change: Change) -> tuple[Outcome, Mapping[str, bytes]]:
        wanted, tree = change.workspace, self.trees.onto
        if self._gives(self._patch, wanted):
            outcome: Outcome = "unchanged" if wanted.changed() else "already there"
            return outcome, {"": self._file.read_bytes()}
        old, made = self._make_fitting_edits(fitting := wanted.without_changes())
        replaced = {
            index: edit.address
            for index, edit in enumerate(old.edits)
            if any(edit is failed for failed, _ in made.failed)
        }
        changes = changes_between(tree, fitting, wanted)
        added = edits_for(changes, tree) if changes else []
        if not (edits := [*old.edits_except(replaced), *added]):
            return "skipped", {}
        new = self._ported_variant(old, edits, wanted.without_changes())
        if not self._gives(self._patch.with_variant(new), wanted):
            raise refusal(
                f"{self.name} fits this tree as it is, so a new variant would never be chosen",
                "undo your edits in the work folder, and make them in the patch's file afterwards",
                place=str(self._file),
            )
        return "rebased", self._with_variant(old, new, replaced, added)

    def _plan(self, patch: Patch, workspace: Workspace) -> Sequence[str]:
        """Plan the whole patch and return its notes, or raise and leave the workspace alone."""
        try:
            notes = plan(patch, branch := workspace.branch()).notes
        except AllEditsSkipped as error:
            return [error.problems[0].cause]
        workspace.adopt(branch)
        return notes

    def _gives(self, patch: Patch, wanted: Workspace) -> bool:
        """Return whether applying the patch would give the code that `wanted` has."""
        with suppress(PatchkitError):
            self._plan(patch, planned := wanted.without_changes())
            changes = changes_between(self.trees.onto, planned, wanted)
            return all(is_same_code(change.old, change.new) for change in changes)
        return False

    def _make_fitting_edits(self, workspace: Workspace) -> tuple[Variant, EditResults]:
        """Choose the variant with the fewest failures, and make those of its edits that fit."""
        variants = candidates(self._patch, workspace)
        if not variants and self._base_variant:
            variants = [self._base_variant]
        attempts = []
        for variant in reversed(variants or for_package(self._patch, self.trees.onto.package)):
            branch = workspace.branch()
            attempts.append((variant, make_edits(self.name, variant, branch), branch))
        variant, made, branch = min(attempts, key=lambda attempt: len(attempt[1].failed))
        workspace.adopt(branch)
        return variant, made

    def _carry_failed_edits(self, variant: Variant, made: EditResults, result: Carried) -> None:
        """Carry what the failed edits do on the base. Without a base, mark each as it is."""
        failed = [edit for edit, _ in made.failed]
        if base := self._base:
            fitting = [edit for edit in variant.edits if not any(edit is other for other in failed)]
            without, whole = base.workspace.branch(), base.workspace.branch()
            on_base = make_edits(self.name, variant, whole)
            if fitting:
                make_edits(self.name, replace(variant, edits=fitting), without)
            # An edit with no effect on the base would leave no trace in the changes.
            no_effect = [*on_base.already_there, *on_base.left_out]
            if not (on_base.failed or any(edit in no_effect for edit in failed)):
                carrier = Carrier(self.trees, Base(base.tree, without), result)
                carrier.carry(changes_between(base.tree, without, whole))
                return
        failures: dict[str, list[Failure]] = {}
        changes: dict[str, list[tuple[int, bytes, bytes]]] = {}
        for edit, problem in made.failed:
            path, line = split_place(problem, self.trees.onto)
            old, new = (code.encode(errors="surrogateescape") for code in code_of(edit))
            summary = f"# {edit.describe()}\n".encode(errors="surrogateescape")
            changes.setdefault(path, []).append(((line or 1) - 1, old, summary + new))
            failures.setdefault(path, []).append((edit, problem))
        for path in failures:
            marked = result.markers.insert(result.workspace[path] or b"", changes[path])
            result.mark_edits(path, marked, failures[path])

    def _ported_variant(self, old: Variant, edits: Sequence[Edit], tree: Workspace) -> Variant:
        """Return a variant that claims of this tree only what is true of it."""
        version = self.trees.onto.version or "rebased"
        names = (version if number == 1 else f"{version}-{number}" for number in count(1))
        taken = {variant.name for variant in self._patch.variants}
        when = tuple(name for name in old.when if not missing_name_problem(name, tree))
        return replace(
            old,
            name=next(name for name in names if name not in taken),
            edits=edits,
            when=when,
            upstream_has=old.upstream_has if len(when) == len(old.when) else "",
            relies_on=tuple(name for name in old.relies_on if not missing_name_problem(name, tree)),
            in_use=tuple(
                claim for claim in old.in_use if not [*in_use_problems(self.name, claim, tree)]
            ),
        )

    def _with_variant(
        self, old: Variant, new: Variant, replaced: Mapping[int, str], added: Sequence[Edit]
    ) -> dict[str, bytes]:
        """Return the patch's file with the variant at its end, and the files that this adds."""
        source = Source(self._file.read_bytes())
        variable = _patch_variable(source.tree)
        parent = f"{variable}.variants[{self._patch.variants.index(old)}]"
        folder = f"{files_folder(self._file)}/{name_from(new.name)}"
        rendered = expression_text(list(added), folder, depth=2)
        entries = ", ".join(f"{index}: {quoted(address)}" for index, address in replaced.items())
        shared = f"[\n            *{parent}.edits_except({{{entries}}}),"
        arguments = [quoted(new.name), shared + (rendered.text[1:] if added else "\n        ]")]
        for name in ("when", "upstream_has", "relies_on", "in_use", "checks", "follow_moves"):
            if value := getattr(new, name):
                text = expression_text(value, folder, depth=2)
                if name in ("checks", "in_use") and len(value) == len(getattr(old, name)):
                    arguments.append(f"{name}={parent}.{name}")
                else:
                    arguments.append(f"{name}={text.text}")
                    rendered.names |= text.names
        if not any(edit.package for edit in new.edits):
            arguments.append(f"package={quoted(new.package)}")
        lines = "".join(f"        {argument},\n" for argument in arguments)
        statement = f"{variable} = {variable}.with_variant(\n    Variant(\n{lines}    )\n)"
        imports = {"patchkit": {"Variant", *rendered.names}}
        if rendered.files:
            imports["pathlib"] = {"Path"}
        return {"": _with_statement(source, statement, imports), **rendered.files}


def _patch_variable(module: ast.Module) -> str:
    """Return the name that a patch's file gives its patch."""
    for statement in reversed(module.body):
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=ast.Call(func=called))
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.Call(func=called))
            ) if ast.unparse(called).rpartition(".")[2] in ("Patch", "with_variant"):
                return name
    return "PATCH"


def _with_statement(source: Source, statement: str, imports: Mapping[str, set[str]]) -> bytes:
    """Append a statement to a module, and add the imports that it lacks. No line is changed."""
    newline = "\r\n" if "\r\n" in source.text else "\n"
    lines = [*source.lines]
    if not lines[-1].endswith(("\n", "\r")):
        lines[-1] += newline
    preamble = list(takewhile(_is_preamble, source.tree.body))
    added = ""
    for module, names in sorted(imports.items(), reverse=True):
        if missing := names - _imported_names(preamble, module):
            added += f"{import_text(module, missing)}\n"
    position = (preamble[-1].end_lineno or 0) if preamble else len(lines)
    lines.insert(position, added.replace("\n", newline))
    lines.append(f"\n{statement}\n".replace("\n", newline))
    return "".join(lines).encode(source.encoding, "backslashreplace")


def _is_preamble(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom) or is_docstring(statement)


def _imported_names(statements: list[ast.stmt], module: str) -> set[str]:
    return {
        alias.name
        for node in statements
        if isinstance(node, ast.ImportFrom) and node.module == module and not node.level
        for alias in node.names
        if not alias.asname
    }
