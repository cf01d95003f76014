"""The formats that git, diff and mail programs write all give the same files."""

import random
import re
import shutil
import subprocess
from contextlib import suppress
from email.message import EmailMessage

import pytest

import patchkit
from patchkit.authoring.diffs.reading import read_changes
from patchkit.host.tree.tree import Tree
from support import commit_all, contents, git, refused, write

MODULE = "def total():\n" + "".join(f"    n{number} = {number}\n" for number in range(30))
CHANGED = MODULE.replace("= 2\n", "= 20\n").replace("= 25\n", "= 250\n    name = 'é'\n")
EXPECTED = {"pkg/a.py": CHANGED.encode(), "pkg/b.py": b"B = 2\n"}


@pytest.fixture
def root(tmp_path):
    files = {"pkg/__init__.py": "", "pkg/a.py": MODULE, "pkg/b.py": "B = 1\n"}
    return commit_all(write(tmp_path / "root", files))


@pytest.fixture
def work(root):
    copy = shutil.copytree(root, root.with_name("work"))
    return commit_all(write(copy, {"pkg/a.py": CHANGED, "pkg/b.py": "B = 2\n"}))


@pytest.fixture
def read(root):
    def read(diff, **options):
        data = diff.encode() if isinstance(diff, str) else diff
        return {file.path: file.new for file in read_changes(data, Tree(root / "pkg"), **options)}

    return read


def format_patch(work, *options):
    return git(work, "format-patch", "-1", "--stdout", *options)


def run_diff(folder, *options):
    command = ["diff", *options, "root/pkg", "work/pkg"]
    return subprocess.run(command, cwd=folder, capture_output=True).stdout


@pytest.mark.parametrize(
    "option", ["--attach", "--inline", "--no-signature", "--interdiff=HEAD~1", "--stat=20"]
)
@pytest.mark.parametrize("cover_letter", ["--cover-letter", "--no-cover-letter"])
def test_a_mail_from_git(work, read, option, cover_letter):
    assert read(format_patch(work, option, cover_letter)) == EXPECTED


@pytest.mark.parametrize("encoding", ["base64", "quoted-printable"])
@pytest.mark.parametrize("attached", [True, False])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_an_encoded_mail(work, read, encoding, attached, newline):
    mail, diff = EmailMessage(), git(work, "diff", "HEAD~1")
    mail["Subject"] = "[PATCH] Count more"
    mail.set_content("See below.\n" if attached else diff, cte=encoding)
    if attached:
        mail.add_alternative("<pre>\n@@ -1 +1 @@</pre>", subtype="html")
        mail.add_attachment(diff, filename="fix.patch", cte=encoding)

    assert read(mail.as_bytes().replace(b"\n", newline)) == EXPECTED


def test_a_mail_that_is_cut_at_any_line_is_whole_or_refused(work, read):
    mail = format_patch(work)
    for line_end in re.finditer("\n", mail):
        with suppress(patchkit.PatchkitError):
            assert read(mail[: line_end.end()]) == EXPECTED


def test_a_mail_that_was_shortened_on_purpose(work, read):
    message, first, second = re.split("(?m)^(?=diff --git)", format_patch(work, "--no-signature"))

    assert list(read(message + second)) == ["pkg/b.py"]
    assert list(read(message + first + "-- \n2.39.5\n")) == ["pkg/a.py"]
    assert "the diffstat says `2 files changed" in refused(read, message + first)
    assert list(read(message + first, recount=True)) == ["pkg/a.py"]


@pytest.mark.parametrize("seed", range(8))
def test_a_context_diff_gives_what_a_unified_one_gives(root, work, read, seed):
    chance = random.Random(seed)
    lines = MODULE.splitlines(True)
    for index in chance.sample(range(len(lines)), 5):
        lines[index] = chance.choice(["", "other\n", lines[index] + "\nadded\n"])
    (work / "pkg/a.py").write_text("".join(lines).removesuffix(chance.choice(["", "\n"])))
    write(work, {"pkg/new.py": "NEW = 1\n"})
    (work / "pkg/b.py").unlink()

    context = run_diff(root.parent, "-rN", f"-C{1 + seed % 3}")

    assert read(context) == read(run_diff(root.parent, "-ruN"))
    assert "cut off" in refused(read, context.removesuffix(b"+ NEW = 1\n"))


def test_an_indented_diff_among_text(work, read):
    indented = re.sub("(?m)^", "    ", git(work, "diff", "HEAD~1"))

    assert read(f"Try this:\n\n{indented}\nIt works for me.\n") == EXPECTED


def test_a_diff_that_is_only_partly_indented_is_refused(work, read):
    _, first, second = re.split("(?m)^(?=diff --git)", git(work, "diff", "HEAD~1"))

    assert "indented" in refused(read, re.sub("(?m)^(?=.)", "  ", first) + second)


def test_context_lines_whose_spaces_became_tabs(work, read):
    assert read(re.sub("(?m)^    ", "\t", git(work, "diff", "HEAD~1"))) == EXPECTED


def test_tabs_in_a_makefile(root, read):
    (root / "pkg/Makefile").write_text("all:\n\tone\n\ttwo\n")
    diff = "--- a/pkg/Makefile\n+++ b/pkg/Makefile\n@@ -1,3 +1,3 @@\n all:\n\tone\n-\ttwo\n+\tsix\n"

    assert read(diff) == {"pkg/Makefile": b"all:\n\tone\n\tsix\n"}
    assert "differ in tabs and spaces" in refused(read, diff.expandtabs())


@pytest.fixture
def binary_diff(root, work):
    data = random.Random(0).randbytes(70_000) + b"\0"
    for folder in (root, work):
        (folder / "pkg/table.bin").write_bytes(data)
        (folder / "pkg/gone.bin").write_bytes(b"\0gone")
        commit_all(folder)
    (work / "pkg/table.bin").write_bytes(data[:300] + b"changed" + data[310:])
    (work / "pkg/gone.bin").unlink()
    (work / "pkg/new.bin").write_bytes(bytes(range(256)))
    file = root.with_name("fix.patch")
    file.write_text(format_patch(commit_all(work)))
    assert "\ndelta " in file.read_text()
    return file


def test_binary_files_are_added_changed_removed_and_reverted(root, work, binary_diff):
    before = contents(root)

    patchkit.apply(binary_diff, target=root)

    assert {file.name: file.read_bytes() for file in root.glob("pkg/*.bin")} == {
        file.name: file.read_bytes() for file in work.glob("pkg/*.bin")
    }
    patchkit.revert(target=root)
    assert contents(root) == before
    assert patchkit.apply(binary_diff, target=work).patches[0].outcome == "already there"


@pytest.mark.parametrize("name", ["table.bin", "gone.bin"])
def test_a_binary_hunk_needs_its_exact_base(root, read, binary_diff, name):
    (root / "pkg" / name).write_bytes(b"\0other")

    assert f"{name}: the file is not the one" in refused(read, binary_diff.read_text())


def test_damaged_binary_data_gives_the_right_files_or_an_error(read, binary_diff):
    diff, chance = binary_diff.read_text(), random.Random(0)
    expected = read(diff)
    data_lines = [match.span(1) for match in re.finditer(r"(?:literal|delta) \d+\n(.*)", diff)]
    for start, end in data_lines * 20:
        at = chance.randrange(start, end)
        with suppress(patchkit.PatchkitError):
            assert read(diff[:at] + chance.choice(["", "A", "~", " "]) + diff[at + 1 :]) == expected
    assert "larger than" in refused(read, re.sub(r"literal \d+", "literal 999999999", diff))
