"""probe: reading the source, against importing the module that answers the same question.

It uses the environments that the engine suites build.
"""

import os
import sys
import tempfile
import zipfile
from pathlib import Path

import patchkit
from benchmarks.measure import PATCHKIT, Samples, goal

CACHE = Path(__file__).parents[1] / ".cache"
# Each with a module, and the module that has its flags.
RELEASES = {
    "sglang==1.0.1": ("sglang.srt.speculative.eagle_worker_v2", "sglang.srt.server_args"),
    "vllm==0.20.1": ("vllm.v1.spec_decode.dflash", "vllm.engine.arg_utils"),
}
FLAG = "--tensor-parallel-size"
RUNS = 3


def main(folder: Path) -> None:
    for release, (module, flags_home) in RELEASES.items():
        [fetched] = patchkit.fetch_snapshots(release)
        python = CACHE / f"{fetched.pin.package}-engine/bin/python"
        if not python.exists():
            sys.exit(f"run scripts/test-engine-{fetched.pin.package} first, which builds {python}")
        root = CACHE / fetched.pin.package / release.replace("==", "-")
        if not root.exists():  # vLLM's suite runs on the snapshot; SGLang needs its whole install
            with zipfile.ZipFile(fetched.file) as archive:
                archive.extractall(root := folder / root.name)
        libraries = sorted((CACHE / fetched.pin.package).glob("transformers-*"))[-1:]
        path = os.pathsep.join(map(str, [root, *libraries]))
        script = f"import sys; sys.path[:0] = {path!r}.split({os.pathsep!r}); import {flags_home}"
        samples = Samples(folder)
        for _ in range(RUNS):  # the median leaves out the first import, which writes bytecode
            samples.measure(f"import {flags_home}", python, "-c", script)
            samples.measure("probe a flag", PATCHKIT, "probe", FLAG, "--target", root)
            samples.measure("probe a module", PATCHKIT, "probe", module, "--target", root)
        samples.report(release, "probe a flag")
        ratio = samples.seconds(f"import {flags_home}") / samples.seconds("probe a flag")
        goal("times as fast as the import", ratio, at_least=10)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
