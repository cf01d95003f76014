"""State that is damaged, or that another user made up, is refused and harms nothing."""

import json
import os
import shutil
import sys
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import patchkit
from patchkit import AddField, AddModule, Patch, PatchkitError, RemoveFile, Replace
from patchkit.host import git as asking_git
from patchkit.host.files import Access
from patchkit.host.store import ledger
from patchkit.host.store.journal import Entry, Journal
from patchkit.host.store.ledger import Change, Ledger, Record
from patchkit.host.store.state_dir import digest
from support import cli, commit_all, contents, git, refused, write
from support.faults import in_child, killed_at

PATCH = Patch(
    "a",
    edits=[
        AddField("pkg.mod:Args", "a = 0"),
        Replace("pkg.other", "1", "2"),
        AddModule("pkg.new", "X = 1\n"),
    ],
)
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs files of another user")


def apply(tree, patch=PATCH):
    return patchkit.apply(patch, target=tree, verify="static").tree.store


def crash(tree, patch=PATCH):
    killed_at(lambda: apply(tree, patch), "other.py")
    return tree / ".patchkit/pkg"


def assert_refused(tree, message):
    before = contents(tree.parent)
    assert message in refused(patchkit.status, target=tree)
    assert message in refused(patchkit.revert, target=tree, force=True)
    assert contents(tree.parent) == before


def forge(state, name, document, *backups):
    (state / "backups").mkdir(parents=True, exist_ok=True)
    (state / name).write_text(json.dumps(document))
    for content in backups:
        (state / "backups" / digest(content)).write_bytes(content)


def forge_removal(tree, kind, path, access=(0o755, 0, 0), state=".patchkit/pkg"):
    """State, as earlier releases wrote it, by which a file has to be put back."""
    if kind == "journal":
        entry = {"path": path, "old": digest(b"x"), "new": None, "access": access}
        forge(tree / state, "journal.json", {"files": [entry], "pycache_prefix": None}, b"x")
    else:
        change = {"before": digest(b"x"), "after": None, "mode": access[0]}
        patch = {"name": "a", "variant": "v", "release": None, "files": {path: change}}
        forge(tree / state, "state.json", {"format": 2, "python": None, "patches": [patch]}, b"x")


def test_state_without_a_checksum_opens_as_earlier_releases_wrote_it(tree):
    before, state = contents(tree), apply(tree).folder
    document = json.loads((state / "state.json").read_text())
    del document["checksum"]
    forge(state, "state.json", document)
    patchkit.revert()
    assert contents(tree) == before

    document = json.loads((crash(tree) / "journal.json").read_text())
    entries = [
        {key: entry[key] for key in ("path", "old", "new", "access")} for entry in document["files"]
    ]
    forge(state, "journal.json", {"files": entries, "pycache_prefix": None})
    assert "undone" in patchkit.status().notes[0]
    assert contents(tree) == before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda file: file.write_text(file.read_text()[:90]),
            "journal of an interrupted run is damaged",
        ),
        (
            lambda file: file.write_text(file.read_text().replace("mod.py", "mad.py")),
            "its checksum",
        ),
        (
            lambda file: file.write_text(file.read_text().replace('t": 1', 't": 3')),
            "upgrade patchkit",
        ),
        (lambda file: file.unlink(), "a journal is missing"),
        (
            lambda file: [b.write_text("#") for b in file.parent.glob("backups/*")],
            "backup is corrupt",
        ),
        (lambda file: shutil.rmtree(file.parent / "backups"), "a backup is missing"),
    ],
)
def test_damage_after_a_crash_is_named_before_any_file_is_put_back(tree, damage, message):
    damage(crash(tree) / "journal.json")

    assert_refused(tree, message)


def test_a_missing_journal_is_noticed_beside_other_patches(tree):
    apply(tree, Patch("first", edits=[AddModule("pkg.first", "")]))
    (crash(tree) / "journal.json").unlink()

    assert_refused(tree, "its journal is missing")


def test_a_ledger_that_is_still_json_or_is_gone_keeps_its_backups(tree):
    store = apply(tree)
    store.finished.touch()
    name = digest(b"VALUE = 1\n")
    store.ledger.write_text(store.ledger.read_text().replace(name, name[::-1]))
    assert_refused(tree, "the state file is damaged: it does not have its checksum")

    store.ledger.unlink(), store.finished.unlink()
    assert_refused(tree, "the state file or a journal is missing")


