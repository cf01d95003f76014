"""alarms: what the checks of arguments, members and import cycles say of real changes.

Each report is to be read against the source: it is a false alarm, or a fault of that change.
"""

import argparse
import gc
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import PurePosixPath

from benchmarks import corpus
from patchkit import Tree
from patchkit.authoring.diffs.changes import read_changes
from patchkit.verify.cycles import cycle_problems
from patchkit.verify.usage import usage_faults
from patchkit.workspace import Workspace


def reports(workspace: Workspace, tree: Tree) -> Iterator[str]:
    for problem in cycle_problems(workspace, tree):
        yield f"{problem.place}: {'; '.join(problem.details)}"
    for path, fault in usage_faults(workspace):
        yield f"{path}:{fault.line}: {fault.what}"


def on_the_corpus(repositories: str) -> None:
    diffs = corpus.diffs()
    corpus.fetch_diffs(diffs.values(), repositories)
    corpus.fetch_releases(f"{diff.framework}=={diff.base}" for diff in diffs.values())
    sets = defaultdict(list)  # some projects keep a diff for each file
    for diff in diffs.values():
        sets[diff.source, diff.commit, PurePosixPath(diff.path).parent, diff.base].append(diff)
    for members in sets.values():
        for diff in members:
            alone = _reports_on([diff])
            together = (
                {report.partition(": ")[2] for report in _reports_on([*members, diff])}
                if alone
                else set()
            )
            for report in alone:
                remains = report.partition(": ")[2] in together
                verdict = "also with its set" if remains else "its set has the rest"
                print(f"{diff.file.stem} of {diff.source} ({verdict}): {report}", flush=True)
    print(f"{len(diffs)} diffs in {len(sets)} sets")


def _reports_on(diffs: Sequence[corpus.Diff]) -> list[str]:
    """Where several change one file, the last counts."""
    gc.collect()
    workspace = Workspace(tree := corpus.tree_of(f"{diffs[0].framework}=={diffs[0].base}"))
    for diff in diffs:
        for change in read_changes(diff.file.read_bytes(), tree):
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
