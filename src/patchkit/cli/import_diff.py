import shlex
import sys
from typing import Annotated

import typer

import patchkit
from patchkit.cli import hosts, output
from patchkit.cli.options import Exclude, Json, OneHost, Python, Recount, Target


def command(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="A diff, its URL, a folder of diffs, or - for standard input."
        ),
    ],
    out: Annotated[
        str,
        typer.Option(
            "--out", metavar="PATH", help="Write the patch to this new .py file or folder."
        ),
    ],
    target: Target = None,
    python: Python = None,
    host: OneHost = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="Name of the patch [default: from --out]."),
    ] = None,
    recount: Recount = False,
    exclude: Exclude = None,
    as_json: Json = False,
) -> None:
    """Create a patch from a diff that applies to the target."""
    machine = hosts.only(host)
    diff = sys.stdin.buffer if file == "-" else file
    with output.running(as_json) as progress:
        result = patchkit.import_diff(
            diff,
            out=out,
            target=target,
            python=python,
            host=machine,
            name=name,
            recount=recount,
            exclude=exclude or (),
            progress=progress,
        )
    with output.after_the_change():
        output.notes(result.notes)
        if as_json:
            output.print_json(
                tree=output.tree_json(result.tree),
                name=result.patch.name,
                patches=[patch.name for patch in result.patches],
                edits=sum(len(patch.edits) for patch in result.patches),
                files=result.files,
                written=list(map(str, result.written)),
                notes=result.notes,
            )
            return
        output.tree_line(result.tree)
        for path, kind in result.files.items():
            output.line("Read", f"{path} ({kind})")
        for written in result.written:
            output.line("Wrote", str(written))
        for patch in result.patches:
            output.line("Imported", f"{patch.name} ({output.counted(len(patch.edits), 'edit')})")
        output.line("Next", f"patchkit matrix {shlex.quote(out)}, or apply it", "cyan")
