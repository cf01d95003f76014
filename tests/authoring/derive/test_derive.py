"""From two versions of a module to edits."""

import ast
import random
import re
import zipfile

import pytest

from patchkit.host.scripts.import_hook import compile_error
from support import code, edited
from support.deriving import derived_edits


def derived(old, new):
    """The kinds of the edits, which are checked by other means than their own."""
    old, new = (
        version if isinstance(version, bytes) else code(version).encode() for version in (old, new)
    )
    edits = derived_edits(old, new)
    if edits is None:
        return None
    result = edited(old, *edits) if edits else old
    assert ast.dump(ast.parse(result)) == ast.dump(ast.parse(new))
    assert set(re.findall(rb"#.*\S", new)) <= set(re.findall(rb"#.*\S", result))
    return [type(edit).__name__ for edit in edits]


@pytest.mark.parametrize(
    ("old", "new", "kinds"),
    [
        ("import a\n", "import a\nimport b\nfrom c import d\n", "AddImport"),
        ("from a import b, c\n", "from a import c, d\n", "RemoveImport AddImport"),
        ("from a import b\nimport z\n", "from c import b\nimport z\n", "RemoveImport AddImport"),
        ("x = 1\n", "x = 1\n\n\ndef f():\n    pass\n", "AddDefinition"),
        ("class A:\n    a = 1\n", 'class A:\n    a = 1\n    b = 2\n    """Doc."""\n    def f(self): pass\n', "AddField AddMethod"),
        ("def f(a):\n    g(a, k=1)\n", "def f(a, b=0):\n    g(a, k=1, b=b)\n", "AddKeyword AddParameter"),
        ("def f(a):\n    pass\n", "@cached\ndef f(a):\n    pass\n", "Replace"),
        ("def f(a) -> int:\n    g(a)\n", "def f(a) -> str:\n    g(a, 1)\n", "AddItem Replace"),
        ("def f():\n    a()\n    b()\n    c()\n    d()\n", "def f():\n    a()\n    c()\n    b()\n    d()\n", "Remove Insert"),
        ("N = {'a': 1}\n", "N = {'a': 2, 'b': 3}\n", "AddItem ReplaceItem"),
        ("if a:\n    b()\n", "if z:\n    y()\nelif a:\n    b()\nelse:\n    c()\n", "AddBranch AddBranch"),
        ("a()\nb(1)\nc()\n", "a()\ntry:\n    b(1, 2)\nexcept E:\n    pass\nc()\n", "AddItem Wrap"),
        ("a()\nb()\n", "a()\n# why\nb()  # so\n", "Reword"),
        ('def f():\n    """Old.\n\n    Text.\n    """\n', 'def f():\n    """Old.\n    \n  New.\n    """\n', "Reword"),
        ("def f():\n    a()\n", 'def f():\n    a()\n    b("""\n  text\n \n""")\n', "Insert"),
        ("x = f(a,\n      b)\n", "x = f(a, b)\n", ""),
        ("", "x = 1\n", "Insert"),
        ("import os\n\n\ndef f():\n    a()\n", "import os\n\n\ndef f():\n    a()\n    os.sync()\n", "NeedImports Insert"),
    ],
)  # fmt: skip
def test_the_edits_are_those_that_a_person_would_write(old, new, kinds):
    assert derived(old, new) == kinds.split()


def test_code_that_stands_twice_is_told_apart():
    branch = "    if {}:\n        x = 1\n{}        g(x)\n"
    old, new = ("def f():\n" + branch.format("a", "") + branch.format("b", call) for call in ("", "        h()\n"))  # fmt: skip

    assert derived(old, new) == ["Insert"]


def test_a_property_with_a_setter():
    text = "class A:\n    @property\n    def x(self):\n        g()\n\n    @x.setter\n    def x(self, v):\n        g({})\n"

    assert derived(text.format(""), text.format("v")) == ["AddItem"]


