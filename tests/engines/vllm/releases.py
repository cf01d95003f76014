"""The vLLM releases that the suite runs on, and what each can do.

On a CPU no compiled code of vLLM's is loaded, so a release's pinned `.py` files are enough. They go
first on the path of one shared environment.
"""

import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path

from copies import AnyRelease, tree_served_by

import patchkit

ONE_OF_EACH_VARIANT = [
    "0.20.1",
    "0.23.0",
    "0.30.0",
    "0.31.0",
    "0.32.0",
    "0.33.0",
    "0.35.0",
    "0.36.0",
]
# The V2 runner gained its drafters one by one.
ON_V2_SINCE = {"dflash": "0.24", "ngram": "0.32", "ngram_gpu": "0.32", "draft_model": "0.34"}
LIFTED_IN = "0.36"  # the refusals of DSpark, hybrid models, and MoE with data parallelism


@dataclass(frozen=True)
class Release(AnyRelease):
    package: Path | None = None  # of an install; without one, the pinned snapshot is used

    @property
    def runners(self):
        return ["V2"] if self.since("0.34") else ["V1", "V2"]

    def serves(self, setup):
        """Whether vLLM has this way to speculate, and the patch does not refuse it."""
        if setup.family and not self.since(LIFTED_IN):
            return False
        if setup.method == "ngram" and setup.overlapped:
            return setup.runner == "V2" and self.since("0.33")
        if setup.runner == "V2":
            return self.since(ON_V2_SINCE.get(setup.method, "0"))
        return "V1" in self.runners

    def copy_into(self, folder):
        if self.package:
            shutil.copytree(self.package, folder / "vllm")
            return
        [fetched] = patchkit.fetch_snapshots(f"vllm=={self}")
        with zipfile.ZipFile(fetched.file) as archive:
            archive.extractall(folder)
        # The command line asks for its own version.
        metadata = f"Metadata-Version: 2.1\nName: vllm\nVersion: {self}\n"
        (folder / f"vllm-{self}.dist-info" / "METADATA").write_text(metadata)


def served_by(python):
    tree = tree_served_by(python, "vllm")
    return Release(tree.version, tree.folder)
