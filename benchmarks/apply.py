"""apply [ROUNDS]: time `apply`, `status` and `revert` as processes, against other tools."""

import os
import sys
import tempfile
from pathlib import Path

import patchkit
from benchmarks import cases
from benchmarks.measure import PATCHKIT, TYPER, Samples, goal
from benchmarks.recipe import CODEMOD, PEERS, Recipe

APPLY = "apply --verify static"
AST_GREP = str(PATCHKIT.with_name("ast-grep"))


def compare(case: cases.Case, rounds: int, folder: Path, speedup: int = 5) -> None:
    samples, tree = Samples(folder), str(case.tree)
    theirs = Path(tempfile.mkdtemp(dir=folder))
    recipe = Recipe(theirs, patchkit.diff(case.patches, target=tree))
    peers = {
        f"{style} libcst codemod": [sys.executable, CODEMOD, style, recipe.file] for style in PEERS
    }
    peers["GNU patch, py_compile"] = [*recipe.compiling("patch", "-sp1", "-i", "change.diff")]
    if case.rules:
        scan = (AST_GREP, "scan", "-U", "-r", str(case.rules))
        peers["ast-grep, py_compile"] = [*recipe.compiling(*scan)]
    os.sync()
    for _ in range(rounds):
        apply = (PATCHKIT, "apply", case.patches, "--verify=static", "--target", tree)
        samples.measure(APPLY, *apply)
        samples.measure("status", PATCHKIT, "status")
        samples.measure("revert", PATCHKIT, "revert")
        # No interpreter imports this tree, so without --python each one on PATH is asked.
        samples.measure("apply, with --python", *apply, "--python", sys.executable)
        patchkit.revert(target=tree)
        samples.call("library: apply", "apply", case.patches, target=tree, verify="static")
        samples.call("library: status", "status")
        samples.call("library: revert", "revert")
        for name, command in peers.items():
            samples.measure(name, *map(str, command))
            recipe.check_and_reset()
        samples.measure(TYPER, sys.executable, "-c", "import typer")
    samples.report(case.title, APPLY)
    speed = samples.seconds("usual libcst codemod") / samples.seconds(APPLY)
    goal("apply, times as fast as the usual codemod", speed, at_least=speedup)
    for name in ("status", "revert"):
        goal(f"{name}, times typer", samples.seconds(name) / samples.seconds(TYPER), at_most=3)
    goal("apply's memory in MiB", samples.memory(APPLY), at_most=150)


def main(rounds: int, folder: Path) -> None:
    for release in (cases.OLD_SGLANG, cases.NEW_VLLM):
        compare(cases.catalogue(release, folder), rounds, folder)
    compare(cases.edits(1, folder), rounds, folder)
    compare(cases.stack(50, folder), rounds, folder, speedup=3)
    for case in (cases.edits(500, folder), cases.file_size(10, folder)):
        compare(case, max(rounds // 5, 1), folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 5, Path(scratch))
