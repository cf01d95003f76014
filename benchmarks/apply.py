"""apply [ROUNDS]: patchkit against a whole-file codemod on sglang 0.5.9, as whole processes."""

import os
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import patchkit
from benchmarks.measure import PATCHKIT, Samples
from benchmarks.recipe import CODEMOD, PATCH, PEERS, Recipe
from patchkit.snapshots.cache import Snapshot

COMMAND, LIBRARY = "apply --verify static", "the same, as a library"
CALL = f"import sys, patchkit; patchkit.apply({PATCH!r}, target=sys.argv[1], verify='static')"


def main(rounds: int, folder: Path) -> None:
    samples, tree = Samples(folder), folder / "ours"
    [release] = patchkit.fetch_snapshots("sglang==0.5.9")
    with closing(Snapshot(release.pin, release.file)) as snapshot:
        snapshot.unpack(tree)
    recipe = Recipe(folder / "theirs", patchkit.diff(PATCH, target=tree))
    os.sync()
    for _ in range(rounds):
        samples.measure(COMMAND, PATCHKIT, "apply", PATCH, "--verify", "static", "--target", tree)
        for style in PEERS:
            samples.measure(f"{style} codemod", sys.executable, CODEMOD, style, recipe.file)
            recipe.check_and_reset()
        samples.measure("status", PATCHKIT, "status")
        samples.measure("revert", PATCHKIT, "revert")
        samples.measure(LIBRARY, sys.executable, "-c", CALL, tree)
        subprocess.run([PATCHKIT, "revert"], check=True, stdout=subprocess.DEVNULL)
        samples.measure("python -c 'import typer'", sys.executable, "-c", "import typer")
    samples.report(
        f"{PATCH} on {release.pin}", [COMMAND, LIBRARY], [f"{it} codemod" for it in PEERS]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 11, Path(scratch))
