"""Patches that share a parse get the results and refusals of patches that parse for themselves."""

import random
import zipfile
from collections import Counter
from pathlib import Path
from unittest import mock

import patchkit
from patchkit.plan.planner import plan
from patchkit.syntax import versions
from patchkit.workspace import Workspace
from support import FILE, edited, own_bytes
from support.deriving import derived_edits

MODULES = 4


def random_patches(module, chance):
    """Patches that are all made for the same text, so that many get in each other's way."""
    patches = []
    for number in range(12):
        cases = own_bytes.Places(module, random.Random(chance.randrange(10))).cases()
        edits = [case.edit for case in chance.sample(cases, min(len(cases), chance.randint(1, 3)))]
        if chance.random() < 0.3:  # as `import` writes them, with their guards
            edits = derived_edits(module, edited(module, *edits)) or edits
        patches.append(patchkit.Patch(f"p{number}", edits=edits, follow_moves=True))
    return patches


def outcomes(module, patches):
    workspace = Workspace(patchkit.Tree(Path("/nonexistent/pkg")), {FILE: module})
    for patch in patches:
        try:
            planned = plan(patch, workspace)
        except patchkit.PatchkitError as error:
            yield "refused", error.problems, workspace[FILE]
        else:
            yield "applied" if planned.record.changes else "there", planned, workspace[FILE]


def test_a_series_is_planned_as_with_a_full_parse_of_each_version(sglang_wheel):
    chance, kinds = random.Random(0), Counter()
    with zipfile.ZipFile(sglang_wheel) as archive:
        files = [file for file in archive.infolist() if 5_000 < file.file_size < 20_000]
        names = sorted(file.filename for file in files if file.filename.endswith(".py"))
        modules = [archive.read(name) for name in chance.sample(names, MODULES)]
    for module in modules:
        patches = random_patches(module, chance)
        with mock.patch.object(versions._Update, "tree_of", return_value=None):
            expected = list(outcomes(module, patches))
        assert list(outcomes(module, patches)) == expected
        kinds.update(kind for kind, *_ in expected)
    assert len(kinds) == 3, kinds
