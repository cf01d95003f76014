"""Other packages add to the catalogue."""

import subprocess
import sys

import pytest

import patchkit
from support import FILE, cli, refused, write
from support.index_server import make_wheel

PATCH = """
import pathlib

import patchkit

pathlib.Path(__file__).with_name("was-loaded").touch()
PATCH = patchkit.Patch("third", "Add a field", edits=[patchkit.AddField("pkg.mod:Args", "x = 3")])
"""


def metadata(name, *entries):
    return {
        f"{name}-1.0.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{name}-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        f"{name}-1.0.dist-info/entry_points.txt": "\n".join(["[patchkit.patches]", *entries]),
    }


def test_an_installed_patch_is_listed_and_applied_by_name(tree, tmp_path):
    files = metadata("extra", "third = extra.third:PATCH", "broken = extra.absent:PATCH")
    wheel, site = tmp_path / "extra-1.0-py3-none-any.whl", tmp_path / "site"
    wheel.write_bytes(make_wheel("1.0", {**files, "extra/third.py": PATCH}, package="extra"))
    install = ["install", "-q", "--no-index", "--no-deps", "--target", site, wheel]
    subprocess.run([sys.executable, "-m", "pip", "--isolated", *install], check=True)

    listed = cli("list", PYTHONPATH=site)
    assert "Add a field (pkg)" in listed.stdout
    assert "extra.absent:PATCH of extra does not load: ModuleNotFoundError" in listed.stderr
    cli("apply", "third", "--target", tree, "--verify", "static", PYTHONPATH=site)
    assert "x = 3" in (tree / FILE).read_text()

    (site / "extra/was-loaded").unlink()
    cli("revert", "third", PYTHONPATH=site)
    cli("status", "--target", tree / "pkg", PYTHONPATH=site)
    assert not (site / "extra/was-loaded").exists()


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("both", "good_patch:PATCH", "one and two each add a patch named both"),
        ("exits", "exits_at_import:PATCH", "does not load: SystemExit"),
        ("module", "good_patch", "is not a Patch"),
        ("renamed", "good_patch:PATCH", "gives a patch named third"),
        ("spec-disable", "good_patch:PATCH", "patchkit has a patch of that name"),
    ],
)
def test_a_bad_entry_does_not_break_the_others(tmp_path, monkeypatch, name, value, reason):
    others = ["third = good_patch:PATCH", *["both = good_patch:PATCH"] * (name == "both")]
    write(tmp_path, {"good_patch.py": PATCH, "exits_at_import.py": "raise SystemExit(3)"})
    write(tmp_path, metadata("one", *others) | metadata("two", f"{name} = {value}"))
    monkeypatch.syspath_prepend(tmp_path)
    notes = []

    names = [patch.name for patch in patchkit.catalogue(notes.append)]

    assert (names.count("spec-disable"), names[-1]) == (1, "third")
    assert [reason in note for note in notes] == [True]
    if name != "spec-disable":
        assert reason in refused(patchkit.load_patches, name)
