"""The SGLang releases that the suite runs on, and their installs.

On a CPU one environment serves them all. A release, and the transformers that it pins, go first on
the path.
"""

import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from copies import AnyRelease, tree_served_by
from packaging.requirements import Requirement

CHECKOUT = Path(__file__).parents[3]
INSTALLS = Path(os.environ.get("PATCHKIT_ENGINE_INSTALLS", CHECKOUT / ".cache" / "sglang"))
ONE_OF_EACH_VARIANT = ["0.5.9", "0.5.13", "0.5.14", "0.5.19", "1.0.1"]


@dataclass(frozen=True)
class Release(AnyRelease):
    python: str
    package: Path
    libraries: tuple = ()

    def copy_into(self, folder):
        shutil.copytree(self.package, folder / "sglang")

    @property
    def has_two_workers(self):
        return (self.package / "srt/speculative/eagle_worker.py").exists()

    def graph_options(self, graphs):
        """Sizes 3 and 5 are padded."""
        sizes = ["1", "2", "4", "8"]
        if self.since("0.5.14"):
            decode = ["--cuda-graph-bs-decode", *sizes]
            off = ["--cuda-graph-backend-decode=disabled"]
            return [*(decode if graphs else off), "--cuda-graph-backend-prefill=disabled"]
        prefill = ["--disable-piecewise-cuda-graph"] if self.since("0.5.10") else []
        return [*(["--cuda-graph-bs", *sizes] if graphs else ["--disable-cuda-graph"]), *prefill]


def served_by(python):
    tree = tree_served_by(python, "sglang")
    return Release(tree.version, python, tree.folder)


def installed_beside(python, version):
    folder = _install(python, f"sglang=={version}", "--no-deps", "--ignore-requires-python")
    [metadata] = distributions(path=[str(folder)])
    pins = map(Requirement, metadata.requires)
    transformers = next(f"{pin.name}{pin.specifier}" for pin in pins if pin.name == "transformers")
    library = _install(python, transformers, "numpy==2.3.5")
    return Release(version, python, folder / "sglang", (library,))


def _install(python, requirement, *more):
    folder = INSTALLS / requirement.replace("==", "-")
    if not folder.exists():
        INSTALLS.mkdir(parents=True, exist_ok=True)
        staging = tempfile.mkdtemp(dir=INSTALLS)
        pip = [python, "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:"]
        subprocess.run([*pip, "--target", staging, requirement, *more], check=True)
        os.rename(staging, folder)
    return folder
