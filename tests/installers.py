"""The real pip, uv and micromamba, and packages for them that need no index."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import uv

from index_server import make_wheel

CACHE = Path(__file__).parents[1] / ".cache"
MICROMAMBA = shutil.which("micromamba")  # before the tests narrow PATH
WHEEL = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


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


def pip(venv, command, *arguments, **variables):
    options = ["--isolated", "--disable-pip-version-check", "--python", venv / "bin" / "python"]
    own = {"install": ["--no-index"], "uninstall": ["--yes"]}.get(command, [])
    return run(sys.executable, "-m", "pip", *options, command, *own, *arguments, **variables)


def uv_pip(venv, command, *arguments, **variables):
    """Environments of one folder share the cache `uv-cache` there."""
    options = ["--no-config", "--offline", "--cache-dir", venv.parent / "uv-cache"]
    options += ["--python", venv / "bin" / "python"]
    return run(uv.find_uv_bin(), "pip", command, *options, *arguments, **variables)


def conda_python():
    """An environment with conda-forge's Python 3.10, made once. Tests change only copies of it."""
    return conda_environment("python3.10", "python=3.10")


def conda_git():
    """The folder of a git that has reftables."""
    return conda_environment("git", "git>=2.45") / "bin"


def conda_environment(name, requirement):
    prefix = CACHE / f"conda-{name}"
    if not (prefix / "made").exists():
        shutil.rmtree(prefix, ignore_errors=True)
        channel = ["--override-channels", "--channel", "conda-forge"]
        micromamba(CACHE / "conda-root", "create", "--prefix", prefix, *channel, requirement)
        (prefix / "made").touch()
    return prefix


def micromamba(root, command, *arguments, **variables):
    """`root` gets the package cache."""
    assert MICROMAMBA, "install micromamba"
    return run(MICROMAMBA, command, "--yes", "--root-prefix", root, *arguments, **variables)


def conda_package(folder, version, files):
    """As conda-build leaves what `setup.py install` made: with an egg-info, and no RECORD."""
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
