"""A helper for testing your own patches. It works with or without pytest."""

from collections.abc import Sequence
from textwrap import indent

from patchkit.api.matrix import matrix
from patchkit.compatibility.results import Matrix
from patchkit.host.errors import PatchkitError
from patchkit.resolve.references import PatchReference


def assert_applies(
    patch: PatchReference,
    *more: PatchReference,
    releases: str | Sequence[str] = (),
    latest: bool = False,
    together: bool = False,
) -> Matrix:
    """Fail unless each patch applies, verifies and reverts on each release, as in `matrix`."""
    __tracebackhide__ = True  # pytest then shows the caller's line, and not this function
    try:
        result = matrix(patch, *more, releases=releases, latest=latest, together=together)
    except PatchkitError as error:
        raise AssertionError(str(error)) from None
    if not result.cells:
        raise AssertionError("\n".join(["no release was tried", *result.notes]))
    if not result.ok:
        raise AssertionError(_report(result))
    return result


def _report(result: Matrix) -> str:
    lines = []
    for broken in result.breaks:
        lines.append(broken.headline)
        lines += (indent(str(problem), "  ") for problem in broken.first.verdict.problems)
    return "\n".join([*lines, result.summary])
