"""RECORD in the forms that the specification of installed projects allows, and git in a hook."""

import base64
import csv
import hashlib
import io

import pytest

import patchkit
from patchkit.host import git as asking_git
from patchkit.snapshots.cache import Corrupt, Manifest
from support import commit_all, contents, git, write

FILES = {"pkg/__init__.py": "", "pkg/a,b.py": "", "pkg/value.py": "VALUE = 1\n"}


def record(algorithm, **dialect):
    text = io.StringIO()
    for path, content in {**FILES, "../../bin/tool": ""}.items():
        digest = base64.urlsafe_b64encode(hashlib.new(algorithm, content.encode()).digest())
        row = path, f"{algorithm}={digest.decode().rstrip('=')}", len(content)
        csv.writer(text, **dialect).writerow(row)
    return text.getvalue()


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("algorithm", ["sha256", "sha512", "blake2b"])
def test_an_install_is_known_and_its_files_are_pristine(tmp_path, algorithm, quoting):
    listed = record(algorithm, quoting=quoting)
    site = write(tmp_path / "site", {**FILES, "pkg-1.0.dist-info/RECORD": listed})
    before, patch = (
        contents(site),
        patchkit.Patch("a", edits=[patchkit.AddModule("pkg.new", "X=1")]),
    )

    tree = patchkit.apply(patch, target=site, verify="static").tree

    assert tree.version == "1.0"
    assert tree.is_as_shipped("pkg/value.py", b"VALUE = 1\n")
    assert not tree.is_as_shipped("pkg/value.py", b"VALUE = 2\n")
    assert "pkg/new.py" in (site / "pkg-1.0.dist-info/RECORD").read_text()
    patchkit.revert(target=site)
    assert contents(site) == before


def test_a_wheel_may_have_a_stronger_hash():
    manifest = Manifest("pkg", record("sha384").encode())

    assert manifest.checked("pkg/value.py", b"VALUE = 1\n")
    with pytest.raises(Corrupt):
        manifest.checked("pkg/value.py", b"")


def test_the_repository_of_a_calling_hook_is_not_asked(tmp_path, monkeypatch):
    root, other = (commit_all(write(tmp_path / name, {name: ""})) for name in ("root", "other"))
    git(root, "tag", "v1.0")
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))

    assert asking_git.describe(root) == "1.0"
