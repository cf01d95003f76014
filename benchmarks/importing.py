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
from patchkit.authoring.diffs.find_base import base_tree
from patchkit.authoring.diffs.reading import open_diff, read_changes
from patchkit.host.dispatch import TargetSpec
from patchkit.host.progress import silent
from patchkit.linediff import hunks, unified_diff

ROUNDS = 3
_numbers = count()


def main(diff: Path, base: str | patchkit.Tree, folder: Path) -> None:
    tree = base_tree(open_diff(diff), TargetSpec(base), silent)
    changes = read_changes(diff.read_bytes(), tree)
    modules = [
        change for change in changes if change.path.endswith(".py") and change.new is not None
    ]
    parsing = _cpu_seconds(lambda: [libcst.parse_module(module.new or b"") for module in modules])
    importing = _importing(diff, tree, folder)
    size = f"{diff.stat().st_size / 1024:.0f} KiB, {len(changes)} files"
    print(f"{diff.name} ({size}): CPU time in one process, the median of {ROUNDS}")
    print(f"{'libcst parses its modules':34}{parsing:7.2f} s")
    print(f"{'import':34}{importing:7.2f} s{importing / parsing:7.2f}x the parse")

    changed = [module for module in modules if module.old and not module.moved_from]
    busiest = max(changed, key=lambda change: len(hunks(_lines(change.old), _lines(change.new))))
    scalings: dict[str, Callable[[int], Sequence[FileChange]]] = {
        "as more files": lambda times: [
            _copy(module, n) for n in range(times) for module in modules
        ],
        "as a larger file": lambda times: [_repeated(busiest, times)],
    }
    for name, scaled in scalings.items():
        once, tenfold = (_importing(*_write_inputs(scaled(n), folder), folder) for n in (1, 10))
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


def _write_inputs(changes: Sequence[FileChange], folder: Path) -> tuple[Path, patchkit.Tree]:
    """Write the changes as a diff, and a tree that has only their files."""
    root = folder / f"tree{next(_numbers)}"
    for change in changes:
        if change.old is None:
            continue
        (root / change.path).parent.mkdir(parents=True, exist_ok=True)
        (root / change.path).write_bytes(change.old or b"")
    diff = root / "scaled.diff"
    diff.write_bytes(
        b"".join(unified_diff(change.path, change.old, change.new) for change in changes)
    )
    return diff, patchkit.Tree(root / "pkg")


def _copy(change: FileChange, number: int) -> FileChange:
    return FileChange(f"pkg/copy{number}/{change.path}", change.old, change.new)


def _repeated(change: FileChange, times: int) -> FileChange:
    old, new = (repeated(content or b"", times) for content in (change.old, change.new))
    return FileChange("pkg/large.py", old, new)


def _lines(content: bytes | None) -> list[bytes]:
    return (content or b"").splitlines(keepends=True)


def _from_an_sdist() -> tuple[Path, patchkit.Tree]:
    corpus.fetch_diffs(diffs := [diff for diff in corpus.diffs().values() if diff.in_sdist])
    largest = max(diffs, key=lambda diff: diff.file.stat().st_size)
    corpus.fetch_releases([release := f"{largest.framework}=={largest.base}"])
    return largest.file, corpus.tree_of(release)


if __name__ == "__main__":
    gc.disable()  # as the command does
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:]:
            main(Path(sys.argv[1]), sys.argv[2], Path(scratch))
        else:
            main(*_from_an_sdist(), Path(scratch))
