"""A patch that the server would not run: another copy is imported, or the server is older."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

import patchkit
from patchkit import AddModule, Patch, Replace
from support import cli, make_venv, refused, write
from support.installers import run

PATCH = Patch("a", edits=[Replace("pkg.other", "1", "2")])
# It says its id, and then lives until its input ends.
SERVER = """
    import os, sys, time

    time.sleep(0.02)  # /proc counts in hundredths of a second
    print(os.getpid(), flush=True)
    sys.stdin.read()
    """


@pytest.fixture
def venv(tmp_path):
    return tmp_path / "venv"


@pytest.fixture
def site(venv, tree):
    shutil.copytree(
        write(tree, {"pkg/serve.py": SERVER}), site := make_venv(venv), dirs_exist_ok=True
    )
    return site


def test_pythonpath_shadows_the_install(venv, site, tree, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tree))
    shadow = f"{tree}/pkg (through PYTHONPATH)"

    assert f"imports: {shadow}" in refused(patchkit.apply, PATCH, target=site, python=venv)
    [note] = patchkit.apply(PATCH, target=venv, verify="static").notes
    assert note.startswith(f"{venv}/bin/python3 imports another copy of pkg")
    assert note.endswith(shadow)


def test_the_users_site_packages_shadow_a_checkout(tree, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    python = os.path.realpath(sys.executable)
    own = run(python, "-c", "import site; print(site.getusersitepackages())").strip()
    shutil.copytree(tree, own)

    message = refused(patchkit.apply, PATCH, target=tree, python=python)

    assert f"target: {tree}/pkg" in message
    assert f"imports: {own}/pkg (in the user's site-packages)" in message


def test_a_single_file_of_that_name_is_another_copy(venv, tree):
    site = write(make_venv(venv), {"pkg.py": ""})

    assert f"imports: {site}/pkg.py" in refused(patchkit.apply, PATCH, target=tree, python=venv)


def test_an_interpreter_with_no_copy_is_told_how_to_find_this_one(tree):
    [note] = patchkit.apply(PATCH, target=tree, python=sys.executable).notes

    assert f"only if it starts in {tree}, or with that folder on PYTHONPATH" in note


@contextmanager
def started(*command, cwd="/", **variables):
    """Gives the id of the process that says one."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=cwd, env=environment, **pipes) as process:
        yield int(process.stdout.readline())


def named_by(result):
    notes = [note for note in result.notes if note.startswith("restart the server")]
    return {int(pid) for note in notes for pid in note.partition("(pid ")[2][:-1].split(", ")}


@pytest.mark.parametrize("host", [None, "box"])
def test_a_server_is_named_until_it_is_restarted(venv, site, request, host):
    if host:
        request.getfixturevalue("machines")
    command = [venv / "bin" / "python", "-m", "pkg.serve", "--api-key", "hunter2"]
    with started(*command) as old:
        assert not named_by(patchkit.apply(PATCH, target=venv, host=host, dry_run=True))
        assert named_by(patchkit.apply(PATCH, target=venv, host=host)) == {old}
        with started(*command) as new:
            assert named_by(patchkit.status(host=host)) == {old}
            assert named_by(patchkit.apply(PATCH, target=venv, host=host)) == {old}
            shown = cli("status", "--target", venv)
            assert named_by(patchkit.revert(host=host)) == {old, new}

    assert f"(pid {old})" in shown.stderr
    assert "hunter2" not in shown.stdout + shown.stderr
    assert not named_by(patchkit.apply(PATCH, target=venv, host=host))


def test_a_running_servers_own_bytecode_folder_is_cleared(venv, site, tmp_path):
    python, prefix = venv / "bin" / "python", {"PYTHONPYCACHEPREFIX": tmp_path / "bytecode"}
    run(python, "-m", "compileall", "--invalidation-mode=unchecked-hash", site, **prefix)

    with started(python, "-m", "pkg.serve", **prefix):
        patchkit.apply(PATCH, target=venv)

    assert run(python, "-c", "import pkg.other; print(pkg.other.VALUE)", **prefix) == "2\n"


