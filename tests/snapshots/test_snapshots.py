"""Pinning and fetching, from an index and a checkout that the tests set up."""

import json
import os
import shutil
import signal
import ssl
import subprocess
import sys
import threading
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import patchkit
from patchkit.host.folders import user_cache
from patchkit.snapshots import lock
from patchkit.snapshots.pip_settings import PipSettings
from patchkit.snapshots.wheel import merge_spans
from support import cli, cli_json, commit_all, contents, git, index_server, refused, write
from support.index_server import MODULE, make_wheel

MIB = 2**20


def cached():
    return [path for path in user_cache().rglob("*") if path.is_file()]


def pin_only(index, **options):
    """Pin pkg 1.0, and leave the cache empty."""
    name = index.publish("1.0", **options)
    patchkit.add_snapshots("pkg==1.0")
    shutil.rmtree(user_cache())
    index.sent = 0
    return name


def test_the_shipped_lock_pins_each_release_and_names_no_host():
    pins = lock.read(lock.shipped_lock())

    counts = Counter(pin.package for pin in pins)
    assert counts["sglang"] >= 30
    assert counts["vllm"] >= 21
    assert all(pin.wheel.startswith(f"{pin.folder_name}-") for pin in pins)
    assert "/" not in lock.shipped_lock().read_text()


def test_only_the_sources_are_downloaded(index):
    pin_only(index, binary=4 * MIB)

    [fetched] = patchkit.fetch_snapshots("pkg")

    assert fetched.transferred == index.sent < MIB / 8
    assert (patchkit.status(target="pkg==1.0").tree.folder / "mod.py").read_text() == MODULE


@pytest.mark.parametrize("ranges", [False, 416, 501])
def test_an_index_without_ranges_gives_the_whole_wheel_once(index, ranges):
    name = pin_only(index, binary=MIB)
    index.ranges = ranges

    [fetched] = patchkit.fetch_snapshots("pkg")

    assert fetched.transferred == index.sent == len(index.wheels[name])


@pytest.mark.parametrize("ranges", [True, False])
def test_a_cut_off_download_is_tried_again_and_never_kept(index, ranges):
    pin_only(index)
    index.ranges, index.cut_offs = ranges, 99

    assert "could not download pkg==1.0" in refused(patchkit.fetch_snapshots, "pkg")
    assert not cached()

    index.cut_offs = 1
    assert patchkit.fetch_snapshots("pkg")[0].outcome == "fetched"


def test_ctrl_c_does_not_wait_for_a_stalled_download(index):
    for version in ("1.0", "2.0"):
        index.publish(version)
    asked, ended = threading.Event(), threading.Event()
    index.on_download = lambda: (asked.set(), ended.wait())
    command = [sys.executable, "-m", "patchkit", "snapshot", "add", "pkg"]

    with subprocess.Popen(
        command,
        env=os.environ | {"PIP_TIMEOUT": "3600"},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # `pytest &` ignores it
    ) as process:
        try:
            assert asked.wait(120)
            process.send_signal(signal.SIGINT)
            said = process.communicate(timeout=120)[1]
        finally:
            ended.set()

    assert process.returncode == 130
    assert b"Traceback" not in said
    assert not cached()
    assert not lock.user_lock().exists()


def test_an_index_that_fails_is_one_problem_for_all_releases(index):
    index.login = "some:one"

    said = cli("snapshot", "fetch", "sglang", expect=1).stderr

    assert said.count("error: ") == 1
    assert "401" in said
    assert len(said.splitlines()) < 10


@pytest.mark.parametrize(
    ("wheel", "reason"),
    [
        (make_wheel("1.0", {"pkg/mod.py": "evil = 1"}), "RECORD does not have the pinned hash"),
        (make_wheel("1.0", tampered={"pkg/mod.py": "evil = 1"}), "pkg/mod.py does not have"),
        (make_wheel("1.0")[:-30], "not a zip"),
        (b"<html>Please log in</html>", "not a zip"),
    ],
    ids=["another build", "a changed file", "a short file", "a page"],
)
def test_a_corrupt_download_is_never_kept(index, wheel, reason):
    index.wheels[pin_only(index)] = wheel

    assert reason in refused(patchkit.fetch_snapshots, "pkg")
    assert not cached()


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_changed_byte_is_refused_or_harmless(index, monkeypatch, data):
    if not index.wheels:
        pin_only(index)
        monkeypatch.setattr("patchkit.snapshots.index_client._certificates", lambda _: False)
    shutil.rmtree(user_cache(), ignore_errors=True)
    wheel = bytearray(make_wheel("1.0"))
    wheel[data.draw(st.integers(0, len(wheel) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    index.wheels = dict.fromkeys(index.wheels, bytes(wheel))

    try:
        folder = patchkit.status(target="pkg==1.0").tree.folder
    except patchkit.PatchkitError as error:
        assert "corrupt" in str(error)  # noqa: PT017 - either ending is right
        assert not cached()
    else:
        assert (folder / "mod.py").read_text() == MODULE


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(1, 9))), st.integers(0, 5))
def test_runs_cover_the_spans_and_bridge_only_small_gaps(pieces, gap):
    wanted = {at for start, size in pieces for at in range(start, start + size)}
    bridged = {at for a in wanted for b in wanted if b - a <= gap + 1 for at in range(a, b)}

    runs = merge_spans([(start, start + size) for start, size in pieces], gap)

    assert [at for run in runs for at in range(*run)] == sorted(wanted | bridged)


