"""Checking only what a change affects finds what checking whole modules finds."""

import random
from collections import Counter

import pytest

from patchkit.host.scripts.import_hook import compile_error
from patchkit.host.tree.tree import Tree
from patchkit.syntax.outline import Outline
from patchkit.verify import static
from patchkit.verify.comparison import compare
from patchkit.verify.cycles import find_cycles
from patchkit.verify.usage import usage_faults
from patchkit.workspace import Workspace
from support import FILE, careless, code, write


def reports(tree, path, content):
    workspace = Workspace(tree)
    workspace[path] = content
    comparison = static.compare(path, workspace)
    local = [path] if comparison and comparison.is_local else []
    return {
        "names": sorted(problem.cause for problem in static.name_problems(workspace)),
        "usage": sorted(usage_faults(workspace, local)),
        "cycles": find_cycles(workspace, tree, local),
    }


def test_random_edits_of_real_modules(sglang, tmp_path, monkeypatch):
    managers = sglang / "python/sglang/srt/managers"
    texts = {
        f"sglang/srt/managers/{name}.py": (managers / f"{name}.py").read_text()
        for name in ("scheduler_input_blocker", "session_controller", "overlap_utils")
    }
    write(tmp_path / "few", {"sglang/__init__.py": "", **texts})
    chance, tree, seen = random.Random(2), Tree(tmp_path / "few/sglang"), Counter()
    for _ in range(200):
        path = chance.choice(list(texts))
        content = careless.edit(texts[path], chance, list(map(tree.module_of, texts))).encode()
        if compile_error(content):
            continue
        quick = reports(tree, path, content)
        with monkeypatch.context() as whole:
            whole.setattr(static, "compare", lambda *_, **__: None)
            whole.setattr(Outline, "parse", lambda _: None)
            assert quick == reports(tree, path, content), content.decode()
        seen.update(kind for kind in ("names", "usage") if quick[kind])
    assert seen["names"] > 30
    assert seen["usage"] > 10


def changed(tree, before, old, new):
    write(tree, {FILE: before})
    workspace = Workspace(Tree(tree / "pkg"))
    assert old in code(before)
    workspace[FILE] = code(before).replace(old, new, 1).encode()
    return workspace


FAR_APART = """
    from __future__ import annotations
    import file

    def set_up():
        global flag
        flag = 1

    class A:
        early: Late
        print(size := 1)

        def run(self):
            print(file, flag, known_before)
            self.count = 1
            return 0

    class Late: ...
"""


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("from __future__ import annotations", "", "Late is undefined"),
        ("import file", "import other", "file is undefined"),
        ("global flag", "pass", "flag is undefined"),
        ("return 0", "file = 1", "file is undefined"),
        ("return 0", "import file", "file is used above the import"),
        ("return 0", "return known_before", "known_before is undefined"),
        ("return 0", "return (", "cannot be checked"),
        ("return 0", "return 0 0", "cannot be checked"),
        ("return 0", "return flag", None),
        ("    def run", "    twice = size * 2\n    def run", None),
        ("class Late: ...", "class Late: pass", None),
    ],
)
@pytest.mark.parametrize("spelling", ["file", "\N{LATIN SMALL LIGATURE FI}le"])
def test_a_change_reaches_the_code_that_has_its_names(tree, old, new, cause, spelling):
    before = FAR_APART.replace("print(file", f"print({spelling}")

    causes = [problem.cause for problem in static.name_problems(changed(tree, before, old, new))]

    assert [cause in found for found in causes] == ([True] if cause else [])


@pytest.mark.parametrize(
    ("old", "new", "is_local"),
    [
        ("return 0", "return 1", True),
        ("self.count = 1", "if flag:\n            self.count = 2", True),
        ("self.count = 1", "self.count += 1", False),
        ("return 0", "global other", False),
        ("run(self)", "run(self, more)", False),
        ("flag = 1", "flag = 2", False),  # an import may call this function
    ],
)
def test_a_change_is_local_if_no_other_module_can_tell(tree, old, new, is_local):
    assert compare(FILE, changed(tree, FAR_APART, old, new)).is_local == is_local


@pytest.mark.parametrize(
    ("path", "use"),
    [
        ("pkg/user.py", "from pkg.tools import make"),
        ("pkg/user.py", "from .tools import make"),
        ("pkg/tools/deep/user.py", "from .. import make"),
        ("pkg/user.py", "from pkg.aliases import kit\nkit.make()"),
    ],
)
def test_a_lost_name_is_followed_to_its_users_and_not_to_its_namesakes(
    tree, monkeypatch, path, use
):
    files = {
        "pkg/tools/__init__.py": "def make(): ...",
        "pkg/aliases.py": "import pkg.tools as kit",
        "pkg/namesake.py": "def make(): ...\nmake()",
    }
    write(tree, files | {path: use})
    workspace = Workspace(Tree(tree / "pkg"))
    workspace["pkg/tools/__init__.py"] = b""
    parsed, parse = [], Outline.parse
    monkeypatch.setattr(Outline, "parse", lambda data: parsed.append(data) or parse(data))

    places = [problem.place for problem in static.name_problems(workspace)]
    places += [place for place, _ in usage_faults(workspace)]

    assert [path in place for place in places] == [True]
    assert workspace[path] in parsed
    assert workspace["pkg/namesake.py"] not in parsed


def test_an_unchanged_function_still_sets_its_nonlocal_name(tree):
    before = """
        def outer():
            count: int
            def inner():
                nonlocal count
                count = 1
            inner()
            return 0
    """

    assert static.name_problems(changed(tree, before, "return 0", "return count")) == []


def test_the_calls_of_a_function_that_moves_into_its_caller_are_checked(tree):
    before = "def make(size): ...\ndef run():\n    print()\n    make(1)\n"
    moved = "def run():\n    def make(): ...\n"

    [(_, fault)] = usage_faults(changed(tree, before, "def make(size): ...\ndef run():\n", moved))

    assert "run.make is given 1 positional argument" in fault.what
