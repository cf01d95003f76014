"""Finishing a port: what fits, the mending, and a new variant in the user's own file."""

import re
import shlex

import pytest

import patchkit
from support import CHECKOUT, cli, code, commit_all, contents, refused, write
from support.hand_edits import MODULE, add_field, assert_managed, change, files_of

PAGE = CHECKOUT / "docs" / "writing-a-patch.md"
RENAMED = MODULE.replace("total", "amount") + "\n\nclass Newer:\n    pass\n"
MINE = code('''
    """Mine.  Laid out my way."""
    from patchkit import AddField, AddModule, Check, Insert, Patch  # all that I need

    mine = Patch( 'mine',
        edits=[AddField("pkg.mod:Args", "third: int = 3", after="second"),
               AddModule("pkg.extra", "EXTRA = 1\\n"),
               Insert("pkg.mod:Args.run", "total += self.third", after="total += self.second")],
        checks=[Check("it imports", "pkg.mod", "pass")])
    # the end''')


@pytest.fixture
def mine(index, tmp_path):
    for version, module in {"1": MODULE, "2": RENAMED}.items():
        index.publish(version, {"pkg/mod.py": module})
    patchkit.add_snapshots("pkg")
    (tmp_path / "mine.py").write_text(MINE)
    return tmp_path / "mine.py"


def scratch(version):
    return patchkit.status(target=f"pkg=={version}").tree.folder


def mend():
    line = "        amount += self.second\n"
    change(scratch(2) / "mod.py", line, line + line.replace("second", "third"))


def variants_chosen(patch):
    return [(it.verdict.outcome, it.verdict.variant) for it in patchkit.matrix(patch).cells]


def test_the_page_s_commands_finish_a_port(mine):
    text = PAGE.read_text().replace("sglang==0.5.14", "pkg==2").replace("sglang==0.5.13", "pkg==1")
    partial, capture, matrix = map(shlex.split, re.findall(r"^   patchkit (.*)", text, re.M))
    pristine = files_of(scratch(2))

    shown = cli(*partial, cwd=mine.parent)
    mend()
    mended = files_of(scratch(2))
    cli(*capture, cwd=mine.parent)

    assert "total += self.second" in shown.stdout + shown.stderr
    assert "2 of 2 passed" in cli(*matrix, cwd=mine.parent).stdout
    assert variants_chosen(mine) == [("applies", "default"), ("applies", "0.5.14")]
    old, new = patchkit.load_patches(mine)[0].variants
    assert new.checks == old.checks
    assert (mine.parent / "mine_files/0.5.14/pkg/extra.py").exists()
    assert files_of(scratch(2)) == mended
    assert_managed(mine, scratch(2), pristine)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_user_s_lines_stay(mine, newline):
    mine.write_bytes(MINE.replace("\n", newline).encode())
    patchkit.apply(mine, target="pkg==2", partial=True)
    mend()

    patchkit.capture(out=mine, target="pkg==2", variant='2 "and" later')

    lines = mine.read_bytes().decode().split(newline)
    assert lines[2:4] == ["from pathlib import Path", "from patchkit import Variant"]
    assert "\n".join(lines[:2] + lines[4:]).startswith(f"{MINE}\n\nmine = mine.with_variant(")
    assert not any("\n" in line for line in lines)


def port(patch, **options):
    return patchkit.capture(**{"out": patch, "target": "pkg==2", "variant": "2"} | options)


def test_an_edit_that_was_not_mended_is_not_dropped(mine):
    second = 'Insert("pkg.mod:Args.stop", "print()", after="gone()"), AddModule('
    mine.write_text(text := MINE.replace("AddModule(", second))
    patchkit.apply(mine, target="pkg==2", partial=True)
    assert refused(port, mine).count("not made: ") == 2

    mend()

    assert refused(port, mine).count("not made: ") == 1
    assert mine.read_text() == text
    change(scratch(2) / "mod.py", "        return None", "        print()\n        return None")
    assert port(mine).variant == "2"


