from dataclasses import asdict
from typing import Annotated

import typer

import patchkit
from patchkit.cli import output
from patchkit.cli.apply import print_verification, verification_json
from patchkit.cli.options import VERIFY_HELP, Base, Exclude, Json, Recount, Verify, patch_argument


def command(
    patches: Annotated[
        list[str],
        patch_argument("A catalogue name, a patch, a folder of patches or a manifest.", "PATCH..."),
    ],
    target: Annotated[str, typer.Option(metavar="FILE.whl", help="The wheel to patch.")],
    out: Annotated[str, typer.Option(metavar="FOLDER", help="Where to write the patched wheel.")],
    python: Annotated[
        str | None, typer.Option(metavar="EXE", help="The interpreter for the import check.")
    ] = None,
    verify: Annotated[Verify, typer.Option(help=VERIFY_HELP)] = "auto",
    base: Base = None,
    recount: Recount = False,
    exclude: Exclude = None,
    as_json: Json = False,
) -> None:
    """Write a patched wheel, for pip, uv and image builds."""
    with output.running(as_json) as progress:
        result = patchkit.wheel(
            *patches,
            target=target,
            out=out,
            python=python,
            verify=verify,
            base=base,
            recount=recount,
            exclude=exclude or (),
            progress=progress,
        )
    with output.after_the_change():
        if as_json:
            output.notes(result.notes)
            output.print_json(
                wheel=str(result.path),
                version=result.version,
                patches=[asdict(patch) for patch in result.patches],
                files=result.files,
                **verification_json(result.verification),
                notes=result.notes,
            )
            return
        print_verification(result.verification)
        output.file_lines(result.files, dry_run=False)
        output.notes(result.notes)
        for patch in result.patches:
            if patch.outcome == "applied":
                output.line("Applied", patch.name)
            else:
                output.line("Skipped", f"{patch.name}: {patch.outcome}", "yellow")
        output.line("Wrote", str(result.path))
