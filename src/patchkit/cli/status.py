from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

import patchkit
from patchkit.cli import agreement, hosts, output
from patchkit.cli.options import Hosts, Json, Python, Recount, Target, patch_argument
from patchkit.remote.next_steps import with_options

if TYPE_CHECKING:
    from patchkit import Agreement, Status

_MEANINGS = {
    "edited": "changed since it was applied",
    "lost": "reinstalled, removed or checked out over",
    "partial": "only the edits that fit are in",
    "outdated": "another version of it is in the tree",
    "absent": "never applied here, reverted, or its state is gone",
}
_NEXT_STEPS = {
    "edited": "`patchkit revert` keeps edits outside the patch's lines",
    "lost": "`patchkit apply --lost` puts it back",
    "partial": "mend the rest by hand and capture it, or revert",
    "outdated": "apply this version, which replaces the other",
}


def command(
    expected: Annotated[
        list[str] | None, patch_argument("Patches that must be applied.", "[PATCH]...")
    ] = None,
    target: Target = None,
    python: Python = None,
    host: Hosts = None,
    recount: Recount = False,
    as_json: Json = False,
) -> None:
    """Show whether each patch is applied, edited or lost.

    Exits with 1 if any is not applied, if a named one is absent, or if several hosts do not agree.
    """
    found: Status | Agreement
    names = expected or ()
    with output.running(as_json) as progress:
        if hosts.are_several(host):
            found = patchkit.compare_hosts(
                host, *names, target=target, python=python, recount=recount, progress=progress
            )
        else:
            found = patchkit.status(
                *names,
                target=target,
                python=python,
                host=hosts.only(host),
                recount=recount,
                progress=progress,
            )
    if not isinstance(found, patchkit.Status):
        agreement.present(found, as_json, _document)
    elif as_json:
        output.notes(found.notes)
        output.print_json(**_document(found))
    else:
        output.notes(found.notes)
        _print_lines(found, target, python, hosts.only(host))
    raise typer.Exit(0 if found.ok else 1)


def _document(result: "Status") -> dict[str, object]:
    return {
        "tree": output.tree_json(result.tree),
        "python": result.python,
        "patches": [asdict(patch) for patch in result.patches],
        "notes": result.notes,
    }


def _print_lines(
    result: "Status", target: str | None, python: str | None, host: str | None
) -> None:
    if result.tree:
        output.tree_line(result.tree)
        output.line("Python", result.python or "not known; name it with --python", "cyan")
    for patch in result.patches:
        meaning = f": {_MEANINGS[patch.state]}" if patch.state in _MEANINGS else ""
        output.line(patch.state, patch.name + meaning, output.STATE_COLOURS[patch.state])
        for path, state in patch.files.items():
            if state != "applied":
                output.line("", f"{path} ({state})")
    steps = (_NEXT_STEPS.get(it.state) for it in result.patches)
    for step in dict.fromkeys(filter(None, steps)):
        output.line("Next", with_options(step, target, python, host), "cyan")
    if not (result.tree and result.patches):
        output.line("Patches", output.no_patches(result.tree, target or python), "cyan")
