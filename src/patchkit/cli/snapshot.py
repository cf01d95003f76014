"""The `snapshot` commands, which manage pinned releases."""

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

_RANGE = "Releases, such as sglang, sglang==0.5.9 or 'sglang>=0.5.9,<0.5.14'"
Ranges = Annotated[
    list[str] | None,
    typer.Argument(metavar="[RELEASES]...", help=f"{_RANGE} [default: all].", show_default=False),
]
SomeRanges = Annotated[
    list[str], typer.Argument(metavar="RELEASES...", help=f"{_RANGE}.", show_default=False)
]


@app.command("list", cls=Command)
def list_command(releases: Ranges = None, as_json: Json = False) -> None:
    """List pinned releases and whether they are cached."""
    with output.running(as_json):
        listed = patchkit.list_snapshots(*releases or ())
    if as_json:
        rows = [
            _json(release.pin, shipped=release.shipped, cached=release.cached) for release in listed
        ]
        output.print_json(releases=rows)
        return
    width = max(len(str(release.pin)) for release in listed)
    for entry in listed:
        origin = f"from {entry.pin.checkout}" if entry.pin.checkout else "added by you"
        state = f"{'cached' if entry.cached else 'not cached':12}{'' if entry.shipped else origin}"
        output.labelled(f"{entry.pin!s:{width}}  ", state, "cyan")


@app.command("fetch", cls=Command)
def fetch_command(releases: Ranges = None, as_json: Json = False) -> None:
    """Download pinned releases for offline use."""
    with output.running(as_json) as progress:
        fetched = patchkit.fetch_snapshots(*releases or (), progress=progress)
    if as_json:
        _print_json(fetched)
        return
    for release in fetched:
        if release.outcome != "cached":
            output.line(release.outcome.capitalize(), _describe(release))
    output.line("Cached", f"{output.counted(len(fetched), 'release')} in {fetched[0].file.parent}")


@app.command("add", cls=Command)
def add_command(
    releases: SomeRanges,
    checkout: Annotated[
        str | None,
        typer.Option(
            metavar="FOLDER", help="Pin a git ref of this checkout; RELEASES is then the ref."
        ),
    ] = None,
    vendor: Annotated[
        bool,
        typer.Option("--vendor", help="Update patchkit's bundled lock file (for maintainers)."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Pin releases from the package index, or a git ref."""
    if checkout is not None and (vendor or len(releases) > 1):
        raise typer.BadParameter("--checkout takes one ref, and cannot be used with --vendor")
    with output.running(as_json) as progress:
        if checkout is None:
            added = patchkit.add_snapshots(*releases, vendor=vendor, progress=progress)
        else:
            added = [patchkit.add_git_snapshot(releases[0], checkout, progress=progress)]
    with output.after_the_change():
        if as_json:
            _print_json(added)
            return
        for release in added:
            output.line("Pinned", _describe(release))
        if not added:
            output.line("Unchanged", f"already pinned: {', '.join(releases)}")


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
    rows = [
        _json(release.pin, outcome=release.outcome, transferred=release.transferred)
        for release in fetched
    ]
    output.print_json(releases=rows)


def _json(pin: "Pin", **more: object) -> dict[str, object]:
    return {"release": str(pin), **vars(pin), **more}
