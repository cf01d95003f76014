"""The parsers of addresses, paths, diffs and RECORD, on seeded random input.

`--hypothesis-profile long` tries a hundred times as many.
"""

import keyword
import os
from contextlib import suppress
from pathlib import Path, PurePosixPath

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import patchkit
from patchkit import AddFile, AddModule, MoveFile, PatchkitError, RemoveFile, ReplaceText
from patchkit.authoring.diffs.reading import DiffFile, read_changes
from patchkit.edits.files import require_plain
from patchkit.host.folders import user_cache
from patchkit.host.store.state_dir import digest
from patchkit.host.tree.tree import Tree
from patchkit.linediff import hunks
from patchkit.plan.planner import plan
from patchkit.snapshots.cache import Corrupt, Manifest
from patchkit.syntax.address import Address
from patchkit.workspace import Workspace
from support import FILE, commit_all, contents, git, refused, write


def joined(pieces, empty, most):
    return st.lists(pieces, max_size=most).map(empty.join)


AWKWARD = ["..", ".", "/", "\\", ":", " ", "\0", "\n", "~", "\udcff", "\uff0f", "é", "x" * 300]
WORDS = st.sampled_from(["pkg", "mod", "py", "__init__", ".git", *keyword.kwlist[:3], *AWKWARD])
NAMES = joined(WORDS | st.text(max_size=2), "", 7)
PATHS = joined(WORDS, "/", 4).flatmap(
    lambda name: st.sampled_from([name, f"pkg/{name}", f"pkg/{name}.py"])
)


def stays_in(folder, path):
    return Path(os.path.normpath(folder / path)).is_relative_to(folder)


@given(NAMES | joined(WORDS, ".", 3) | st.builds("{}:{}".format, *[joined(WORDS, ".", 2)] * 2))
def test_an_address_is_refused_or_names_a_file_of_its_package(text):
    try:
        address = Address.parse(text)
    except PatchkitError:
        return
    tree = Tree(Path("/nonexistent", address.package[:100]))

    assert str(address) == text
    assert stays_in(tree.root / address.package, tree.path_of(address.module))


@pytest.mark.parametrize("address", [None, 1, b"pkg.mod", Path("pkg/mod.py")])
def test_an_address_that_is_no_string_is_refused(address):
    assert "is not an address" in refused(patchkit.AddImport, address, "import os")


def test_two_addresses_of_one_file_both_count():
    workspace = Workspace(Tree(Path("/nonexistent/pkg")))
    workspace["pkg/__init__.py"] = b"a = 1\nb = 2\n"
    edits = [patchkit.Replace("pkg", "1", "3"), patchkit.Replace("pkg.__init__", "2", "4")]

    plan(patchkit.Patch("both", edits=edits), workspace)

    assert workspace["pkg/__init__.py"] == b"a = 3\nb = 4\n"


@given(PATHS | NAMES)
def test_an_edits_path_is_refused_or_stays_in_the_tree(path):
    try:
        require_plain(path)
    except PatchkitError:
        return

    assert stays_in(Path("/tree"), path)
    assert ".git" not in PurePosixPath(path).parts


@pytest.mark.parametrize(
    "edit",
    [
        AddFile("pkg/link/new.txt", "x"),
        AddModule("pkg.link.new", "x = 1\n"),
        patchkit.AddImport("pkg.link.held", "import os"),
        ReplaceText("pkg/link/held.py", "1", "2"),
        RemoveFile("pkg/link/held.py", digest(b"a = 1\n")),
        MoveFile("pkg/link/held.py", "pkg/here.py"),
        MoveFile("pkg/other.py", "pkg/link/there.py"),
    ],
    ids=lambda edit: edit.describe(),
)
def test_no_edit_follows_a_linked_folder_out_of_the_tree(tree, tmp_path, edit):
    (tree / "pkg/link").symlink_to(write(tmp_path / "outside", {"held.py": "a = 1\n"}))
    before = contents(tmp_path)

    refused(patchkit.apply, patchkit.Patch("out", edits=[edit]), target=tree, verify="static")

    assert contents(tmp_path) == before


@given(st.lists(st.builds("{},sha256=x,1\n".format, PATHS) | NAMES, max_size=4))
def test_a_record_is_refused_or_stays_in_the_package(rows):
    content = "".join(["pkg/a.py,,\n", *rows]).encode(errors="surrogateescape")
    try:
        paths = [*(manifest := Manifest("pkg", content)).sources, *manifest.folders]
    except Corrupt:
        return

    assert all(stays_in(Path("/cache/pkg"), f"../{path}") for path in paths)


@pytest.mark.parametrize("name", ["..", ".", "\udcff"])
def test_a_commit_with_such_a_folder_is_refused(tree, tmp_path, name):
    def folder(*rows):
        return git(tree, "mktree", input=os.fsencode("".join(rows))).strip()

    inner = git(commit_all(tree), "rev-parse", "HEAD:pkg").strip()
    listed = git(tree, "ls-tree", "HEAD:pkg")
    package = folder(listed, f"040000 tree {inner}\t{name}\n")
    top = folder(f"040000 tree {package}\tpkg\n")
    commit = git(tree, "commit-tree", "-m", "odd", top).strip()

    assert "cannot read" in refused(patchkit.add_git_snapshot, commit, tree)
    assert not [path for path in user_cache().rglob("*") if path.is_file()]


