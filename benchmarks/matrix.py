"""matrix [RANGE...]: the matrix, with its cache warm, against a loop of whole-file codemods."""

import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import patchkit
from benchmarks.measure import PATCHKIT, Samples
from benchmarks.recipe import CODEMOD, PATCH, PEERS, Recipe
from patchkit.compatibility.releases import SparseTree
from patchkit.snapshots.cache import Snapshot


def main(ranges: list[str], folder: Path) -> None:
    samples = Samples(folder)
    releases = patchkit.fetch_snapshots(*ranges)
    recipes = [_recipe(release, folder / release.pin.folder_name) for release in releases]
    every = [release.pin for release in releases]
    # Memory use depends on file size, so each package's largest release shows the peak.
    sizes = {pin: recipe.size for pin, recipe in zip(every, recipes, strict=True)}
    few = list({pin.package: pin for pin in sorted(every, key=sizes.__getitem__)}.values())
    os.sync()

    def matrix(pins: list[patchkit.Pin]) -> str:
        name = f"matrix, {len(pins)} releases"
        samples.measure(name, PATCHKIT, "matrix", PATCH, *(f"--releases={pin}" for pin in pins))
        return name

    whole = matrix(every)
    for style in PEERS:
        files = (recipe.file for recipe in recipes)
        samples.measure(f"{style} codemods", sys.executable, CODEMOD, style, *files)
        for recipe in recipes:
            recipe.check_and_reset()
        matrix(every)
    matrix(few)
    cores = len(os.sched_getaffinity(0))
    samples.report(f"{PATCH} on {cores} cores", whole)


def _recipe(release: patchkit.Fetched, folder: Path) -> Recipe:
    with closing(Snapshot(release.pin, release.file)) as snapshot:
        tree = SparseTree.create(folder / "ours", snapshot, {})
        return Recipe(folder / "theirs", patchkit.diff(PATCH, target=tree))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:], Path(scratch))
