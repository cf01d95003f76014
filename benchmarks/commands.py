"""commands [ROUNDS [PART...]]: time the commands that no other benchmark covers.

The parts are `everyday`, and `small` and `large` for sync, rebase, backport and wheel.
"""

import sys
import tempfile
from pathlib import Path

import patchkit
from benchmarks import cases, packing
from benchmarks.measure import PATCHKIT, TYPER, Samples, from_tests, goal
from benchmarks.recipe import PATCH

QUICK = ("list", "--help", "status, unpatched")
LARGE_EDIT_COUNT = 1200  # their diff has about 10,000 lines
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
    packing.write_files(Path(tree), {file.path: file.new for file in change.files})  # hand edits
    samples.measure("capture", PATCHKIT, "capture", "--no-manage", "--out", out / "c", target)
    samples.call("library: capture", "capture", out=str(out / "d"), target=tree)
    packing.write_files(Path(tree), {file.path: file.old for file in change.files})


def sync(samples: Samples, case: cases.Case, out: Path) -> None:
    tree, manifest = str(case.tree), str(out / "patchkit.toml")
    Path(manifest).write_text(f"[[patch]]\nuse = '{case.patches}'\n")
    command = (PATCHKIT, "sync", manifest, "--verify=static", f"--target={tree}")
    samples.measure("sync", *command)
    samples.measure("sync, nothing to do", *command)
    samples.measure("sync --check", *command, "--check")
    samples.call("library: sync, check", "sync", manifest, target=tree, check=True)
    samples.measure("status", PATCHKIT, "status", f"--target={tree}")
    patchkit.revert(target=tree)
    samples.call("library: sync", "sync", manifest, target=tree, verify="static")
    patchkit.revert(target=tree)


def rebase(samples: Samples, change: patchkit.Diff, base: Path, onto: Path, out: Path) -> None:
    """A dry run, since a real one stops at the first conflict."""
    (diff := out / "change.diff").write_bytes(change.unified())
    options = ("--dry-run", f"--base={base}", f"--onto={onto}")
    samples.measure("rebase --dry-run", PATCHKIT, "rebase", diff, *options, may_conflict=True)
    samples.call(
        "library: rebase", "rebase", str(diff), base=str(base), onto=str(onto), dry_run=True
    )


def backport(samples: Samples, change: patchkit.Diff, tree: Path, out: Path) -> None:
    """Upstream is a repository with only the changed files, and the change as its last commit."""
    old = {file.path: file.old for file in change.files}
    repo = packing.repository(out / "upstream", old, {file.path: file.new for file in change.files})
    options = (f"--repo={repo}", f"--target={tree}", f"--out={out / 'a.patch'}")
    samples.measure("backport", PATCHKIT, "backport", "HEAD", *options)
    places = {"repo": str(repo), "target": str(tree), "out": str(out / "b.patch")}
    samples.call("library: backport", "backport", "HEAD", **places)


def wheel(samples: Samples, case: cases.Case, out: Path) -> None:
    """The wheel has a release's modules, without its compiled files."""
    [dist_info] = case.tree.glob("*.dist-info")
    name, version = dist_info.stem.split("-")
    original = packing.wheel_of(case.tree, name, version, out)
    options = (f"--target={original}", f"--out={out / 'a'}", "--verify=static")
    samples.measure("wheel", PATCHKIT, "wheel", case.patches, *options)
    places = {"target": str(original), "out": str(out / "b")}
    samples.call("library: wheel", "wheel", case.patches, verify="static", **places)


def maintaining(case: cases.Case, other_release: str, rounds: int, folder: Path) -> None:
    """Time the commands that keep a patch in use. It is rebased onto `other_release`."""
    samples, change = Samples(folder), patchkit.diff(case.patches, target=case.tree)
    onto = cases.unpacked(other_release, folder / "other")
    for _ in range(rounds):
        out = Path(tempfile.mkdtemp(dir=folder))
        sync(samples, case, out)
        rebase(samples, change, case.tree, onto, out)
        backport(samples, change, case.tree, out)
        wheel(samples, case, out)
    lines = change.unified().count(b"\n")
    samples.report(f"{case.title}, a diff of {lines} lines, onto {other_release}", "status")
    goal("rebase --dry-run in seconds", samples.seconds("rebase --dry-run"), at_most=10)
    goal("peak memory in MiB", max(map(samples.memory, samples.names)), at_most=150)


def many_patches(rounds: int, folder: Path) -> None:
    samples, case = Samples(folder), cases.stack(50, folder)
    for _ in range(rounds):
        sync(samples, case, folder)
    samples.report(case.title, "status")
    ratio = samples.seconds("sync --check") / samples.seconds("status")
    goal("sync --check, times status", ratio, at_most=2)


def on_a_server(samples: Samples) -> None:
    """A sweep times the tokens as they arrive, so the mock sends a step every 2 ms."""
    with from_tests("support/mock_sglang.py")["MockSGLang"](pause=0.002) as server:
        samples.measure("threshold", PATCHKIT, "threshold", server.url)
        samples.call("library: threshold", "threshold", server.url)
        sweep = ("sweep", server.url, "--batches=1,8", "--repeats=1")
        samples.measure("sweep, two batch sizes", PATCHKIT, *sweep)
        samples.call("library: sweep", "sweep", server.url, batches=[1, 8], repeats=1)


def everyday(rounds: int, folder: Path) -> None:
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


def small(rounds: int, folder: Path) -> None:
    maintaining(cases.catalogue(cases.OLD_SGLANG, folder), cases.NEXT_SGLANG, rounds, folder)
    many_patches(rounds, folder)


def large(rounds: int, folder: Path) -> None:
    case = cases.edits(LARGE_EDIT_COUNT, folder)
    maintaining(case, cases.PREVIOUS_VLLM, max(rounds // 3, 1), folder)


if __name__ == "__main__":
    parts = {"everyday": everyday, "small": small, "large": large}
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[2:] or parts:
            parts[part](int(sys.argv[1]) if sys.argv[1:] else 3, Path(scratch))