def mutated(lines, chance):
    at = chance.randrange(len(lines))
    line, other = lines[at], chance.choice(lines).strip()
    indent = re.match(" *", line)[0]
    lines[at : at + 1] = chance.choice(
        [
            [],
            [line, line],
            [f"{indent}{other}\n", line],
            [f"{indent}# a note\n", line],
            [f"{line.rstrip()}  # a note\n"],
            [f"{indent}if guard:\n", f"    {line}"],
            [f"{indent}elif more:\n", f"{indent}    pass\n", line],
            [f"{indent}extra=1,\n", line],
            [line.replace("(", "(first, ", 1)],
            [line.replace(")", ", last=1)", 1)],
            [line.replace(" and ", " or ", 1).replace("if ", "if ready and ", 1)],
            [re.sub(r"\b[a-z_]{4,}\b(?=\W*$)", "renamed", line)],
        ]
    )


def test_random_changes_to_real_files(sglang_wheel):
    chance, tried = random.Random(4), 0
    with zipfile.ZipFile(sglang_wheel) as archive:
        names = [info.filename for info in archive.infolist() if 1500 < info.file_size < 7000]
        sources = [archive.read(name) for name in chance.sample(sorted(names), 150)]
    for old in sources:
        lines = old.decode().splitlines(keepends=True)
        for _ in range(14):
            mutated(trial := list(lines), chance)
            lines = lines if compile_error("".join(trial).encode()) else trial
        tried += bool(derived(old, "".join(lines).encode()))
    assert tried > 140  # the rest would be changed as exact text


@pytest.mark.parametrize(
    ("added", "kinds"),
    [
        ('p.add_argument("--new", type=int, default=A.new, help="New, in %%.")', "AddArgument"),
        ('p.add_argument("--x", choices=["a", 1]); p.add_argument("--y", default=None)', "AddArgument AddArgument"),
        ('p.add_argument("--new", **options)', "Insert"),
        ('p.add_argument("-n", "--new")', "Insert"),
        ('p.add_argument("--new", help=f"{x}")', "Insert"),
        ('p.add_argument("--new", help="5% more")', "Insert"),
        ('p.add_argument("positional")', "Insert"),
        ('group.add_argument("--new")', "Insert"),
    ],
)  # fmt: skip
def test_an_added_flag_is_an_add_argument_where_that_writes_the_same_call(added, kinds):
    text = 'def f(p):\n    p.add_argument("--a", type=str)\n{}    p.add_argument("--b")\n'
    lines = "".join(f"    {line}\n" for line in added.split("; "))

    assert derived(text.format(""), text.format(lines)) == kinds.split()


UNPACKING = (
    ", ".join(f"self.value_number_{number}" for number in range(5)) + " = worker.get_settings()"
)
LONG_CHECK = f"if self.speculation is None:\n        raise ValueError('{'long ' * 15}')"


@pytest.mark.parametrize(
    ("above", "elsewhere", "anchor"),
    [
        (UNPACKING, "pass", "worker.get_settings(...)"),
        (UNPACKING, "log(worker.get_settings())", None),
        (LONG_CHECK, "pass", "if self.speculation is None: ..."),
        (LONG_CHECK, "if self.speculation is None: stop()", None),
    ],
)
def test_an_anchor_is_short_unless_that_fits_other_code_in_any_branch(above, elsewhere, anchor):
    text = f"def f(self):\n    if rocm:\n        {elsewhere}\n    {above}\n{{}}    run()\n"

    [edit] = derived_edits(text.format("").encode(), text.format("    new()\n").encode())

    assert edit.after == anchor if anchor else len(edit.after) > 80


def test_a_long_item_and_a_docstring_are_not_quoted_as_neighbours():
    text = f'CASES = [Case("first_of_the_cases", "{"x" * 80}"), {{}}last]\n'
    [edit] = derived_edits(text.format("").encode(), text.format("new, ").encode())
    assert edit.after == 'Case("first_of_the_cases", ...)'

    old, new = (f'def f():\n    """Doc."""\n{line}    run()\n' for line in ("    warm_up()\n", ""))
    [edit] = derived_edits(old.encode(), new.encode())
    assert (edit.leaves, edit.at) == ("run(...)", "start")
    assert edited(new, edit) == new
