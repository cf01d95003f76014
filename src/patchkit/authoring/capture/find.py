"""Choosing what a tree is compared with."""

from collections.abc import Sequence

from patchkit.authoring.capture.against_record import survey_release
from patchkit.authoring.capture.bases import AsInstalled, named_base
from patchkit.host.against_git import survey_checkout
from patchkit.host.dispatch import Location
from patchkit.host.errors import refusal
from patchkit.host.progress import Progress, Step
from patchkit.host.scan import Survey
from patchkit.host.store.ledger import Ledger
from patchkit.host.tree.tree import Tree


def surveyed(
    tree: Tree,
    ledger: Ledger,
    since: str | None,
    base: Location,
    exclude: Sequence[str],
    progress: Progress,
) -> Survey:
    if since is not None and (base is not None or tree.kind != "checkout"):
        raise refusal(
            "--since needs a git checkout, and no --base",
            "leave out one of them" if base is not None else "leave it out",
            place=str(tree.root),
        )
    progress(Step("looking for hand edits"))
    survey = Survey(tree, exclude)
    if base is not None:
        return survey_release(survey, named_base(base, tree.package, progress), ledger)
    if tree.kind == "checkout":
        return survey_checkout(survey, "HEAD" if since is None else since)
    if tree.distributions:
        return survey_release(survey, AsInstalled(tree, progress), ledger)
    raise refusal(
        "this tree has neither git nor a RECORD to tell what is pristine",
        f"give --base a wheel, a pristine tree, or a release such as {tree.package}==VERSION",
        place=str(tree.root),
    )
