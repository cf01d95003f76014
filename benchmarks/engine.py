"""engine [ROUNDS [RELEASE...]]: the import check, `probe` and `preflight` against bare imports.

It uses the environments that the engine suites build.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import patchkit
from benchmarks.measure import CHECKOUT, PATCHKIT, Samples, from_tests, goal
from benchmarks.recipe import PATCH


class Framework(NamedTuple):
    flags_module: str
    launch: str


FRAMEWORKS = {
    "sglang": Framework("sglang.srt.server_args", "sglang.launch_server --model-path"),
    "vllm": Framework("vllm.engine.arg_utils", "vllm.entrypoints.cli.main serve"),
}
RELEASES = ["sglang==0.5.9", "sglang==1.0.1", "vllm==0.36.0"]
APPLY, BARE = "apply", "a bare import of the same modules"
FLAG = "--tensor-parallel-size"
MODEL = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "torch_dtype": "bfloat16"}
# Without a GPU some modules fail to import. Like the import check, this carries on.
_IMPORTING = """
import contextlib, importlib, sys
for module in sys.argv[1:]:
    with contextlib.suppress(Exception):
        importlib.import_module(module)
"""


def install(package: str, version: str, python: Path, root: Path) -> None:
    """Copy a release to `root`, and put it first on the path, as its engine suite does."""
    suite = from_tests(f"engines/{package}/releases.py")
    is_sglang = package == "sglang"
    release = suite["installed_beside"](python, version) if is_sglang else suite["Release"](version)
    release.copy_into(root)
    libraries = release.libraries if is_sglang else ()
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, [root, *libraries]))


def compare(package: str, version: str, python: Path, rounds: int, folder: Path) -> None:
    framework, samples = FRAMEWORKS[package], Samples(folder)
    install(package, version, python, folder / f"{package}-{version}")
    place = f"--python={python}"
    files = patchkit.diff(PATCH, python=python).files
    modules = [
        file.path.removesuffix(".py").replace("/", ".") for file in files if file.old is not None
    ]
    samples.measure("the first import, to write bytecode", python, "-c", _IMPORTING, *modules)
    for _ in range(rounds):
        samples.measure(BARE, python, "-c", _IMPORTING, *modules)
        samples.measure(APPLY, PATCHKIT, "apply", PATCH, place)
        patchkit.revert(python=python)
        samples.measure("probe a flag", PATCHKIT, "probe", FLAG, place)
    samples.measure("import the flags' module", python, "-c", f"import {framework.flags_module}")
    launch = ["python", "-m", *framework.launch.split(), str(folder), "--skip-tokenizer-init"]
    samples.measure("preflight", PATCHKIT, "preflight", place, "--", *launch)
    samples.call("library: preflight", "preflight", launch, python=str(python))
    checked = patchkit.apply(PATCH, python=python, dry_run=True).verification.modules
    samples.report(f"{PATCH} on {package} {version}, with its dependencies", BARE)
    for module, why in checked.items():
        if why:
            print(f"not imported: {module}: {why}")
    goal("apply, times the import", samples.seconds(APPLY) / samples.seconds(BARE), at_most=1.2)
    speed = samples.seconds("import the flags' module") / samples.seconds("probe a flag")
    goal("probe, times as fast as importing the flags' module", speed, at_least=10)


def main(rounds: int, releases: list[str], folder: Path) -> None:
    sys.path.append(str(CHECKOUT / "tests" / "engines"))  # what both suites import
    os.environ |= {"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}
    os.environ["VLLM_CACHE_ROOT"] = str(folder / "cache")
    (folder / "config.json").write_text(json.dumps(MODEL))
    for package, _, version in (release.partition("==") for release in releases):
        environment = CHECKOUT / ".cache" / f"{package}-engine"
        if (environment / "built-from").exists():
            compare(package, version, environment / "bin" / "python", rounds, folder)
        else:
            print(f"\nNOT MEASURED: {package}, as there is no environment in {environment}")
            print(f"scripts/test-engine-{package} builds it")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 3, sys.argv[2:] or RELEASES, Path(scratch))
