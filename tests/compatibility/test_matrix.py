"""The matrix, on small releases of an index that the tests set up."""

import os
import shutil
import socket
import tempfile
import time
from xml.etree import ElementTree

import libcst as cst
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import patchkit
from patchkit import (
    AddField,
    AddModule,
    Cell,
    Insert,
    Matrix,
    Patch,
    Problem,
    Remove,
    Transform,
    Verdict,
)
from patchkit.api import matrix as cell
from patchkit.host.folders import user_cache, user_state
from support import cli, cli_json, contents, refused, write
from support.index_server import MODULE

RENAMED = {"pkg/mod.py": MODULE.replace("first", "former")}
FIELD = AddField("pkg.mod:Args", "second = 2", after="first")
PATCH_FILE = f"""
from patchkit import *
PATCH = Patch(NAME, edits=[{FIELD!r}], evidence=[Evidence(["pkg==1.9"], "a CPU", [])])
"""


@pytest.fixture
def releases(index):
    """The anchor `first` is gone from 1.11."""
    user = {"pkg/deep/user.py": "from pkg.mod import LIMIT\n", "pkg/mod.py": f"LIMIT = 1\n{MODULE}"}
    for version, files in {"1.9": user, "1.10": {}, "1.11": RENAMED, "1.12": RENAMED}.items():
        index.publish(version, files)
    patchkit.add_snapshots("pkg")
    return index


@pytest.fixture
def patch_file(tmp_path):
    return write(tmp_path, {"mine.py": PATCH_FILE.replace("NAME", "'mine'")}) / "mine.py"


def verdict_of(*edits, **options):
    [only] = patchkit.matrix(Patch("test", edits=edits), releases="pkg==1.9", **options).cells
    return only.verdict


def test_a_break_names_the_first_release_and_the_anchor(releases, patch_file, tmp_path):
    markdown, junit = tmp_path / "reports/matrix.md", tmp_path / "junit.xml"

    shown = cli("matrix", patch_file, "--markdown", markdown, "--junit", junit, expect=1).stdout

    assert [line.split(None, 1) for line in shown.splitlines()[:5]] == [
        ["pkg", "mine"],
        ["1.9", "applies, has run"],
        ["1.10", "applies"],
        ["1.11", "breaks"],
        ["1.12", "breaks"],
    ]
    for report in (shown, markdown.read_text()):
        assert "mine first breaks on pkg 1.11 (apply), and on 1 more up to 1.12" in report
        assert "at: pkg/mod.py:2" in report
        assert "sought: first" in report
    assert "| mine | pkg 1.9 to 1.10 | default | applies (2) | 1.9 |" in markdown.read_text()
    suites = ElementTree.parse(junit).getroot()
    assert (suites.get("tests"), suites.get("failures")) == ("4", "2")
    assert "sought: first" in suites.find(".//testcase[@name='pkg==1.11']/failure").text


def test_ranges_choose_the_releases_and_the_users_trees_stay(releases, patch_file):
    patchkit.apply(patch_file, target="pkg==1.9")
    before = contents(user_cache()), contents(user_state())
    releases.requests.clear()

    result = cli_json("matrix", patch_file, "-r", "pkg<1.10", "-r", "pkg==1.10")

    assert [
        (cell["release"], cell["outcome"], cell["ran_on_engine"]) for cell in result["cells"]
    ] == [
        ("pkg==1.9", "applies", True),
        ("pkg==1.10", "applies", False),
    ]
    assert (contents(user_cache()), contents(user_state())) == before
    assert not releases.requests


def test_many_patches_fit_80_columns(releases, tmp_path):
    names = [f"patch-with-a-long-name-{number}" for number in range(5)] + ["x" * 90]
    write(
        tmp_path / "all", {f"{name}.py": PATCH_FILE.replace("NAME", repr(name)) for name in names}
    )

    shown = cli("matrix", tmp_path / "all", "-r", "pkg==1.10", COLUMNS=80).stdout

    assert max(map(len, shown.splitlines())) <= 80
    assert shown.count("applies") == 6


