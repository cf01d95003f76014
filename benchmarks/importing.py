"""importing [DIFF BASE]: `import` against libcst's parse, and at ten times the size.

BASE is anything that --target takes. The default is the largest diff that comes in an sdist.
"""

import gc
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path

import libcst

import patchkit
from benchmarks import corpus
from benchmarks.cases import repeated
from patchkit.authoring.changes import FileChange
from patchkit.authoring.diffs.importing import base_tree, open_diff
from patchkit.authoring.diffs.reading import read_changes
from patchkit.host.dispatch import Where
from patchkit.host.progress import silent
from patchkit.linediff import hunks, unified_diff

ROUNDS = 3
_numbers = count()


def main(diff: Path, base: str | patchkit.Tree, folder: Path) -> None:
    tree = base_tree(open_diff(diff), Where(base), silent)
    changes = read_changes(diff.read_bytes(), tree)
    modules = [it for it in changes if it.path.endswith(".py") and it.new is not None]
    parsing = _cpu_seconds(lambda: [libcst.parse_module(it.new or b"") for it in modules])
    importing = _importing(diff, tree, folder)
    size = f"{diff.stat().st_size / 1024:.0f} KiB, {len(changes)} files"
    print(f"{diff.name} ({size}): CPU time in one process, the median of {ROUNDS}")
    print(f"{'libcst parses its modules':34}{parsing:7.2f} s")
    print(f"{'import':34}{importing:7.2f} s{importing / parsing:7.2f}x the parse")

    changed = [it for it in modules if it.old and not it.moved_from]
    busiest = max(changed, key=lambda it: len(hunks(*(_lines(x) for x in (it.old, it.new)))))
    scalings: dict[str, Callable[[int], Sequence[FileChange]]] = {
        "as more files": lambda times: [_copy(it, n) for n in range(times) for it in modules],
        "as a larger file": lambda times: [_repeated(busiest, times)],
    }
    for name, scaled in scalings.items():
        once, tenfold = (_importing(*_laid_out(scaled(n), folder), folder) for n in (1, 10))
        print(f"{f'ten times, {name}':34}{tenfold:7.2f} s{tenfold / once:7.2f}x of {once:.2f} s")


def _cpu_seconds(work: Callable[[], object]) -> float:
    def once() -> float:
        gc.collect()
        start = time.process_time()
        work()
        return time.process_time() - start

    return statistics.median(once() for _ in range(ROUNDS))


def _importing(diff: Path, tree: patchkit.Tree, folder: Path) -> float:
    return _cpu_seconds(
        lambda: patchkit.import_diff(diff, out=folder / f"out{next(_numbers)}", target=tree)
    )


def _laid_out(changes: Sequence[FileChange], folder: Path) -> tuple[Path, patchkit.Tree]:
    """The changes as a diff, and a tree of just their files."""
    root = folder / f"tree{next(_numbers)}"
    for change in (it for it in changes if it.old is not None):
        (root / change.path).parent.mkdir(parents=True, exist_ok=True)
        (root / change.path).write_bytes(change.old or b"")
    diff = root / "scaled.diff"
    diff.write_bytes(b"".join(unified_diff(it.path, it.old, it.new) for it in changes))
    return diff, patchkit.Tree(root / "pkg")


def _copy(change: FileChange, number: int) -> FileChange:
    return FileChange(f"pkg/copy{number}/{change.path}", change.old, change.new)


def _repeated(change: FileChange, times: int) -> FileChange:
    old, new = (repeated(it or b"", times) for it in (change.old, change.new))
    return FileChange("pkg/large.py", old, new)


def _lines(content: bytes | None) -> list[bytes]:
    return (content or b"").splitlines(keepends=True)


def _from_an_sdist() -> tuple[Path, patchkit.Tree]:
    corpus.fetch_diffs(diffs := [it for it in corpus.diffs().values() if it.in_sdist])
    largest = max(diffs, key=lambda it: it.file.stat().st_size)
    corpus.fetch_releases([release := f"{largest.framework}=={largest.base}"])
    return largest.file, corpus.tree_of(release)


if __name__ == "__main__":
    gc.disable()  # as the command does
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:]:
            main(Path(sys.argv[1]), sys.argv[2], Path(scratch))
        else:
            main(*_from_an_sdist(), Path(scratch))