@pytest.mark.parametrize("path", ["pkg/../../escaped.py", "pkg//escaped.py", "pkg/../x/data.txt"])
def test_a_path_that_leaves_the_package_is_refused(index, path):
    index.publish("1.0", {path: ""})

    assert "does not stay in the package" in refused(patchkit.add_snapshots, "pkg==1.0")
    assert not cached()
    assert not lock.user_lock().exists()


def test_a_cached_release_needs_no_index_and_a_damaged_one_is_noticed(index):
    pin_only(index)
    [fetched] = patchkit.fetch_snapshots("pkg")
    wheels, index.wheels, index.requests = index.wheels, {}, []
    assert patchkit.fetch_snapshots("pkg")[0].outcome == "cached"
    assert not index.requests

    fetched.file.write_bytes(fetched.file.read_bytes().replace(b"mod.py", b"mud.py", 1))
    assert not patchkit.list_snapshots("pkg")[0].cached
    assert "is damaged in the cache" in refused(patchkit.fetch_snapshots, "pkg")

    index.wheels = wheels
    assert patchkit.fetch_snapshots("pkg")[0].outcome == "repaired"
    assert patchkit.list_snapshots("pkg")[0].cached


def test_add_list_and_remove_leave_the_shipped_lock_alone(index):
    for version in ("1.9", "1.10", "1.10.post1", "1.11rc1", "2.0"):
        index.publish(version)
    index.yanked.add(index.publish("1.12"))
    shipped = lock.shipped_lock().read_bytes()

    assert "Pinned pkg==1.10.post1" in cli("snapshot", "add", "pkg<2").stdout
    assert "Unchanged" in cli("snapshot", "add", "pkg==1.10").stdout
    cli("snapshot", "remove", "pkg==1.9")

    listed = cli_json("snapshot", "list", "pkg", "sglang==0.5.9")["releases"]
    assert [(entry["release"], entry["shipped"], entry["cached"]) for entry in listed] == [
        ("pkg==1.10", False, True),
        ("pkg==1.10.post1", False, True),
        ("sglang==0.5.9", True, False),
    ]
    assert lock.shipped_lock().read_bytes() == shipped
    assert "127.0.0.1" not in lock.user_lock().read_text()


def test_vendor_writes_the_shipped_lock(index, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "shipped_lock", lambda: tmp_path / "lock.json")
    index.publish("1.0")

    patchkit.add_snapshots("pkg", vendor=True)

    assert [entry.shipped for entry in patchkit.list_snapshots()] == [True]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["fetch", "sglang>>1"], "is not a release or a range"),
        (["fetch", "sglang==9.9"], "snapshot add 'sglang==9.9'"),
        (["add", "pkg==1.0"], "found no wheel of pkg"),
        (["remove", "sglang==0.5.9"], "ship with patchkit"),
        (["add", "main", "--checkout", "/usr/share"], "not the top of a git checkout"),
    ],
)
def test_bad_input_is_refused(index, arguments, said):
    assert said in cli("snapshot", *arguments, expect=1).stderr
    assert not lock.user_lock().exists()


@pytest.mark.parametrize(
    "text", ["{", "[]", json.dumps({"../x": {"1": {"record_sha256": "0" * 64, "wheel": "w"}}})]
)
def test_a_damaged_lock_is_named(text):
    write(lock.user_lock().parent, {lock.user_lock().name: text})

    assert str(lock.user_lock()) in refused(patchkit.list_snapshots)


def test_credentials_are_used_and_never_shown(index):
    index.publish("1.0")
    index.login = "user:s3cret"
    url = index.url.replace("//", "//user:s3cret@")

    for bad in (url.replace("user", "wrong"), url.replace("@", "/@"), url.removeprefix("http://")):
        failed = cli("snapshot", "add", "pkg", "--json", expect=1, PIP_INDEX_URL=bad)
        assert "s3cret" not in failed.stdout + failed.stderr
    assert "401" in cli("snapshot", "add", "pkg", expect=1).stderr

    added = cli("snapshot", "add", "pkg", "--json", PIP_INDEX_URL=url)
    assert "s3cret" not in added.stdout + added.stderr + lock.user_lock().read_text()


def test_find_links_extra_indexes_and_a_proxy_are_used(index, tmp_path, monkeypatch):
    (tmp_path / "pkg-1.0-py3-none-any.whl").write_bytes(make_wheel("1.0"))
    index.publish("2.0")

    cli("snapshot", "add", "pkg", PIP_NO_INDEX=1, PIP_FIND_LINKS=tmp_path)
    assert not index.requests

    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "nothing").as_uri())
    cli("snapshot", "add", "pkg", PIP_EXTRA_INDEX_URL=f"{index.url}/extra", PIP_PROXY=index.url)
    assert all(path.startswith("http://") for path in index.requests)  # as only a proxy is asked
    assert [entry.pin.version for entry in patchkit.list_snapshots("pkg")] == ["1.0", "2.0"]