@pytest.mark.parametrize("name", ["..", ".", "backups", "saved", "state.json", "journal.json"])
@pytest.mark.parametrize("kind", ["link", "pipe"])
def test_links_and_pipes_in_the_state_are_refused(tree, tmp_path, name, kind):
    store = apply(tree)
    store.finished.touch()  # so that there is tidying to do
    path = (store.folder / name).resolve()
    write(tmp_path, {"outside/precious": ""}) if not path.exists() else path.rename(
        tmp_path / "outside"
    )
    path.symlink_to(tmp_path / "outside") if kind == "link" else os.mkfifo(path)
    before = contents(tmp_path)

    assert "not as patchkit writes it" in refused(apply, tree)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "pattern", [".patchkit/pkg/state.json", ".patchkit/*/backups/*", "*/new.py"]
)
def test_a_huge_or_endless_file_is_not_read(tree, pattern):
    apply(tree)
    file = next(tree.glob(pattern))
    os.truncate(file, 2**36)
    assert "larger than" in refused(patchkit.status)

    file.unlink()
    os.mkfifo(file)
    assert "ot a regular file" in refused(patchkit.status)


@pytest.mark.parametrize("kind", ["journal", "ledger"])
@pytest.mark.parametrize(
    "path",
    [
        *("../x", "/x", "pkg/../../x", "pkg/out/x", "pkg/x\n", "pkg/\x1b[2J", "pkg/\ud800"),
        *(".git/hooks/x", ".GIT/config2", "pkg/hooks/x", ".patchkit/other/state.json"),
    ],
)
def test_no_path_in_the_state_leaves_the_tree_or_enters_git(tree, tmp_path, kind, path):
    (tree / ".git/hooks").mkdir(parents=True)
    (tree / "pkg/hooks").symlink_to(tree / ".git/hooks")
    (tree / "pkg/out").symlink_to(tmp_path)
    forge_removal(tree, kind, path.replace("/x", f"{tmp_path}/x", 1) if path == "/x" else path)

    assert_refused(tree, "to git" if "hooks" in path or path[1] in "Gp" else "the tree")
    assert not list((tree / ".git/hooks").iterdir())


@as_root
@pytest.mark.parametrize("kind", ["journal", "ledger"])
def test_state_cannot_have_root_make_a_program_that_runs_as_root(tree, kind):
    forge_removal(tree, kind, "pkg/shell", (0o6755, 0, 0))
    for path in (tree, *tree.rglob("*")):
        os.chown(path, 1234, 1234)

    patchkit.revert(target=tree)

    status = (tree / "pkg/shell").stat()
    assert (status.st_mode & 0o7777, status.st_uid, status.st_gid) == (0o755, 1234, 1234)


@as_root
def test_root_copies_no_file_that_a_user_has_only_linked_to(tree, tmp_path):
    apply(tree)
    (tree / "pkg/other.py").unlink()
    (tree / "pkg/other.py").symlink_to(write(tmp_path, {"secret": "VALUE = 2\n#"}) / "secret")
    os.lchown(tree / "pkg/other.py", 1234, 1234)

    assert_refused(tree, "a link to another user's file")


@as_root
def test_a_stranger_cannot_leave_state_beside_a_package_in_a_folder_like_tmp(tree):
    tree.chmod(0o1777)
    forge_removal(tree, "journal", "pkg/planted.py")
    os.chown(tree / ".patchkit", 1234, 1234)

    assert_refused(tree, "belongs to another user")


@as_root
def test_a_git_file_cannot_send_the_state_into_anothers_folder(tree, tmp_path):
    other = commit_all(write(tmp_path / "other", {"file": ""}))
    (tree / ".git").write_text(f"gitdir: {other}/.git\n")
    os.chown(tree / ".git", 1234, 1234)

    assert apply(tree).folder == tree / ".patchkit/pkg"


@as_root
def test_a_user_who_cannot_write_gets_a_status(tree):
    def as_another_user():
        patchkit.status(target=tree)  # which loads the modules, while they can be read
        store.finished.touch()
        os.chroot(tree.parent)
        os.setuid(1234)
        return patchkit.status(target="/tree").patches[0].state

    tree.parent.chmod(0o755)
    store = apply(tree)

    assert in_child(as_another_user) == "applied"


@as_root
def test_status_runs_no_python_of_another_users_tree(tree, tmp_path):
    python = (
        write(tree, {".venv/bin/python": f"#!/bin/sh\n: > {tmp_path}/ran\n"}) / ".venv/bin/python"
    )
    python.chmod(0o755)
    os.chown(tree, 1234, 1234)

    assert patchkit.status(target=tree).python is None
    assert not (tmp_path / "ran").exists()
    os.chown(tree, 0, 0)
    patchkit.status(target=tree)
    assert (tmp_path / "ran").exists()


