"""alarms: what the checks of arguments, members and import cycles say of real changes.

Each report is to be read against the source: it is a false alarm, or a fault of that change.
"""

import argparse
import gc
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from benchmarks import corpus
from patchkit import PatchkitError, Tree
from patchkit.authoring.diffs.reading import read_changes
from patchkit.verify.cycles import find_cycles
from patchkit.verify.usage import usage_faults
from patchkit.workspace import Workspace


def reports(workspace: Workspace, tree: Tree) -> Iterator[str]:
    for problem in find_cycles(workspace, tree).problems:
        yield f"{problem.place}: {'; '.join(problem.details)}"
    for path, fault in usage_faults(workspace):
        yield f"{path}:{fault.line}: {fault.what}"


def on_the_corpus(repositories: str) -> None:
    diffs = corpus.diffs()
    corpus.fetch_diffs(diffs.values(), repositories)
    corpus.fetch_releases(f"{diff.framework}=={diff.base}" for diff in diffs.values())
    for name, diff in diffs.items():
        tree, content = corpus.tree_of(f"{diff.framework}=={diff.base}"), diff.file.read_bytes()
        if alone := _reports_on([content], tree):
            # Some projects keep a diff for each file, and apply the whole folder.
            together = _reports_on([*corpus.beside(diff, repositories), content], tree)
            for report in alone:
                verdict = "stands" if report in together else "its folder has the rest"
                print(f"{name} of {diff.source} ({verdict}): {report}", flush=True)
    print(f"{len(diffs)} diffs")


def _reports_on(diffs: Sequence[bytes], tree: Tree) -> list[str]:
    """The last diff must fit the tree, and counts where several change one file."""
    gc.collect()
    workspace = Workspace(tree)
    for number, diff in enumerate(diffs, 1):
        with suppress(*[PatchkitError] if number < len(diffs) else []):
            for change in read_changes(diff, tree):
                workspace[change.path] = change.new
    return list(reports(workspace, tree))


def between(old: str, new: str) -> None:
    """All that a release changed, as one patch."""
    before, after = corpus.tree_of(old), corpus.tree_of(new)
    workspace = Workspace(before)
    for tree in (before, after):
        for file in tree.folder.rglob("*.py"):
            path = file.relative_to(tree.root).as_posix()
            workspace[path] = after.read(path)
    for report in reports(workspace, before):
        print(report, flush=True)
    print(f"{old} to {new}: {len(workspace.modules())} modules changed")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs="*", help="two or more, in place of the corpus")
    parser.add_argument("--repositories", default=corpus.GITHUB, help="default: %(default)s")
    options = parser.parse_args()
    gc.disable()  # it would scan the syntax trees again and again
    corpus.fetch_releases(options.releases)
    for pair in pairwise(options.releases):
        between(*pair)
        gc.collect()
    if not options.releases:
        on_the_corpus(options.repositories)
