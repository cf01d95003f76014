import re
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

import patchkit
from patchkit.cli import hosts, output
from patchkit.cli.options import Exclude, Hosts, Json, Python, Recount, Target, patch_argument
from patchkit.host.dispatch import as_options
from patchkit.host.errors import suggest_command, using_target_options
from patchkit.host.redaction import printable

if TYPE_CHECKING:
    from patchkit import Agreement, Status

_HOST_AND_PORT = re.compile(r"([\w.-]+|\[[\w:]+\]):\d+(/|/v1/?)?")
_MEANINGS = {
    "edited": "changed since it was applied",
    "lost": "reinstalled, removed or checked out over",
    "partial": "only the edits that fit are in",
    "shadowed": "Python imports another file instead of a patched one",
    "outdated": "another version of it is in the tree",
    "absent": "never applied here, reverted, or its state is gone",
}


def command(
    expected: Annotated[
        list[str] | None,
        patch_argument("Fail unless these patches are applied.", "[URL] [PATCH]..."),
    ] = None,
    target: Target = None,
    python: Python = None,
    host: Hosts = None,
    recount: Recount = False,
    exclude: Exclude = None,
    as_json: Json = False,
) -> None:
    """Show whether each patch is applied, edited or lost.

    Exits with 1 if a recorded or named patch is not applied, or if the hosts differ. Given the URL
    of a running server, shows whether it has spec-disable, and what that has chosen.
    """
    if expected and expected[0].startswith(("http://", "https://")):
        url, *patches = expected
        if target or python or host or recount or exclude or set(patches) - {"spec-disable"}:
            raise typer.BadParameter(
                "a running server reports only spec-disable, and takes no option but --json"
            )
        from patchkit.cli.threshold import print_status  # late: a tree's status must be quick

        has_patch = print_status(url, as_json)
        raise typer.Exit(1 if patches and not has_patch else 0)
    if expected and _HOST_AND_PORT.fullmatch(expected[0]):
        raise typer.BadParameter(f"for a running server, add the scheme: http://{expected[0]}")
    found: Status | Agreement
    names = expected or ()
    with output.running(as_json) as progress:
        if hosts.are_several(host):
            found = patchkit.compare_hosts(
                host,
                *names,
                target=target,
                python=python,
                recount=recount,
                exclude=exclude or (),
                progress=progress,
            )
        else:
            found = patchkit.status(
                *names,
                target=target,
                python=python,
                host=hosts.only(host),
                recount=recount,
                exclude=exclude or (),
                progress=progress,
            )
    if not isinstance(found, patchkit.Status):
        _print_agreement(found, as_json, _document)
    elif as_json:
        output.notes(found.notes)
        output.print_json(**_document(found))
    else:
        output.notes(found.notes)
        with using_target_options(as_options(target, python, hosts.only(host))):
            _print_lines(found, target or python)
    raise typer.Exit(0 if found.ok else 1)


def _document(result: "Status") -> dict[str, object]:
    return output.with_packages(result, _fields)


def _fields(result: "Status") -> dict[str, object]:
    return {
        "tree": output.tree_json(result.tree),
        "python": result.python,
        "patches": [asdict(patch) for patch in result.patches],
        "notes": result.notes,
    }


def _print_lines(result: "Status", named: str | None) -> None:
    if result.tree:
        for package in result.packages or [result]:
            output.tree_line(package.tree or result.tree)
        output.line("Python", result.python or "not known; name it with --python", "cyan")
    for patch in result.patches:
        meaning = f": {_MEANINGS[patch.state]}" if patch.state in _MEANINGS else ""
        output.line(patch.state, patch.name + meaning, output.STATE_COLOURS[patch.state])
        if set(patch.files.values()) == {"lost"}:  # the line above says it all
            continue
        for path, state in patch.files.items():
            if state != "applied":
                output.line("", f"{path} ({state})")
    next_steps = {
        "edited": f"{suggest_command('revert')} keeps edits outside the patch's lines",
        "lost": f"{suggest_command('apply', '--lost')} restores the lost patches; "
        f"with a manifest, run {suggest_command('sync')} instead",
        "shadowed": "remove the file that Python imports instead, or rebuild it",
        "partial": "revert it, and port it with `patchkit rebase`",
        "outdated": "apply this version, which replaces the other",
    }
    steps = (next_steps.get(patch.state) for patch in result.patches)
    for step in dict.fromkeys(filter(None, steps)):
        output.line("Next", step, "cyan")
    if not (result.tree and result.patches):
        output.line("Patches", output.no_patches(result.tree, named), "cyan")


def _print_agreement(
    found: "Agreement", as_json: bool, document: Callable[["Status"], dict[str, object]]
) -> None:
    """Print the status of several hosts as one table."""
    for host, status in found.statuses.items():
        output.notes(f"{host}: {note}" for note in status.notes)
    for error in found.failures.values():
        output.problems(error.problems, "error: ", "red")
    if as_json:
        failures = {
            host: {"errors": [asdict(problem) for problem in error.problems]}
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
    """A patch's worst state on any host. A host that lacks the patch counts as having lost it."""
    from patchkit.api.status import WORST_FIRST  # late: --help needs no library

    states = []
    for status in found.statuses.values():
        states.append(next((patch.state for patch in status.patches if patch.name == name), "lost"))
    return min(states, key=WORST_FIRST.index)


def _print_table(found: "Agreement") -> None:
    """Print a row for each host and patch, so that the table stays narrow."""
    header = ["host", "release", "patch", "state", "fingerprint"]
    rows = []
    for host, status in found.statuses.items():
        tree, patches = status.tree, {patch.name: patch for patch in status.patches}
        release = f"{tree.package} {tree.version or '?'}" if tree else "none found"
        for name in found.patches:
            if patch := patches.get(name):
                rows.append([host, release, name, patch.state, patch.fingerprint])
            else:
                rows.append([host, release, name, "absent", ""])
        if not found.patches:
            rows.append([host, release, "none", "", ""])
    rows += [[host, "?", "?", "unknown", ""] for host in found.failures]
    rows = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        is_header, cells = row is rows[0], []
        for title, cell, width in zip(header, row, widths, strict=True):
            is_state = title == "state" and not is_header
            colour = output.STATE_COLOURS.get(cell, "red") if is_state else None
            cells.append(output.styled(cell.ljust(width), colour, bold=is_header))
        typer.echo("  ".join(cells).rstrip())
