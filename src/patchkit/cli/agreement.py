"""The status of several hosts, as one table."""

from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

from patchkit.cli import output
from patchkit.host.text import printable

if TYPE_CHECKING:
    from patchkit import Agreement, Status

_WORST_FIRST = ("absent", "lost", "outdated", "partial", "edited", "applied")


def present(
    found: "Agreement", as_json: bool, document: Callable[["Status"], dict[str, object]]
) -> None:
    output.notes(f"{host}: {it}" for host, status in found.statuses.items() for it in status.notes)
    for error in found.failures.values():
        output.problems(error.problems, "error: ", "red")
    if as_json:
        failures = {
            host: {"errors": [asdict(it) for it in error.problems]}
            for host, error in found.failures.items()
        }
        output.print_json(
            agree=found.agree,
            differences=found.differences,
            patches=[{"name": name, "state": _worst(name, found)} for name in found.patches],
            hosts={host: document(status) for host, status in found.statuses.items()} | failures,
        )
        return
    _print_table(found)
    if found.agree:
        output.line("Agree", f"all {len(found.statuses)} hosts have the same release and patches")
    if found.differences:
        output.line("Differ", f"the hosts differ in {', '.join(found.differences)}", "red")
    if found.failures:
        output.line("Unknown", f"no status from {', '.join(found.failures)}", "red")


def _worst(name: str, found: "Agreement") -> str:
    """A host that lacks the patch counts as one that has lost it."""
    states = (
        {p.name: p.state for p in it.patches}.get(name, "lost") for it in found.statuses.values()
    )
    return min(states, key=_WORST_FIRST.index)


def _print_table(found: "Agreement") -> None:
    """A row for each host and patch, so that it stays narrow however many there are."""
    rows = [["host", "release", "patch", "state", "fingerprint"]]
    for host, status in found.statuses.items():
        tree, patches = status.tree, {it.name: it for it in status.patches}
        release = f"{tree.package} {tree.version or '?'}" if tree else "none found"
        for name in found.patches or ["none"]:
            it = patches.get(name)
            absent = ["absent" if found.patches else "", ""]
            rows.append([host, release, name, *([it.state, it.fingerprint] if it else absent)])
    rows += [[host, "?", "?", "unknown", ""] for host in found.failures]
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        is_header = row is rows[0]
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        colours = [
            None,
            None,
            None,
            None if is_header else output.STATE_COLOURS.get(row[3], "red"),
            None,
        ]
        styled = (output.styled(*it, bold=is_header) for it in zip(cells, colours, strict=True))
        typer.echo("  ".join(styled).rstrip())