def test_each_way_to_launch_is_told_from_the_other_copys(venv, site, tree, tmp_path):
    python, bare = venv / "bin" / "python", os.path.realpath(sys.executable)
    write(venv, {"bin/pkg": f"#!{python}\nimport pkg.serve\n"})
    (venv / "bin" / "pkg").chmod(0o755)
    write(make_venv(tmp_path / "path"), {"pkg.pth": f"{tree}\n"})
    finder = f"MAPPING = {{'pkg': '{tree}/pkg'}}\nimport sys; sys.path.append('{tree}')\n"
    files = {"__editable___pkg_finder.py": finder, "pkg.pth": "import __editable___pkg_finder\n"}
    write(make_venv(tmp_path / "finder"), files)
    # A worker with a title, as SGLang's and vLLM's have, under a script of the user's own.
    worker = f"subprocess.run(['PKG::worker', '{site}/pkg/serve.py'], executable='{bare}')"
    write(tmp_path, {"app/app.py": f"import subprocess\n{worker}\n"})
    module = ["-um", "pkg.serve"]

    with ExitStack() as stack:

        def start(*command, **options):
            return stack.enter_context(started(*command, **options))

        installed = {
            start(venv / "bin" / "pkg"),
            start("python", *module, PATH=f"/nonexistent:{venv}/bin"),
            start("venv/bin/python", "-c", "import pkg.serve", cwd=tmp_path),
            start(python, tmp_path / "app" / "app.py"),
        }
        source = {
            start(python, *module, cwd=tree),
            start(python, *module, PYTHONPATH=tree),
            start(tmp_path / "path" / "bin" / "python", *module),
            start(tmp_path / "finder" / "bin" / "python", *module),
        }
        start(python, "-c", "import os; print(os.getpid(), flush=True); os.read(0, 1)", "pkg")

        assert named_by(patchkit.apply(PATCH, target=site, verify="static")) == installed
        assert named_by(patchkit.apply(PATCH, target=tree, verify="static")) == source


@pytest.mark.parametrize("applies_first", [True, False])
def test_a_script_that_becomes_the_server_counts_from_then(venv, site, tmp_path, applies_first):
    write(
        tmp_path,
        {"p.py": "from patchkit import *\nP = Patch('a', edits=[Replace('pkg.other', '1', '2')])"},
    )
    apply = f"{sys.executable} -m patchkit apply {tmp_path}/p.py --target {venv} >&2"
    thread = "import threading as t; t.Thread(target=t.Event().wait, daemon=True).start()"
    server = f"{thread}; import pkg.serve"
    script = f"{apply if applies_first else '/bin/true'}; exec {venv}/bin/python -c '{server}'"

    with started("sh", "-c", script) as pid:
        patchkit.apply(tmp_path / "p.py", target=venv)

        assert named_by(patchkit.status()) == (set() if applies_first else {pid})


def test_vllms_compile_cache_is_named_where_it_matters_and_left_alone(tmp_path, monkeypatch):
    root = write(tmp_path / "site", {"vllm/__init__.py": "", "vllm/compilation/__init__.py": ""})
    monkeypatch.setenv("VLLM_CACHE_ROOT", str(tmp_path))

    def notes(module):
        patch = Patch(module, edits=[AddModule(f"vllm.{module}", "X = 1\n")])
        return "".join(patchkit.apply(patch, target=root, verify="static").notes)

    assert not notes("compilation.before_any_launch")
    cache = write(tmp_path / "torch_compile_cache", {"graph": ""})
    assert not notes("cli")
    assert f"move {cache} away" in notes("compilation.fusion")
    assert f"move {cache} away" in "".join(patchkit.revert().notes)
    assert (cache / "graph").exists()
