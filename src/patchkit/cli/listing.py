import patchkit
from patchkit.cli import output
from patchkit.cli.options import Json


def command(as_json: Json = False) -> None:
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
