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
    """Unpack a wheel as an installer would, and return the package's folder."""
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
    found = (path for path in package.rglob("*") if path.is_file())
    return {file.relative_to(package).as_posix(): file.read_bytes() for file in found}


def code_of(package):
    """Modules as syntax trees, and other files as they are."""
    return {
        path: shape(content) if path.endswith(".py") else content
        for path, content in files_of(package).items()
    }


def assert_managed(patch, package, pristine):
    """Check that the patch is applied, applies again as a no-op, and reverts to `pristine`."""
    assert [patch.state for patch in patchkit.status(target=package).patches] == ["applied"]
    again = patchkit.apply(patch, target=package, verify="static")
    assert ([patch.outcome for patch in again.patches], again.files) == (["already applied"], {})
    patchkit.revert(target=package)
    assert files_of(package) == pristine
