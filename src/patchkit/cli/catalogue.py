"""`list` and `show`."""

import inspect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

import patchkit
from patchkit.cli import output
from patchkit.cli.options import Base, Exclude, Json, Recount, patch_argument
from patchkit.host.errors import refusal

if TYPE_CHECKING:
    from patchkit import Patch, Variant

_text = partial(output.labelled, prose=True)


def show_command(
    name: Annotated[str, patch_argument("A catalogue name or a patch's path.", "PATCH")],
    base: Base = None,
    recount: Recount = False,
    exclude: Exclude = None,
    as_json: Json = False,
) -> None:
    """Show a patch's purpose, its edits and what was proven."""
    notes: list[str] = []
    with output.running(as_json) as progress:
        patch, *others = patches = patchkit.load_patches(
            name,
            base=base,
            recount=recount,
            exclude=exclude or (),
            progress=progress,
            note=notes.append,
        )
        if others:
            names = ", ".join(it.name for it in patches)
            raise refusal(f"{name} holds several patches: {names}", "name the file of one")
    output.notes(notes)
    if as_json:
        output.print_json(
            name=patch.name,
            summary=patch.summary,
            description=inspect.cleandoc(patch.description),
            requires=patch.requires,
            conflicts=patch.conflicts,
            variants=[_variant_json(variant) for variant in patch.variants],
            evidence=[asdict(evidence) for evidence in patch.evidence],
        )
    else:
        _print_lines(patch)


def list_command(as_json: Json = False) -> None:
    """List the patches in the catalogue."""
    notes: list[str] = []
    with output.running(as_json):
        patches = patchkit.catalogue(note=notes.append)
    output.notes(notes)
    if as_json:
        output.print_json(
            patches=[
                {"name": patch.name, "summary": patch.summary, "packages": patch.packages}
                for patch in patches
            ],
            notes=notes,
        )
        return
    width = max(len(patch.name) for patch in patches)
    for patch in patches:
        text = f"{patch.summary} ({', '.join(patch.packages)})"
        output.labelled(f"{patch.name:{width}}  ", text, "cyan")


def _variant_json(variant: "Variant") -> dict[str, object]:
    return {
        "name": variant.name,
        "package": variant.package,
        "when": variant.when,
        "upstream_has": variant.upstream_has,
        "relies_on": variant.relies_on,
        "edits": [{"address": it.address, "does": it.describe()} for it in variant.edits],
        "checks": [check.claim for check in variant.checks],
    }


def _print_lines(patch: "Patch") -> None:
    _text(f"{patch.name}: ", patch.summary, "cyan")
    for paragraph in filter(None, inspect.cleandoc(patch.description).split("\n\n")):
        typer.echo()
        _text("", " ".join(paragraph.split()))
    for label, names in (("Requires: ", patch.requires), ("Conflicts with: ", patch.conflicts)):
        if names:
            _text(label, ", ".join(names), "cyan")
    for package in patch.packages:
        _print_edits(package, [it for it in patch.variants if it.package == package])
    for evidence in patch.evidence:
        typer.echo()
        _text("Proven on ", ", ".join(evidence.releases), "cyan")
        _text("  hardware: ", evidence.hardware)
        for text in evidence.proven:
            _text("  - ", text)
        if evidence.not_proven:
            _heading("Not proven")
        for text in evidence.not_proven:
            _text("  - ", text)
    if not patch.evidence:
        _heading("The patch states no evidence.")


def _print_edits(package: str, variants: Sequence["Variant"]) -> None:
    """Each edit once, with the numbers of the variants that have it, unless all do."""
    groups: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, variant in enumerate(variants, 1):
        for edit in variant.edits:
            groups[edit.subject][edit.describe()].append(number)
    for number, variant in enumerate(variants, 1):
        for check in variant.checks:
            groups["checks"][check.claim].append(number)
    if len(variants) > 1:
        _heading(f"Variants for {package}: the first that fits is used")
        for number, variant in enumerate(variants, 1):
            native = variant.upstream_has and f" (upstream has: {variant.upstream_has})"
            _text(f"  {number}. ", variant.name + native)
    _heading(f"Edits to {package}")
    for group, lines in groups.items():
        _text("  ", group)
        for text, numbers in lines.items():
            owners = sorted(set(numbers))
            _text("    - ", text if len(owners) == len(variants) else f"{text} {owners}")


def _heading(text: str) -> None:
    typer.echo()
    _text(text, "", "cyan")