def test_latest_tries_newer_releases_and_pins_nothing(releases, patch_file):
    arguments = "matrix", patch_file, "--latest", "-r", "pkg>1.12"
    assert "newer than the lock: none" in cli(*arguments).stderr
    assert "neither pinned nor" in cli(*arguments, "-r", "pkg==1.13", expect=1).stderr
    releases.publish("1.13")
    releases.publish("1.14", RENAMED)
    releases.publish("1.15rc1")
    before = contents(user_state())

    result = cli_json(*arguments, expect=1)

    assert [cell["pinned"] for cell in result["cells"]] == [False, False]
    assert [(broken["after"], broken["first"]) for broken in result["breaks"]] == [
        ("pkg==1.13", "pkg==1.14")
    ]
    assert contents(user_state()) == before

    releases.login = "some:one"
    assert "401" in cli(*arguments, expect=1).stderr


@pytest.mark.parametrize("fault", ["login", "empty page", "second index"])
def test_latest_fails_with_the_index_though_find_links_has_the_pinned_wheels(
    releases, patch_file, tmp_path, monkeypatch, fault
):
    (links := tmp_path / "links").mkdir()
    for name, wheel in releases.wheels.items():
        (links / name).write_bytes(wheel)
    monkeypatch.setenv("PIP_FIND_LINKS", str(links))
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", (tmp_path / "index without it").as_uri())
    options = {"latest": True, "releases": "pkg==1.10"}
    assert patchkit.matrix(patch_file, **options).ok

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # and never listens
        if fault == "login":
            releases.login = "some:one"
        elif fault == "empty page":
            releases.wheels.clear()
        else:
            monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        message = refused(patchkit.matrix, patch_file, **options)

    assert "cannot tell which releases of pkg there are" in message
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert patchkit.matrix(patch_file, **options).ok


def test_a_release_that_cannot_be_fetched_is_an_error_not_a_break(releases, patch_file):
    shutil.rmtree(user_cache())
    del releases.wheels["pkg-1.9-py3-none-any.whl"]

    result = patchkit.matrix(patch_file, releases="pkg<1.11")

    assert [(cell.label, cell.verdict.stage) for cell in result.cells] == [
        ("error", "fetch"),
        ("applies", None),
    ]
    assert not result.ok


def test_the_static_checks_see_the_whole_release(releases):
    undefined = verdict_of(Insert("pkg.mod", "print(nothing)", at="end"))
    still_used = verdict_of(Remove("pkg.mod", "LIMIT = 1"))

    assert "the name nothing is undefined" in undefined.problems[0].cause
    assert still_used.problems[0].place == "pkg/deep/user.py:1"
    assert verdict_of(AddModule("pkg.deep.new", "VALUE = 1")).outcome == "applies"
    assert verdict_of(AddField("pkg.mod:Args", "first = 1")).outcome == "already there"


def test_together_lets_a_patch_stand_on_another(releases):
    top = Patch("top", edits=[AddField("pkg.mod:Args", "third = 3", after="second")])
    patches = Patch("base", edits=[FIELD]), top

    assert not patchkit.matrix(*patches, releases="pkg==1.9").ok
    assert patchkit.matrix(*patches, releases="pkg==1.9", together=True).ok


class Doing(cst.CSTTransformer):
    """Sets each number to what `action` gives."""

    def __init__(self, action):
        self.action = action

    def leave_Integer(self, original_node, updated_node):
        return cst.Integer(str(self.action()))


def test_an_edit_that_differs_the_second_time_breaks(releases):
    verdict = verdict_of(Transform("pkg.mod:Args", Doing(time.monotonic_ns)))

    assert (verdict.outcome, verdict.stage) == ("breaks", "apply again")


def test_a_revert_that_leaves_a_byte_breaks(releases, monkeypatch):
    def faulty_revert(target, force):
        patchkit.revert(target=target, force=force)
        with (target.folder / "mod.py").open("a") as file:
            file.write("\n")

    monkeypatch.setattr(cell, "revert", faulty_revert)

    verdict = verdict_of(FIELD)

    assert (verdict.stage, verdict.problems[0].details) == ("revert", ("differs: pkg/mod.py",))


