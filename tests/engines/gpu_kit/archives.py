"""What an archive holds: a release, its patched copy, and the libraries that the machine lacks."""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

CACHE = Path(__file__).parents[3] / ".cache" / "gpu-kit"
MAX_MIB = 56

COMMON = """
    annotated-types==0.9.0 apache-tvm-ffi==0.1.11 dill==0.4.1 distro==1.9.0 fastapi==0.170.9
    gguf==0.19.0 jiter==0.21.0 jsonschema==4.26.0 jsonschema-specifications==2025.9.1 loguru==0.8.0
    msgspec==0.23.0 opentelemetry-api==1.46.2 orjson==3.13.0 partial-json-parser==0.2.1.1.post7
    pybase64==1.6.0 pydantic==2.14.4 pydantic-core==2.50.5 python-multipart==0.0.37 pyzmq==27.3.0
    referencing==0.37.0 rpds-py==2026.12.2 setproctitle==1.3.8 sniffio==1.3.1 starlette==1.11.2
    typing-extensions==4.16.0 typing-inspection==0.4.5 uvicorn==0.58.0 xgrammar==0.2.9
"""
LIBRARIES = {
    "sglang-1.0.1": """
        blake3==1.0.12 compressed-tensors==0.18.0 easydict==1.15 meteorjson==3.13.0 openai==2.8.0
        zstandard==0.26.0
    """,
    "sglang-0.5.9": """
        compressed-tensors==0.21.0 flashinfer-python==0.6.3 huggingface-hub==0.36.2 openai==2.6.1
        tokenizers==0.22.2 transformers==4.57.1
    """,
    "vllm-0.36.0": """
        blake3==1.0.12 cachetools==8.0.5 cbor2==6.4.0 compressed-tensors==0.20.1 diskcache==5.6.4
        httpcore2==2.18.4 httpx2==2.18.4 ijson==3.6.0 lark==1.3.1 llguidance==1.7.6
        meteorjson==3.13.0 openai==3.77.0 oss-harmony==0.0.12 python-json-logger==4.2.0
        truststore==0.10.5
    """,
}
# Compiled code is too large, or built for another torch. vLLM's FlashAttention 3 is neither.
LEFT_OUT = ["**/*.so", "vllm/vllm-rs", "vllm/third_party/**/*.h*", "vllm/third_party/**/*.cuh"]
KEPT = "_vllm_fa3_C.abi3.so"


def archive_of(name):
    return CACHE / f"{name}.tar.xz"


def build(name):
    import patchkit  # the GPU machine has none of its dependencies

    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        folder = Path(scratch)
        os.environ["XDG_STATE_HOME"] = str(folder / "state")
        download(folder / "libraries", *COMMON.split(), *LIBRARIES[name].split())
        download(folder / "stock", name.replace("-", "=="))
        for pattern in LEFT_OUT:
            for file in (folder / "stock").glob(pattern):
                if file.name != KEPT:
                    file.unlink()
        shutil.copytree(folder / "stock", folder / "patched")
        patchkit.apply("spec-disable", target=folder / "patched", verify="static")
        link_unchanged(folder / "stock", folder / "patched")
        with tarfile.open(archive_of(name), "w:xz") as archive:
            for part in ("libraries", "stock", "patched"):
                archive.add(folder / part, part)
    size = archive_of(name).stat().st_size / 2**20
    print(f"Built {archive_of(name)}: {size:.1f} MiB")
    if size >= MAX_MIB:
        sys.exit(f"error: an archive must stay under {MAX_MIB} MiB")


def download(folder, *requirements):
    platforms = [f"--platform=manylinux_2_{glibc}_x86_64" for glibc in range(17, 40)]
    options = "--quiet --no-deps --no-compile --only-binary=:all: --python-version=3.12"
    command = [sys.executable, "-m", "pip", "install", *options.split(), *platforms]
    older_tag = "--platform=manylinux2014_x86_64"
    command.append("--ignore-requires-python")  # pip would also check the Python that runs it
    subprocess.run([*command, older_tag, "--target", folder, *requirements], check=True)


def link_unchanged(stock, patched):
    """tar stores a hard link once."""
    for original in filter(Path.is_file, stock.rglob("*")):
        copy = patched / original.relative_to(stock)
        if copy.read_bytes() == original.read_bytes():
            copy.unlink()
            copy.hardlink_to(original)


def unpack(name, folder):
    if not archive_of(name).exists():
        sys.exit(f"error: there is no {archive_of(name)}. Run: scripts/gpu-kit build {name}")
    with tarfile.open(archive_of(name), "r|xz") as archive:
        archive.extractall(folder, filter="data")
