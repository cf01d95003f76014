"""Writing one more variant at the end of a user's patch file."""

import ast
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from patchkit.authoring.arguments import meaning
from patchkit.authoring.capture.appending import with_statement
from patchkit.authoring.render import variant_text
from patchkit.authoring.write import create_files, files_folder
from patchkit.host import files
from patchkit.host.errors import PatchkitError, refusal
from patchkit.patch.discovery import name_from
from patchkit.patch.load import load_file
from patchkit.patch.model import Patch, Variant
from patchkit.syntax.source import Source


def add_variant(
    file: Path, patch: Patch, variant: Variant, source: Variant | None, first: bool
) -> list[Path]:
    """All of it, or nothing. The new variant shares the checks of its `source`."""
    old = Source(file.read_bytes())
    variable = _variable(old.tree)
    rendered = variant_text(variant, f"{files_folder(file)}/{name_from(variant.name)}", depth=1)
    code = rendered.text
    if source and source.checks:
        checks = f"checks={variable}.variants[{patch.variants.index(source)}].checks"
        code = f"{code.removesuffix(')')}    {checks},\n    )"
    arguments = "".join(f"    {it},\n" for it in (code, *["first=True"] * first))
    new = with_statement(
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
