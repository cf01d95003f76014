"""The real pip, uv and micromamba, and packages for them that need no index."""

import io
import json
import os
import subprocess
import sys
import tarfile
import zipfile

import uv

from patchkit.host.tree.distribution import record_hash
from support import release_file, tools
from support.index_server import make_wheel

WHEEL = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
UNUSED = ("/multimodal_gen/", "/models/", "/test/", ".dist-info/")


def run(*command, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    process = subprocess.run(command, capture_output=True, text=True, env=environment, cwd="/")
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def metadata(version):
    return f"Metadata-Version: 2.1\nName: pkg\nVersion: {version}\n"


def wheel_in(folder, files, version="1.0"):
    about = {
        f"pkg-{version}.dist-info/METADATA": metadata(version),
        f"pkg-{version}.dist-info/WHEEL": WHEEL,
    }
    wheel = folder / f"pkg-{version}-py3-none-any.whl"
    wheel.write_bytes(make_wheel(version, files | about))
    return wheel


def sglang_files(version):
    with zipfile.ZipFile(release_file(f"sglang=={version}")) as archive:
        names = [name for name in archive.namelist() if not any(part in name for part in UNUSED)]
        return {name: archive.read(name) for name in names}


def sglang_wheel_in(folder, version):
    """The release's modules, with no requirements."""
    info = f"sglang-{version}.dist-info"
    files = sglang_files(version) | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: sglang\nVersion: {version}\n".encode(),
        f"{info}/WHEEL": WHEEL.encode(),
    }
    rows = [f"{name},{record_hash(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"])
    path = folder / f"sglang-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return path


def pip(venv, command, *arguments, **variables):
    options = ["--isolated", "--disable-pip-version-check", "--python", venv / "bin" / "python"]
    own = {"install": ["--no-index"], "uninstall": ["--yes"]}.get(command, [])
    return run(sys.executable, "-m", "pip", *options, command, *own, *arguments, **variables)


def uv_pip(venv, command, *arguments, **variables):
    """Run `uv pip`. Environments in the same folder share a cache there."""
    options = ["--no-config", "--offline", "--cache-dir", venv.parent / "uv-cache"]
    options += ["--python", venv / "bin" / "python"]
    return run(uv.find_uv_bin(), "pip", command, *options, *arguments, **variables)


def micromamba(root, command, *arguments, **variables):
    """Run micromamba, with its package cache in `root`."""
    program = tools.program("micromamba")
    return run(program, command, "--yes", "--root-prefix", root, *arguments, **variables)


def conda_package(folder, version, files):
    """Build a conda package as `setup.py install` leaves it: with an egg-info and no RECORD."""
    files = files | {f"pkg-{version}-py3.10.egg-info/PKG-INFO": metadata(version)}
    files = {f"lib/python3.10/site-packages/{path}": text for path, text in files.items()}
    index = {"name": "pkg", "version": version, "build": "0", "build_number": 0, "depends": []}
    files |= {"info/files": "\n".join(files), "info/index.json": json.dumps(index)}
    package = folder / f"pkg-{version}-0.tar.bz2"
    with tarfile.open(package, "w:bz2") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return package