def test_a_port_keeps_the_claims_that_are_still_true(mine):
    claims = 'relies_on=["pkg.mod:Args.first", "pkg.mod:Gone"], checks='
    mine.write_text(MINE.replace("checks=", claims))
    patchkit.apply(mine, target="pkg==2", partial=True)
    mend()

    assert "pkg.mod:Gone" in " ".join(port(mine).notes)
    assert list(patchkit.load_patches(mine)[0].variants[1].relies_on) == ["pkg.mod:Args.first"]


def test_the_edits_that_fit_are_not_dropped(mine):
    add_field(scratch(2))
    mend()

    assert "not in: pkg/extra.py" in refused(port, mine)


@pytest.mark.parametrize("path", ["csrc/kernel.cu", "pkg/table.json"])
def test_an_edit_of_a_file_that_the_tree_lacks_is_not_dropped(mine, path):
    text = MINE.replace("Check,", "Check, ReplaceText,")
    mine.write_text(text.replace("edits=[", f'edits=[ReplaceText("{path}", "1", "2"),'))
    patchkit.apply(mine, target="pkg==2", partial=True)
    mend()

    assert path in refused(port, mine)


def test_two_patches_are_ported_one_at_a_time(mine):
    other = mine.with_name("other.py")
    other.write_text(
        "from patchkit import Insert, Patch\n"
        'PATCH = Patch("other", edits=[Insert("pkg.mod:Args.stop", "print()", after="gone()")])\n'
    )
    patchkit.apply(mine, other, target="pkg==2", partial=True)
    mend()
    assert "other is partly applied here too" in refused(port, mine)

    patchkit.revert("other", target="pkg==2")
    port(mine, manage=True)
    patchkit.apply(other, target="pkg==2", partial=True)
    change(scratch(2) / "mod.py", "        return None", "        print()\n        return None")
    port(other)

    assert "print" not in mine.read_text()
    assert "third" not in other.read_text()


def test_a_port_by_hand_in_a_checkout_takes_no_stray_edit(mine, tmp_path):
    files = {"pkg/__init__.py": "", "pkg/mod.py": RENAMED, "pkg/stray.py": "A = 1\n"}
    root = commit_all(write(tmp_path / "checkout", files))
    line = "        amount += self.second\n"
    change(root / "pkg/mod.py", line, line + line.replace("second", "third"))
    add_field(root / "pkg")
    write(root, {"pkg/extra.py": "EXTRA = 1\n", "pkg/stray.py": "A = 2\n"})

    assert "edited: pkg.stray" in refused(port, mine, target=root)
    assert port(mine, target=root, exclude=["stray.py"]).variant == "2"


def test_where_the_old_variant_still_fits_when_tells_the_releases_apart(mine):
    mine.write_text(re.sub(r"Insert\(.*\)", "", MINE))
    patchkit.apply(mine, target="pkg==2")
    mend()
    port = {"out": mine, "target": "pkg==2", "variant": "2"}

    assert "--when" in refused(patchkit.capture, **port)
    assert "does not have all of" in refused(patchkit.capture, **port, when=["pkg.mod:Absent"])
    patchkit.capture(**port, when=["pkg.mod:Newer"], manage=True)

    assert variants_chosen(mine) == [("applies", "default"), ("applies", "2")]


@pytest.mark.parametrize(
    ("ending", "name", "message"),
    [("\nalias = mine\n", "2", "left as it was"), ("", "default", "already"), ("", " ", "name")],
)
def test_a_port_that_fails_leaves_the_patch_and_the_tree(mine, ending, name, message):
    mine.write_text(MINE + ending)
    patchkit.apply(mine, target="pkg==2", partial=True)
    mend()
    before = contents(mine.parent), contents(scratch(2).parent)

    error = refused(patchkit.capture, out=mine, target="pkg==2", variant=name, manage=True)

    assert message in error
    assert (contents(mine.parent), contents(scratch(2).parent)) == before
