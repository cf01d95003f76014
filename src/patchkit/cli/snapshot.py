from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

import patchkit
from patchkit.cli import output
from patchkit.cli.options import Command, Commands, Json

if TYPE_CHECKING:
    from patchkit import Fetched, Pin

app = typer.Typer(
    help="List, fetch, add and remove pinned releases.", cls=Commands, rich_markup_mode=None
)

_RANGE = "sglang, sglang==0.5.9 or 'sglang>=0.5.9,<0.5.14'"
Ranges = Annotated[
    list[str] | None,
    typer.Argument(metavar="[RELEASES]...", help=f"{_RANGE}; by default, all.", show_default=False),
]
SomeRanges = Annotated[
    list[str], typer.Argument(metavar="RELEASES...", help=f"{_RANGE}.", show_default=False)
]


@app.command("list", cls=Command)
def list_command(releases: Ranges = None, as_json: Json = False) -> None:
    """List the pinned releases, and which are cached."""
    with output.running(as_json):
        listed = patchkit.list_snapshots(*releases or ())
    if as_json:
        rows = [_json(it.pin, shipped=it.shipped, cached=it.cached) for it in listed]
        output.print_json(releases=rows)
        return
    width = max(len(str(it.pin)) for it in listed)
    for it in listed:
        origin = f"from {it.pin.checkout}" if it.pin.checkout else "added by you"
        state = f"{'cached' if it.cached else 'not cached':12}{'' if it.shipped else origin}"
        output.labelled(f"{it.pin!s:{width}}  ", state, "cyan")


@app.command("fetch", cls=Command)
def fetch_command(releases: Ranges = None, as_json: Json = False) -> None:
    """Cache pinned releases, so that they work offline."""
    with output.running(as_json) as progress:
        fetched = patchkit.fetch_snapshots(*releases or (), progress=progress)
    if as_json:
        _print_json(fetched)
        return
    for it in fetched:
        if it.outcome != "cached":
            output.line(it.outcome.capitalize(), _describe(it))
    output.line("Cached", f"{output.counted(len(fetched), 'release')} in {fetched[0].file.parent}")


@app.command("add", cls=Command)
def add_command(
    releases: SomeRanges,
    checkout: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="Take RELEASES as one git ref of this checkout."),
    ] = None,
    vendor: Annotated[
        bool, typer.Option("--vendor", help="Write to the lock that patchkit ships, in a clone.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Pin releases of the index, or a git ref of a checkout."""
    if checkout is not None and (vendor or len(releases) > 1):
        raise typer.BadParameter("--checkout takes one ref, and no --vendor")
    with output.running(as_json) as progress:
        if checkout is None:
            added = patchkit.add_snapshots(*releases, vendor=vendor, progress=progress)
        else:
            added = [patchkit.add_git_snapshot(releases[0], checkout, progress=progress)]
    with output.after_the_change():
        if as_json:
            _print_json(added)
            return
        for it in added:
            output.line("Pinned", _describe(it))
        if not added:
            output.line("Unchanged", f"pinned already: {', '.join(releases)}")


@app.command("remove", cls=Command)
def remove_command(releases: SomeRanges, as_json: Json = False) -> None:
    """Unpin releases that you added."""
    with output.running(as_json):
        removed = patchkit.remove_snapshots(*releases)
    with output.after_the_change():
        if as_json:
            output.print_json(releases=[_json(pin) for pin in removed])
            return
        for pin in removed:
            output.line("Removed", str(pin))


def _describe(fetched: "Fetched") -> str:
    size = f" ({fetched.transferred / 2**20:.1f} MiB downloaded)" if fetched.transferred else ""
    return f"{fetched.pin}{size}"


def _print_json(fetched: "Sequence[Fetched]") -> None:
    rows = [_json(it.pin, outcome=it.outcome, transferred=it.transferred) for it in fetched]
    output.print_json(releases=rows)


def _json(pin: "Pin", **more: object) -> dict[str, object]:
    return {"release": str(pin), **vars(pin), **more}
