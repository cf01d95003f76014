"""Checking the imports between packages that change in one transaction."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import permutations

from patchkit.host.errors import Problem
from patchkit.verify.references import Reference, references, resolves
from patchkit.verify.static import removed_names
from patchkit.workspace import Workspace


def import_problems(workspaces: Sequence[Workspace], next_step: str) -> list[Problem]:
    """Report imports between these packages that would fail, unless they failed before too."""
    return [
        Problem(
            f"the result would be broken: {reference} is imported, and does not exist",
            next_step,
            importer.tree.place(path, line),
        )
        for importer, provider in permutations(workspaces, 2)
        for path, reference, line in _broken_imports(importer, provider)
    ]


def _broken_imports(
    importer: Workspace, provider: Workspace
) -> Iterator[tuple[str, Reference, int]]:
    removed = {name for path in provider.modules() for name in removed_names(path, provider)}
    paths = dict.fromkeys([*importer.modules(), *importer.tree.modules_mentioning(removed)])
    importer.tree.prefetch(paths=paths)
    for path in paths:
        old = _imports(path, importer.origin(path).content, importer, provider)
        for reference, line in _imports(path, importer[path], importer, provider).items():
            must_work = reference not in old or resolves(
                reference, path, provider.without_changes()
            )
            if must_work and not resolves(reference, path, provider):
                yield path, reference, line


def _imports(
    path: str, content: bytes | None, importer: Workspace, provider: Workspace
) -> dict[Reference, int]:
    package = provider.tree.package
    with suppress(SyntaxError):  # the checks of the package itself report that
        if content and package.encode() in content:
            return references(importer.syntax(path, content), path, importer, package)
    return {}
