"""The `list` and `show` commands."""

import inspect
import re
import shlex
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
from patchkit.host.redaction import printable

if TYPE_CHECKING:
    from patchkit import Evidence, Patch, Variant

_MAX_LISTED_VERSIONS = 4

_text = partial(output.labelled, prose=True)


def show_command(
    name: Annotated[str, patch_argument("A catalogue name or the path of a patch.", "PATCH")],
    verbose: Annotated[
        bool,
        typer.Option(
            "--verbose",
            "-v",
            help="Also show the full description, the edits and all test results.",
        ),
    ] = False,
    base: Base = None,
    recount: Recount = False,
    exclude: Exclude = None,
    as_json: Json = False,
) -> None:
    """Show what a patch does, how to use it and how it was tested."""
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
            names = ", ".join(patch.name for patch in patches)
            raise refusal(
                f"{name} contains several patches: {names}", "pass the path of one of them"
            )
    output.notes(notes)
    if as_json:
        output.print_json(
            name=patch.name,
            summary=patch.summary,
            description=inspect.cleandoc(patch.description),
            usage=inspect.cleandoc(patch.usage),
            requires=patch.requires,
            conflicts=patch.conflicts,
            variants=[_variant_json(variant) for variant in patch.variants],
            evidence=[asdict(evidence) for evidence in patch.evidence],
        )
    elif verbose:
        _print_everything(patch, shlex.quote(name))
    else:
        _print_overview(patch, shlex.quote(name))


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
        "edits": [{"address": edit.address, "does": edit.describe()} for edit in variant.edits],
        "checks": [check.claim for check in variant.checks],
    }


def _print_overview(patch: "Patch", reference: str) -> None:
    """Print one screen for an operator."""
    _print_introduction(patch, reference, _paragraphs(patch.description)[:1])
    for package in patch.packages:
        evidence = patch.evidence_for(package)
        if not evidence:
            _heading(f"Not tested on {package}: the patch lists no evidence.")
            continue
        # The first entry is the most thorough one. Later entries add releases or cases.
        main = evidence[0]
        typer.echo()
        _text(f"Tested on {package} ", ", ".join(_versions([main], package)), "cyan")
        _text("  Hardware: ", main.hardware)
        for text in main.proven[:1]:
            _text("  Result: ", text)
        for entry in evidence:
            for text in entry.not_proven:
                _text("  Not tested: ", text)
        covered = _versions([main], package)
        if others := [
            version for version in _versions(evidence, package) if version not in covered
        ]:
            _text("  Other tests: ", _summarize_versions(others))
    typer.echo()
    _text("", "Use --verbose for the full description, the edits and all test results.")


def _print_everything(patch: "Patch", reference: str) -> None:
    _print_introduction(patch, reference, _paragraphs(patch.description))
    for package in patch.packages:
        _print_edits(package, [variant for variant in patch.variants if variant.package == package])
    for evidence in patch.evidence:
        typer.echo()
        _text("Tested on ", ", ".join(evidence.releases), "cyan")
        _text("  Hardware: ", evidence.hardware)
        for text in evidence.proven:
            _text("  - ", text)
        for text in evidence.not_proven:
            _text("  Not tested: ", text)
    if not patch.evidence:
        _heading("Not tested: the patch lists no evidence.")


def _print_introduction(patch: "Patch", reference: str, paragraphs: Sequence[str]) -> None:
    _text(f"{patch.name}: ", patch.summary, "cyan")
    for paragraph in paragraphs:
        typer.echo()
        _text("", paragraph)
    _heading("Usage")
    for line in [f"patchkit apply {reference}", *inspect.cleandoc(patch.usage).splitlines()]:
        typer.echo(f"  {printable(line)}".rstrip())
    for label, names in (("Requires: ", patch.requires), ("Conflicts with: ", patch.conflicts)):
        if names:
            _text(label, ", ".join(names), "cyan")


def _paragraphs(text: str) -> list[str]:
    return [" ".join(part.split()) for part in inspect.cleandoc(text).split("\n\n") if part]


def _versions(evidence: Sequence["Evidence"], package: str) -> list[str]:
    prefix = f"{package}=="
    releases = dict.fromkeys(release for entry in evidence for release in entry.releases)
    return [release.removeprefix(prefix) for release in releases if release.startswith(prefix)]


def _summarize_versions(versions: Sequence[str]) -> str:
    if len(versions) <= _MAX_LISTED_VERSIONS:
        return ", ".join(versions)
    ordered = sorted(versions, key=lambda version: list(map(int, re.findall(r"\d+", version))))
    return f"{len(versions)} more releases between {ordered[0]} and {ordered[-1]}"


def _print_edits(package: str, variants: Sequence["Variant"]) -> None:
    """Print each edit once, with the numbers of its variants unless every variant has it."""
    groups: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, variant in enumerate(variants, 1):
        for edit in variant.edits:
            groups[edit.subject][edit.describe()].append(number)
    for number, variant in enumerate(variants, 1):
        for check in variant.checks:
            groups["checks"][check.claim].append(number)
    if len(variants) > 1:
        _heading(f"Variants for {package}: the first that matches is used")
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
