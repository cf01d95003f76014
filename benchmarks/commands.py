"""commands [ROUNDS]: time the commands that no other benchmark covers, against importing typer."""

import sys
import tempfile
from pathlib import Path

import patchkit
from benchmarks import cases
from benchmarks.measure import PATCHKIT, TYPER, Samples, from_tests, goal
from benchmarks.recipe import PATCH

QUICK = ("list", "--help", "status, unpatched")
FLAG = "--tensor-parallel-size"


def without_a_tree(samples: Samples, out: Path) -> None:
    samples.measure("--help", PATCHKIT, "--help")
    samples.measure("list", PATCHKIT, "list")
    samples.call("library: list", "catalogue")
    samples.measure("show", PATCHKIT, "show", PATCH)
    samples.call("library: show", "load_patches", PATCH)
    samples.measure("new", PATCHKIT, "new", out / "new")
    samples.call("library: new", "new_patch", str(out / "new_too"))
    samples.measure("snapshot list", PATCHKIT, "snapshot", "list")
    samples.call("library: snapshot list", "list_snapshots")


def on_a_tree(samples: Samples, tree: str, out: Path) -> None:
    target, idle = f"--target={tree}", [sys.executable, "-c", "pass"]
    python = f"--python={sys.executable}"  # avoids asking every Python on PATH
    samples.measure("status, unpatched", PATCHKIT, "status", target)
    samples.measure("status, unpatched, with --python", PATCHKIT, "status", target, python)
    samples.call("library: status", "status", target=tree)
    samples.measure("diff", PATCHKIT, "diff", PATCH, target)
    samples.call("library: diff", "diff", PATCH, target=tree)
    samples.measure("probe a flag", PATCHKIT, "probe", FLAG, target)
    samples.call("library: probe", "probe", FLAG, target=tree)
    run = ("run", PATCH, "--verify=static", target, "--", *idle)
    samples.measure("run -- python -c pass", PATCHKIT, *run)
    samples.call("library: run", "run", PATCH, command=idle, target=tree, verify="static")

    change = patchkit.diff(PATCH, target=tree)
    (diff := out / "change.diff").write_bytes(change.unified())
    samples.measure("import", PATCHKIT, "import", diff, "--out", out / "a", target)
    samples.call("library: import", "import_diff", str(diff), out=str(out / "b"), target=tree)
    for file in change.files:  # simulate manual edits
        Path(tree, file.path).write_bytes(file.new or b"")
    samples.measure("capture", PATCHKIT, "capture", "--no-manage", "--out", out / "c", target)
    samples.call("library: capture", "capture", out=str(out / "d"), target=tree)
    for file in change.files:
        Path(tree, file.path).unlink()
        if file.old is not None:
            Path(tree, file.path).write_bytes(file.old)


def on_a_server(samples: Samples) -> None:
    """The mock answers at once, so a sweep's time is patchkit's own work and its pauses."""
    with from_tests("support/mock_sglang.py")["MockSGLang"]() as server:
        samples.measure("threshold", PATCHKIT, "threshold", server.url)
        samples.call("library: threshold", "threshold", server.url)
        sweep = ("sweep", server.url, "--batches=1,8", "--repeats=1")
        samples.measure("sweep, two batch sizes", PATCHKIT, *sweep)
        samples.call("library: sweep", "sweep", server.url, batches=[1, 8], repeats=1)


def main(rounds: int, folder: Path) -> None:
    general = Samples(folder)
    trees = {release: Samples(folder) for release in (cases.OLD_SGLANG, cases.NEW_VLLM)}
    for _ in range(rounds):
        without_a_tree(general, Path(tempfile.mkdtemp(dir=folder)))
        general.measure(TYPER, sys.executable, "-c", "import typer")
        for release, samples in trees.items():
            tree = cases.unpacked(release, folder)
            on_a_tree(samples, str(tree), Path(tempfile.mkdtemp(dir=folder)))
            samples.measure(TYPER, sys.executable, "-c", "import typer")
    on_a_server(general)
    for title, samples in {"with no tree": general, **trees}.items():
        samples.report(title, TYPER)
        for name in QUICK:
            if name in samples.names:
                goal(
                    f"{name}, times typer",
                    samples.seconds(name) / samples.seconds(TYPER),
                    at_most=3,
                )
        goal("peak memory in MiB", max(map(samples.memory, samples.names)), at_most=150)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 3, Path(scratch))