@pytest.mark.parametrize(
    ("action", "said"),
    [
        (lambda: time.sleep(600), "stopped after 3 s"),
        (lambda: os.kill(os.getpid(), 9), "crashed: Killed"),
        (lambda: os._exit(0), "exited with status 0"),
    ],
)
def test_a_cell_that_hangs_or_dies_is_reported(releases, tmp_path, monkeypatch, action, said):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    bad = Patch("bad", edits=[Transform("pkg.mod:Args", Doing(action))])

    result = patchkit.matrix(bad, Patch("good", edits=[FIELD]), releases="pkg==1.9", timeout=3)

    assert [cell.label for cell in result.cells] == ["error", "applies"]
    assert said in result.breaks[0].first.verdict.problems[0].cause
    assert not list(tmp_path.iterdir())


def test_cells_run_side_by_side(releases, tmp_path):
    def meet():
        (tmp_path / str(os.getpid())).touch()
        while len(list(tmp_path.iterdir())) < 2:
            time.sleep(0.01)
        return 2

    patch = Patch("meet", edits=[Transform("pkg.mod:Args", Doing(meet))])

    assert patchkit.matrix(patch, releases="pkg<1.11", jobs=2, timeout=30).ok


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["-r", "pkg>=9"], "no pinned release matches pkg>=9"),
        (["-r", "vllm"], "none of these patches is for vllm"),
        (["-r", "1.9 or so"], "is not a release or a range"),
        (["-r", "1.9"], "is not a release or a range"),
        (["--junit", "/"], "cannot write the report"),
        (["nothing"], "unknown patch"),
    ],
)
def test_bad_input_is_refused(patch_file, arguments, said):
    assert said in cli("matrix", patch_file, *arguments, expect=1).stderr


def test_a_release_in_place_of_a_patch_points_to_the_option():
    assert "-r 'sglang>=0.5.9'" in cli("matrix", "sglang>=0.5.9", expect=2).stderr


def made_up(number, verdict):
    return Cell("patch", "pkg", f"1.{number}", verdict, ran_on_engine=False, pinned=True)


@given(st.lists(st.booleans()))
def test_each_failing_release_is_in_one_break_that_starts_after_a_working_one(works):
    cells = [
        made_up(n, Verdict("applies" if passes else "breaks")) for n, passes in enumerate(works)
    ]

    breaks = Matrix(cells).breaks

    assert [cell for run in breaks for cell in run.cells] == [
        cell for cell in cells if not cell.verdict.ok
    ]
    for run in breaks:
        start = cells.index(run.first)
        assert run.after == (cells[start - 1] if start else None)
        assert not run.after or run.after.verdict.ok


@given(st.lists(st.sampled_from([*"|`*_<>&[]()!#\\\n\r\0\x1b\ud800 a", "```", "<b>", "]]>"])))
def test_a_users_text_stays_text_in_the_reports(pieces):
    def tags(text):
        result = Matrix(
            [made_up(1, Verdict("breaks", text, "apply", [Problem(text, text)]))], [text]
        )
        tokens = MarkdownIt("commonmark").enable("table").parse(result.markdown())
        inline = {child.type for token in tokens for child in token.children or ()}
        elements = ElementTree.fromstring(result.junit().encode()).iter()
        return [token.type for token in tokens], inline, [element.tag for element in elements]

    assert tags("".join(["a", *pieces])) == tags("a")


def test_an_edit_under_an_extended_guard_is_listed_with_its_release(index):
    for version, guard in {"1.0": "cuda", "1.1": "cuda or musa"}.items():
        code = f"def f(cuda, musa):\n    if {guard}:\n        id(1)\n"
        index.publish(version, {"pkg/mod.py": code})
    patchkit.add_snapshots("pkg")
    edit = Insert("pkg.mod:f", "id(2)", after="id(1)", under=["if cuda"])

    result = patchkit.matrix(Patch("mine", edits=[edit], follow_moves=True))

    assert result.ok
    [note] = (note for note in result.notes if "followed a guard that changed" in note)
    assert note.endswith("now under `if cuda or musa` (on pkg==1.1)")