def test_a_checkouts_settings_run_nothing(tree, tmp_path):
    program = write(tmp_path, {"program": f"#!/bin/sh\ntouch {tmp_path}/ran\nexit 1\n"}) / "program"
    program.chmod(0o755)
    apply(commit_all(tree))
    git(tree, "stash")
    blob = git(tree, "rev-parse", "stash:pkg/mod.py").strip()
    (tree / ".git/objects" / blob[:2] / blob[2:]).unlink()
    settings = {
        **dict.fromkeys(("core.fsmonitor", "core.pager", "gpg.program", "diff.external"), program),
        "log.showSignature": "true",
        "core.repositoryFormatVersion": "1",
        "extensions.partialClone": "origin",
        "remote.origin.uploadpack": program,
        "remote.origin.url": tmp_path,
        "protocol.file.allow": "always",
    }
    for name, value in settings.items():
        git(tree, "config", name, value)

    assert not patchkit.status().ok
    with suppress(PatchkitError):
        patchkit.revert()
    asking_git.uncommitted(tree)
    assert not (tmp_path / "ran").exists()


def test_git_that_hangs_on_a_pipe_is_given_up(tree, monkeypatch):
    monkeypatch.setattr(asking_git, "TIMEOUT_SECONDS", 0.1)
    (commit_all(tree) / ".git/config").unlink()
    os.mkfifo(tree / ".git/config")

    assert asking_git.describe(tree) is None


def test_the_states_texts_are_only_shown(tree, tmp_path):
    store = apply(tree, Patch("a", edits=[RemoveFile("pkg/other.py", digest(b"VALUE = 1\n"))]))
    program = write(tmp_path, {"py\n  applied \x1b[2J": f"#!/bin/sh\ntouch {tmp_path}/ran\n"})
    (program := next(program.glob("py*"))).chmod(0o755)
    document = json.loads(store.ledger.read_text())
    del document["checksum"]
    forge(store.folder, "state.json", document | {"python": str(program)})

    assert "py\\n  applied \\x1b[2J\n" in cli("status").stdout
    assert not (tmp_path / "ran").exists()


CONTENTS = {digest(content): content for content in (b"", b"a\n", b"b\n")}
CHANGES = {"pkg/a.py": Change(b"a\n", b"b\n"), "pkg/d/b": Change(b"", None, 0o644)}
LEDGER = Ledger(
    (Record("a", "v", CHANGES, "1", commit="c"), Record("b", "v", CHANGES, None, ("a",), ("c",))),
    sys.executable,
    frozenset({"pkg/d"}),
)
ENTRY = Entry("pkg/a.py", digest(b"a\n"), None, Access(0o644, 0, 0), {1, 2})
JOURNAL = Journal("1.2", [ENTRY], ["pkg/d"], {"pkg/e": Access(0o755, 0, 0)}, "/prefix")
PARSERS = {
    "ledger": (
        LEDGER,
        ledger.encode_ledger,
        lambda data: ledger.decode_ledger(data, lambda n: CONTENTS.get(n, b""), ""),
    ),
    "journal": (JOURNAL, Journal.encoded, lambda data: Journal.decoded(data, "")),
}
TEXTS = st.sampled_from(["", ".", "../a", "/a", ".git/a", "a\0", "\ud800", "a\n", "a", *CONTENTS])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=4,
)


def slots(node):
    keys = list(node) if isinstance(node, dict) else range(len(node) if type(node) is list else 0)
    return [slot for key in keys for slot in [(node, key), *slots(node[key])]]


@pytest.mark.parametrize("kind", PARSERS)
def test_no_flipped_bit_or_cut_changes_what_is_read(kind):
    value, encode, decode = PARSERS[kind]
    data = encode(value)
    assert decode(data) == value
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]):
            with suppress(PatchkitError):
                assert decode(damaged) == value
    assert "damaged" in refused(decode, b"[" * 100_000)


@pytest.mark.parametrize("kind", PARSERS)
@given(st.data())
def test_any_document_is_refused_or_stays_in_the_tree(kind, data):
    value, encode, decode = PARSERS[kind]
    document = json.loads(encode(value))
    del document["checksum"]
    for _ in range(data.draw(st.integers(1, 2))):
        node, key = data.draw(st.sampled_from(slots(document)))
        if data.draw(st.booleans()):
            node[key] = data.draw(VALUES)
        else:
            gone = node.pop(key)
            if isinstance(node, dict):
                node[data.draw(TEXTS)] = gone
    try:
        read = decode(json.dumps(document).encode())
    except PatchkitError:
        return
    if kind == "ledger":
        paths = [*read.paths(), *read.folders]
    else:
        paths = [
            *(entry.path or "ledger" for entry in read.entries),
            *read.new_folders,
            *read.emptied,
        ]
    for path in paths:
        assert os.path.normpath(f"/tree/{path}") == f"/tree/{path}"
        assert not os.fsencode(path).startswith(b".git/")
    assert decode(encode(read)) == read
