"""Builds vLLM's own sdist for a CPU, into the checkout's ignored cache.

vLLM's CMake build clones oneDNN from GitHub for the AVX-512 kernels, and wants a CUDA toolkit when
torch is PyPI's. The AVX2 kernels need neither, so they are compiled directly, from the sources and
with the flags of its target `_C_AVX2`. From 0.21.0 that target needs oneDNN too.

One file differs from the sdist. On a CPU, 0.20.1 cannot start with speculation, because its sampler
passes keywords such as SYNTHETIC_MODE that the kernels' wrappers lack; 0.20.2 is the same. So the
wrappers come from 0.21.0, which only adds those keywords.
"""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from zipfile import ZipFile

from unearth import PackageFinder
from uv import find_uv_bin

from support import release_file, tools

VERSION = "0.20.1"
BUILT_VERSION = f"{VERSION}+cpu"
SDIST_HASHES = {"sha256": ["778df065237704d51e8b4cc95bcc6f6a0c2317f13feb38295de3ce76146bf140"]}
FIXED_FILE, FIXED_IN = "vllm/utils/cpu_triton_utils.py", "vllm==0.21.0"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
CACHE = (tools.CACHE / "compiled-vllm").resolve()  # worktrees may share it through a link
SOURCE = CACHE / "source"
DEPENDENCIES = CACHE / "dependencies"
SITE_PACKAGES = "lib/python3.12/site-packages"
PYTHON = DEPENDENCIES / "bin/python"
TORCH = DEPENDENCIES / SITE_PACKAGES / "torch"
WHEEL = CACHE / f"vllm-{BUILT_VERSION}-py3-none-any.whl"
HUB = {"HF_HUB_CACHE": str(CACHE / "models"), "HF_HUB_DISABLE_TELEMETRY": "1"}

KERNELS = [
    "cpu/activation",
    "cpu/cpu_attn",
    "cpu/layernorm",
    "cpu/mla_decode",
    "cpu/pos_encoding",
    "cpu/spec_decode_utils",
    "cpu/torch_bindings",
    "cpu/utils",
    "moe/dynamic_4bit_int_moe_cpu",
]
FLAGS = """
    -std=gnu++17 -O2 -fPIC -fopenmp -mavx2 -mf16c
    -DNDEBUG -DPy_LIMITED_API=3 -DVLLM_CPU_EXTENSION -DVLLM_NUMA_DISABLED
"""


def build():
    """Fill the cache with the wheel, its dependencies and the model. Finished steps are kept."""
    CACHE.mkdir(parents=True, exist_ok=True)
    _step("source", _download_sdist, SDIST_HASHES)
    _step("dependencies", _install_dependencies, REQUIREMENTS.read_text())
    _step("model", _download_model, MODEL)
    for kernel in KERNELS:
        _step(Path(kernel).name, partial(_compile, kernel), FLAGS)
    _step("wheel", _build_wheel, KERNELS, FLAGS, FIXED_FILE, FIXED_IN)


def fresh_install(folder):
    """Install the wheel in a new environment that shares the dependencies. Returns its Python."""
    python = _make_venv(folder, "--no-deps", "--no-cache", WHEEL)
    (folder / SITE_PACKAGES / "dependencies.pth").write_text(f"{DEPENDENCIES / SITE_PACKAGES}\n")
    return python


def _step(name, action, *inputs):
    stamp, recipe = CACHE / f"{name}.built-from", repr([str(CACHE), VERSION, *inputs])
    if not stamp.exists() or stamp.read_text() != recipe:
        print(f"Setting up {CACHE}: {name} ...", file=sys.stderr)
        stamp.unlink(missing_ok=True)
        action()
        stamp.write_text(recipe)


def _download_sdist():
    finder = PackageFinder(no_binary=["vllm"])
    sdist = finder.find_best_match(f"vllm=={VERSION}").best
    assert sdist, f"PyPI did not list the sdist of vLLM {VERSION}: check the network"
    shutil.rmtree(SOURCE, ignore_errors=True)
    finder.download_and_unpack(sdist.link, SOURCE, hashes=SDIST_HASHES)


def _install_dependencies():
    _make_venv(DEPENDENCIES, "-r", REQUIREMENTS, "-r", SOURCE / "requirements/common.txt")


def _make_venv(folder, *requirements):
    _uv("venv", "--clear", "--python", tools.python("3.12"), folder)
    python = folder / "bin" / "python"
    _uv("pip", "install", "--python", python, *requirements)
    return python


def _download_model():
    files = ["*.json", "*.md", "*.safetensors", "*.txt"]
    code = "from huggingface_hub import snapshot_download\n"
    code += f"snapshot_download({MODEL!r}, allow_patterns={files})"
    subprocess.run([PYTHON, "-c", code], env=os.environ | HUB, check=True)


def _compile(kernel):
    if kernel == "cpu/cpu_attn":
        subprocess.run([PYTHON, SOURCE / "csrc/cpu/generate_cpu_attn_dispatch.py"], check=True)
    headers = [
        SOURCE / "csrc",
        TORCH / "include",
        TORCH / "include/torch/csrc/api/include",
        tools.environment("python3.12") / "include/python3.12",
    ]
    _gxx(*(f"-I{folder}" for folder in headers), "-c", f"{kernel}.cpp", "-o", f"{kernel}.o")


def _build_wheel():
    objects = [f"{kernel}.o" for kernel in KERNELS]
    libraries = f"-L{TORCH}/lib", "-ltorch", "-ltorch_cpu", "-lc10"
    # vLLM imports one of three names, by what the CPU supports. AVX2 code runs on them all.
    for name in ("_C", "_C_AVX2", "_C_AVX512"):
        _gxx("-shared", "-o", SOURCE / f"vllm/{name}.abi3.so", *objects, *libraries)
    with ZipFile(release_file(FIXED_IN)) as release:
        release.extract(FIXED_FILE, SOURCE)
    with open(SOURCE / "MANIFEST.in", "a") as manifest:
        manifest.write("\ninclude vllm/*.so\n")
    # The device `empty` skips CMake. At run time, vLLM takes its platform from the version.
    variables = {"VLLM_TARGET_DEVICE": "empty", "VLLM_VERSION_OVERRIDE": BUILT_VERSION}
    options = "--wheel", "--no-build-isolation", "--python", PYTHON, "--out-dir", CACHE
    _uv("build", *options, SOURCE, **variables)


def _gxx(*arguments):
    command = [tools.environment("compiler") / "bin/g++", *FLAGS.split(), *arguments]
    subprocess.run(command, cwd=SOURCE / "csrc", check=True)


def _uv(*arguments, **variables):
    subprocess.run([find_uv_bin(), "--quiet", *arguments], env=os.environ | variables, check=True)


if __name__ == "__main__":
    build()