def test_a_link_in_a_commit_is_not_taken(tree, tmp_path):
    (tmp_path / "secret.py").write_text("a = 1\n")
    (tree / "pkg/link.py").symlink_to(tmp_path / "secret.py")

    added = patchkit.add_git_snapshot("HEAD", commit_all(tree))

    folder = patchkit.status(target=str(added.pin)).tree.folder
    assert sorted(file.name for file in folder.iterdir()) == ["__init__.py", "mod.py", "other.py"]


BYTES = st.binary(max_size=4)
DIFF_PATHS = st.one_of(
    st.sampled_from([b"a/pkg/mod.py", b"b/pkg/mod.py", b"/dev/null", b"b/pkg/new.py", b"mod.py"]),
    st.sampled_from([b'"b/pkg/\\056\\056/\\056\\056/x"', b"b/pkg/link/x", b"../outside/x", b'"']),
    PATHS.map(os.fsencode),
)
NUMBERS = st.sampled_from([b"1", b"1,2", b"2,1", b"0,0", b"1,0", b"999999999", b"", b"9" * 12])
HUNK = st.builds(
    lambda old, new, lines: b"@@ -%b +%b @@\n%b" % (old, new, b"".join(lines)),
    NUMBERS,
    NUMBERS,
    st.lists(
        st.sampled_from([b" a\n", b"-a\n", b"-b\n", b" b\n", b"+c\n", b"\n", b"\\ No\n", b"+\r\n"]),
        max_size=4,
    ),
)
SUBJECTS = [
    b"=?",
    b"?=",
    b"utf-8",
    b"utf-16",
    b"rot13",
    b"?q?",
    b"?b?",
    b"=FF",
    b"*",
    b"\r",
    b"\xff",
]
DIFF_PIECES = st.one_of(
    st.builds(lambda *parts: b"--- %b\n+++ %b\n%b" % parts, DIFF_PATHS, DIFF_PATHS, HUNK),
    st.builds(lambda *parts: b"diff --git %b %b\n" % parts, DIFF_PATHS, DIFF_PATHS),
    st.builds(
        lambda verb, old, new: b"diff --git a b\n%b from %b\n%b to %b\n" % (verb, old, verb, new),
        st.sampled_from([b"rename", b"copy"]),
        st.just(b"pkg/mod.py") | DIFF_PATHS,
        DIFF_PATHS,
    ),
    HUNK,
    st.sampled_from(
        [
            *(b"new file mode 100644\n", b"deleted file mode 100644\n", b"new mode \n"),
            *(b"index 0000..e69de29\n", b"index 1..2 120000\n", b"GIT binary patch\n", b"---\n"),
            *(b"-- \n2.1\n", b"Only in a/b: c.pyc\n", b"\xff\xfe", b"@@\n", b"@@@ -1\n", b"1c1\n"),
        ]
    ),
    joined(st.sampled_from(SUBJECTS) | BYTES, b"", 8).map(b"Subject: %b\n---\n".__mod__),
    BYTES,
)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    files = {"tree/pkg/__init__.py": "", "tree/pkg/mod.py": "a\nb\n", "tree/setup.py": ""}
    top = write(tmp_path_factory.mktemp("fuzz"), {**files, "outside/x": "a\nb\nsecret\n"})
    (top / "tree/pkg/link").symlink_to(top / "outside")
    return top / "tree"


@example(diff=b"--- a/pkg/new.py\n+++ /\n@@ -1 +1 @@\n-a\n+b\n")
@example(diff=b"--- /dev/null\n+++ b/pkg/mod.py\n@@ -1 +1 @@\n-a\n")
@given(diff=joined(DIFF_PIECES, b"", 3))
def test_a_diff_is_refused_or_reads_and_changes_the_tree_alone(repository, diff):
    try:
        changes = read_changes(diff, Tree(repository / "pkg"))
    except PatchkitError:
        return

    for change in changes:
        assert b"secret" not in (change.old or b"") + (change.new or b"")
        for path in filter(None, (change.path, change.moved_from)):
            assert (repository / path).resolve().is_relative_to(repository)


@given(joined(DIFF_PIECES, b"", 6))
def test_a_diffs_hunks_hold_only_its_own_lines(diff):
    with suppress(PatchkitError):
        for section in DiffFile.read(diff, "a.diff").parsed.sections:
            for sign, text in (line for hunk in section.hunks for line in hunk.lines):
                assert sign in b" +-"
                assert text.rstrip(b"\r\n") in diff or diff.startswith(b"\xff\xfe")


@given(st.randoms(use_true_random=True), st.sampled_from([3, 100, 10_000]))
def test_the_hunks_of_two_long_texts_make_the_second(chance, kinds):
    old = [f"{chance.randrange(kinds)}\n" for _ in range(300)]
    new = list(old)
    for _ in range(6):
        at, source = chance.randrange(300), chance.randrange(300)
        new[at : at + chance.randrange(9)] = old[source : source + chance.randrange(9)]
    made = list(old)

    for hunk in reversed(hunks(old, new)):
        made[hunk.old.start : hunk.old.stop] = new[hunk.new.start : hunk.new.stop]

    assert made == new


@pytest.mark.parametrize("head", [b"# coding: rot13\n", b"# coding: utf-16\n", b"# coding: no\n"])
def test_a_module_in_no_usable_encoding_is_refused(tree, head):
    (tree / FILE).write_bytes(head + b"a = 1\n")
    patch = patchkit.Patch("one", edits=[patchkit.Replace("pkg.mod", "1", "2")])

    assert "already broken" in refused(patchkit.apply, patch, target=tree, verify="static")