@pytest.mark.parametrize("winner", range(6))
def test_settings_have_the_precedence_that_pip_gives_them(tmp_path, monkeypatch, winner):
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "system"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    files = ["system/pip/pip.conf", ".pip/pip.conf", ".config/pip/pip.conf", "named.conf"]
    for rank, file in enumerate(files[: winner + 1]):
        write(tmp_path, {file: f"[global]\nindex_url = file:///rank{rank}\n"})
    if winner >= 3:
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "named.conf"))
    if winner >= 4:
        write(tmp_path, {files[0]: "[download]\nindex-url = file:///rank4\n"})
    if winner >= 5:
        monkeypatch.setenv("PIP_INDEX_URL", "file:///rank5")
    pip = subprocess.run([sys.executable, "-m", "pip", "download", "-h"], capture_output=True)

    assert PipSettings().get("index-url") == f"file:///rank{winner}"
    assert f"file:///rank{winner}" in pip.stdout.decode()


def test_a_damaged_settings_file_is_named_and_not_quoted(tmp_path, monkeypatch):
    write(tmp_path, {"pip.conf": "index-url = https://user:s3cret@example.invalid"})
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))

    error = refused(PipSettings)

    assert str(tmp_path / "pip.conf") in error
    assert "s3cret" not in error


def test_a_certificate_is_checked_against_the_one_that_pip_trusts(tmp_path, monkeypatch):
    pem, options = tmp_path / "own.pem", "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = f"req -x509 -nodes -newkey rsa:2048 {options} -keyout {pem}.key -out {pem}"
    subprocess.run(["openssl", *command.split()], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem, f"{pem}.key")

    with index_server.serving(monkeypatch, tls) as index:
        index.publish("1.0")
        assert "certificate" in refused(patchkit.add_snapshots, "pkg")
        assert cli("snapshot", "add", "pkg", PIP_TRUSTED_HOST="127.0.0.1").stdout
        index.publish("2.0")
        monkeypatch.setenv("PIP_CERT", str(pem))
        assert patchkit.add_snapshots("pkg")


def test_a_git_ref_is_a_release(tmp_path):
    root = write(tmp_path / "fork", {"python/sglang/__init__.py": ""})
    module = root / "python/sglang/mod.py"
    module.write_bytes(committed := MODULE.replace("\n", "\r\n").encode())
    git(commit_all(root), "tag", "v0.5.9")
    git(root, "commit", "--allow-empty", "-m", "later")
    module.write_text("not committed")
    before = contents(root)
    patch = patchkit.Patch("field", edits=[patchkit.AddField("sglang.mod:Args", "second = 2")])

    [added] = cli_json("snapshot", "add", "HEAD", "--checkout", root)["releases"]
    shutil.rmtree(user_cache())  # it is read from the checkout again

    release = added["release"]
    assert release == f"sglang==0.5.9+1.g{git(root, 'rev-parse', 'HEAD')[:10]}"
    assert (patchkit.status(target=release).tree.folder / "mod.py").read_bytes() == committed
    assert [cell.label for cell in patchkit.matrix(patch, releases=release).cells] == ["applies"]
    assert len(patchkit.list_snapshots("sglang==0.5.9")) == 1
    assert len(patchkit.list_snapshots("sglang>=0.5.9,<0.5.10")) == 2
    assert contents(root) == before
    for ref in ("nothing", f"--output={os.devnull}"):
        assert "is not a commit" in refused(patchkit.add_git_snapshot, ref, root)


def test_a_git_ref_is_read_from_the_named_checkout_even_inside_a_hook(tmp_path, monkeypatch):
    root = commit_all(write(tmp_path / "fork", {"sglang/__init__.py": "FORK = 1"}))
    other = commit_all(write(tmp_path / "other", {"sglang/__init__.py": "OTHER = 1"}))
    head = git(root, "rev-parse", "HEAD").strip()
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(other / ".git" / "objects"))

    assert patchkit.add_git_snapshot("HEAD", root).pin.commit == head


def test_a_partial_clone_is_refused_and_fetches_nothing(tmp_path):
    origin = commit_all(write(tmp_path / "origin", {"sglang/__init__.py": "A = 1"}))
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-n", "--filter=blob:none", origin.as_uri(), "clone")
    before = contents(tmp_path / "clone" / ".git" / "objects")

    assert "partial clone" in refused(patchkit.add_git_snapshot, "HEAD", tmp_path / "clone")
    assert contents(tmp_path / "clone" / ".git" / "objects") == before


def test_without_git_only_a_git_ref_is_refused(tmp_path):
    root = commit_all(write(tmp_path, {"sglang/__init__.py": ""}))

    assert cli("snapshot", "list", PATH="/nonexistent").stdout
    failed = cli("snapshot", "add", "HEAD", "--checkout", root, expect=1, PATH="/nonexistent")
    assert "git is not installed" in failed.stderr
