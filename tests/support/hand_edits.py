"""Trees with hand edits, for the tests of capture."""

import io
import shutil
import zipfile

import patchkit
from support import shape
from support.index_server import make_wheel

MODULE = """\
import os

LIMIT = 8


class Args:
    first: int = 1
    second: int = 2

    def run(self):
        total = self.first
        total += self.second
        return total, os.sep

    def stop(self):
        return None
"""
RELEASE = {
    "pkg/mod.py": MODULE,
    "pkg/spare.py": "def spare():\n    one = 1\n    two = 2\n    three = 3\n    return one, two\n",
    "pkg/old.py": "OLD = True\n",
    "pkg/table.json": '{\n  "block": 16\n}\n',
}


def install(root, version="1.0", files=RELEASE, package="pkg"):
    """As an installer would lay the wheel out. Gives the package's folder."""
    zipfile.ZipFile(io.BytesIO(make_wheel(version, files, package=package))).extractall(root)
    return root / package


def change(file, old, new):
    content = file.read_bytes()
    assert old.encode() in content
    file.write_bytes(content.replace(old.encode(), new.encode(), 1))


def add_field(package):
    change(package / "mod.py", "    second: int = 2\n", "    second: int = 2\n    third: int = 3\n")


def copy_of(package, to):
    return shutil.copytree(package.parent, to, symlinks=True) / package.name


def files_of(package):
    found = (it for it in package.rglob("*") if it.is_file())
    return {it.relative_to(package).as_posix(): it.read_bytes() for it in found}


def code_of(package):
    """Modules as syntax trees, and other files as they are."""
    return {
        path: shape(it) if path.endswith(".py") else it for path, it in files_of(package).items()
    }


def assert_managed(patch, package, pristine):
    """The three promises of managing. `pristine` is what `files_of` gave before any edit."""
    assert [it.state for it in patchkit.status(target=package).patches] == ["applied"]
    again = patchkit.apply(patch, target=package, verify="static")
    assert ([it.outcome for it in again.patches], again.files) == (["already applied"], {})
    patchkit.revert(target=package)
    assert files_of(package) == pristine
