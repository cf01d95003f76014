"""`run`: every process of a command gets the patches, and the tree is not changed."""

import os
import pty
import py_compile
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from py_compile import PycInvalidationMode

import pytest

import patchkit
from patchkit import AddFile, AddModule, Patch
from patchkit.host.launch.overlay import can_mount
from patchkit.host.scripts.startup import hold
from support import cli, code, contents, make_venv, refused, write

PATCH_FILE = """
    import hashlib
    from patchkit import *

    PATCH = Patch(
        "change",
        edits=[
            Replace("pkg.mod:value", "'old'", "'new'"),
            Replace("pkg.mod:fail", "KeyError('old')", "ValueError('patched line')"),
            Replace("pkg.mod:Args", "1", "22"),
            AddModule("pkg.added", "ADDED = True"),
            RemoveFile("pkg/gone.py", hashlib.sha256(b"").hexdigest()),
        ],
    )
    """
SHOW = "import pkg.mod; print(pkg.mod.value())"
WAIT = """
    import os, signal, time, pkg.mod
    def report(number, _):
        print("got", signal.Signals(number).name, flush=True)
        if number == signal.SIGTERM:
            os._exit(7)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, report)
    print(os.getpid(), flush=True)
    while True:
        time.sleep(0.05)
    """


class Box:
    """An environment with `pkg` installed, a patch file, and a folder for temporary files."""

    def __init__(self, folder):
        self.folder, self.python = folder, str(folder / "env/bin/python")
        self.site = write(
            make_venv(folder / "env"),
            {
                "pkg/__init__.py": "",
                "pkg/gone.py": "",
                "pkg/mod.py": """
                    class Args:
                        size = 1


                    def value():
                        return 'old'


                    def fail():
                        raise KeyError('old')


                    if __name__ == "__main__":
                        print(value())
                    """,
            },
        )
        self.patch, self.temporary = folder / "change.py", folder / "temporary"
        self.patch.write_text(code(PATCH_FILE))
        self.temporary.mkdir(mode=0o700)

    def script(self, name, text):
        file = write(self.folder, {name: text}) / name
        file.chmod(0o755)
        return file

    @contextmanager
    def started(self, *options, script=WAIT, **streams):
        command = [sys.executable, "-m", "patchkit", "run", self.patch, *options, "--"]
        streams = streams or {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(
            [*command, self.python, "-c", code(script)], start_new_session=True, **streams
        ) as process:
            try:
                yield process
            finally:
                process.kill()


@pytest.fixture
def box(tmp_path, monkeypatch):
    box = Box(tmp_path)
    monkeypatch.setenv("TMPDIR", str(box.temporary))
    monkeypatch.setattr("tempfile.tempdir", str(box.temporary))
    return box


@pytest.fixture
def output(box, capfd):
    """What a command writes, through the library."""

    def run(*command, expect=0, **options):
        result = patchkit.run(box.patch, command=command, verify="static", **options)
        written = capfd.readouterr()
        assert result.returncode == expect, written.err
        return written.out + written.err

    return run


@pytest.fixture
def mounts():
    if not can_mount(os.environ):
        pytest.skip("this system allows no mount namespace")


@pytest.fixture
def no_mounts(monkeypatch):
    """As in a container with the default settings."""
    monkeypatch.setattr("patchkit.host.launch.run.can_mount", lambda environment: False)


def test_the_command_is_patched_and_nothing_is_written_or_left(box):
    py_compile.compile(
        box.site / "pkg/mod.py", invalidation_mode=PycInvalidationMode.UNCHECKED_HASH
    )
    before = contents(box.site)
    script = f"{SHOW}; import pkg.added, sys; print(sys.argv[1:]); sys.exit(5)"
    done = cli("run", box.patch, "--", box.python, "-c", script, "--", "--host", "a 'b'", expect=5)

    assert done.stdout == """new\n['--', '--host', "a 'b'"]\n"""
    assert "2 of them by import" in done.stderr
    assert "In effect change (for this command only)" in done.stderr
    assert contents(box.site) == before
    assert not [*box.temporary.iterdir()]


def test_every_kind_of_child_is_patched(box, output, no_mounts):
    script = box.script(
        "children.py",
        f"""
        import multiprocessing, os, subprocess, sys
        def show():
            exec({SHOW!r})
        if __name__ == "__main__":
            command = [sys.executable, "-c", {SHOW!r}]
            subprocess.run(command)
            subprocess.run(command, env={{}})
            os.environ["PYTHONPATH"] = "/elsewhere"
            subprocess.run(command)
            del os.environ["PYTHONPATH"]
            os.system(sys.executable + " -m pkg.mod")
            for method in ("spawn", "fork", "forkserver"):
                child = multiprocessing.get_context(method).Process(target=show)
                child.start()
                child.join()
        """,
    )

    assert output(box.python, script) == "new\n" * 7


def test_a_child_with_an_environment_of_its_own_is_patched(box, output, no_mounts):
    script = """
        import os, sys
        words = [sys.executable, "-m", "pkg.mod"]
        os.waitpid(os.posix_spawn(words[0], words, {}), 0)
        os.execvpe(words[0], words, {"PYTHONPATH": "/elsewhere"})
        """

    assert output(box.python, "-c", code(script)) == "new\n" * 2


ISOLATED_CHILDREN = [
    "subprocess.run([sys.executable, '-I', '-m', 'pkg.mod'])",
    "subprocess.run([sys.executable, '-X', 'utf8', '-E', '-m', 'pkg.mod'])",
    "os.system(f'env -i {sys.executable} -m pkg.mod')",
    "os.execv(sys.executable, [sys.executable, '-Im', 'pkg.mod'])",
]


@pytest.mark.parametrize("start", ISOLATED_CHILDREN)
def test_without_mounts_an_isolated_child_is_not_started(box, output, no_mounts, start):
    script = box.script("main.py", f"import os, subprocess, sys\n{start}")

    assert "would not have the patches" in output(box.python, script, expect=1)


@pytest.mark.parametrize(
    "line",
    [
        "PYTHONPATH=/opt/extra PYTHONPYCACHEPREFIX=$PWD/bytecode $PYTHON -m pkg.mod",
        "FLAGS='-I -u'; $PYTHON $FLAGS -m pkg.mod",
        "exec -c $PYTHON -m pkg.mod",
        "cd env/lib/*/site-packages/pkg && env -i $PYTHON mod.py",
        *(f'$PYTHON -c "import os, subprocess, sys; {start}"' for start in ISOLATED_CHILDREN),
    ],
)
def test_with_mounts_the_environment_does_not_matter(box, output, mounts, line):
    script = box.script("launch.sh", f"#!/bin/bash\ncd {box.folder}\nPYTHON={box.python}\n{line}\n")

    assert output(script, python=box.python) == "new\n"


def test_the_mounts_add_and_remove_modules_and_hide_bytecode_for_the_command_only(box, mounts):
    unchecked = PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(box.site / "pkg/mod.py", invalidation_mode=unchecked)
    (box.site / "pkg/link.txt").symlink_to("gone.py")
    before = contents(box.site)
    script = f"{SHOW}; import os, pkg.added; print(sorted(os.listdir(*pkg.__path__)), flush=True)"
    command = [sys.executable, "-m", "patchkit", "run", box.patch, "--", box.python, "-Ic"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    with subprocess.Popen([*command, f"{script}; input()"], **pipes) as process:
        assert process.stdout.readline() == "new\n"
        listed = process.stdout.readline()
        assert contents(box.site) == before
        process.communicate("\n")

    assert listed == "['__init__.py', '__pycache__', 'added.py', 'link.txt', 'mod.py']\n"


def test_a_python_that_drops_pythonpath_gets_the_target_and_not_its_own_copy(box, output, mounts):
    other = shutil.copytree(box.site, box.folder / "other")
    script = f"unset PYTHONPATH; {box.python} -m pkg.mod"

    assert output(f"PYTHONPATH={other}", "sh", "-c", script, python=box.python) == "new\n"


def test_without_mounts_only_a_python_that_loads_the_hook_is_started(box, no_mounts):
    def refusal(*command):
        return refused(patchkit.run, box.patch, command=command, python=box.python)

    for option in ("-I", "-uE", "-S"):
        assert f"started with {option}" in refusal(box.python, option, "-c", SHOW)
    assert "started with -I" in refusal(box.script("isolated", f"#!{box.python} -I\n"))
    assert "needs a mount namespace" in refusal(box.script("launch.sh", "#!/bin/sh\n"))


def test_a_child_that_outlives_the_command_is_patched(box):
    child = "import sys; sys.stdin.read(); import os; os.system(sys.executable + ' -m pkg.mod')"
    script = f"import subprocess, sys; subprocess.Popen([sys.executable, '-c', {child!r}])"
    with box.started(script=script, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.wait() == 0
        assert process.communicate()[0] == b"new\n"


def test_source_and_tracebacks_are_the_patched_ones(box, output):
    script = """
        import inspect, linecache, pkgutil, threading, pkg.mod
        inspect.getsource(pkg.mod)
        linecache.clearcache()
        print(inspect.getsource(pkg.mod.Args), inspect.getsource(pkg.mod.value), pkg.mod.__file__)
        print([found.name for found in pkgutil.iter_modules(pkg.__path__)])
        thread = threading.Thread(target=pkg.mod.fail)
        thread.start()
        thread.join()
        pkg.mod.fail()
        """
    text = output(box.python, "-c", code(script), expect=1)

    assert "size = 22" in text
    assert f"return 'new'\n {box.site}/pkg/mod.py\n['added', 'mod']\n" in text
    assert text.count("    raise ValueError('patched line')\n") == 2
    assert "No module named 'pkg.gone'" in output(box.python, "-c", "import pkg.gone", expect=1)


def test_another_sitecustomize_runs_and_its_import_hook_sees_patched_code(box, output):
    hook = """
        import sys
        from importlib.machinery import PathFinder
        MINE = True
        class Finder:
            def find_spec(name, path, target=None):
                if name == "pkg.mod":
                    print("hooked")
                    return PathFinder.find_spec(name, path)
        sys.meta_path.insert(0, Finder)
        """
    own = write(box.folder / "own", {"sitecustomize.py": hook})  # Debian's would precede the venv's
    script = f"{SHOW}; import sitecustomize; print(sitecustomize.MINE)"

    assert output(f"PYTHONPATH={own}", box.python, "-c", script) == "hooked\nnew\nTrue\n"


def test_the_interpreter_and_the_tree_follow_from_the_command(box, output):
    serve = box.script("env/bin/serve", f"#!{box.python}\n{SHOW}\nprint(pkg.__file__)")
    other = shutil.copytree(box.site, box.folder / "other")

    assert output(serve) == f"new\n{box.site}/pkg/__init__.py\n"
    assert output("serve", python=box.python).startswith("new\n")
    assert output("env", f"PYTHONPATH={other}", serve) == f"new\n{other}/pkg/__init__.py\n"
    assert "PYTHONPATH" not in os.environ
    assert output("env", "-i", box.python, "-m", "pkg.mod") == "new\n"


def test_a_script_finds_the_named_python_first(box, output, mounts):
    assert output("sh", "-c", "python -m pkg.mod", python=box.python) == "new\n"


def test_a_read_only_tree_that_no_interpreter_finds(box, capfd):
    tree = shutil.move(box.site / "pkg", box.folder / "pkg")
    tree.chmod(0o555)
    assert "read-only" in refused(patchkit.apply, box.patch, target=tree, verify="static")
    result = patchkit.run(box.patch, command=[box.python, "-c", SHOW], target=tree)

    assert (capfd.readouterr().out, result.planned.notes) == ("new\n", [])


def test_it_goes_on_top_of_what_is_applied(box, output):
    patchkit.apply(Patch("first", edits=[AddModule("pkg.first", "X = 3")]), python=box.python)

    assert output(box.python, "-c", f"{SHOW}; import pkg.first as f; print(f.X)") == "new\n3\n"


def test_what_would_run_unpatched_is_refused(box):
    def refusal(*command, patch=box.patch, **options):
        return refused(patchkit.run, patch, command=command, verify="static", **options)

    other = shutil.copytree(box.site, box.folder / "other")
    assert "what docker starts" in refusal(box.script("env/bin/docker", "").name, python=box.python)
    assert "another copy" in refusal(box.python, "-c", SHOW, target=other)
    assert "and --python names" in refusal(sys.executable, "-c", SHOW, python=box.python)
    assert "no program 'absent'" in refusal("absent", python=box.python)
    data = Patch("data", edits=[AddFile("pkg/table.json", "{}")])
    assert "pkg/table.json" in refusal(box.python, "-c", SHOW, patch=data)
    assert not [*box.temporary.iterdir()]


def test_what_shows_only_at_run_time_stops_the_command(box, output, monkeypatch, no_mounts):
    assert "start it with -m pkg.mod" in output(box.python, box.site / "pkg/mod.py", expect=1)
    monkeypatch.chdir(write(box.folder / "other", {"pkg/__init__.py": ""}))
    assert f"would import {box.folder}/other/pkg" in output(box.python, "-c", SHOW, expect=1)


def test_a_command_that_never_took_the_patches_is_reported(box, mounts):
    done = cli("run", box.patch, "--python", box.python, "--", "true")

    assert "no process was seen to import the patched pkg" in done.stderr
    assert "put -- and a command" in cli("run", box.patch, "true", expect=2).stderr


def test_the_folder_is_private_and_only_stale_ones_are_swept(box, output):
    write(box.temporary, {"patchkit-run-stale/running": "", "patchkit-run-live/running": ""})
    held = hold(str(box.temporary / "patchkit-run-live"))
    script = "import os; print(oct(os.stat(os.environ['PYTHONPATH']).st_mode))"

    assert output(box.python, "-c", script) == "0o40700\n"
    assert not (box.temporary / "patchkit-run-stale").exists()
    assert (box.temporary / "patchkit-run-live").exists()
    os.close(held)


def test_a_temporary_folder_that_others_could_change_is_not_used(box, output, monkeypatch):
    (second := box.folder / "second").mkdir(mode=0o700)
    monkeypatch.setattr("patchkit.host.launch.overlay.FALLBACK_TEMP", second)
    box.temporary.chmod(0o777)

    assert f"{second}/patchkit-run-" in output(
        box.python, "-c", "import os; print(os.environ['PYTHONPATH'])"
    )
    second.chmod(0o777)
    assert "would not be safe" in refused(patchkit.run, box.patch, command=[box.python, "-V"])


def test_the_command_takes_patchkits_place_and_a_kill_leaves_nothing(box):
    with box.started() as process:
        assert int(process.stdout.readline()) == process.pid
        process.kill()
        process.communicate()

    assert process.returncode == -signal.SIGKILL
    assert not [*box.temporary.iterdir()]


def test_the_terminal_is_the_commands(box):
    ours, theirs = pty.openpty()
    script = "import sys; sys.exit(3 if sys.stdout.isatty() and input() == 'typed' else 4)"
    with box.started(script=script, stdin=theirs, stdout=theirs) as process:
        os.write(ours, b"typed\n")
        assert process.wait() == 3
    os.close(ours)
    os.close(theirs)


def test_on_a_host_arguments_output_and_the_exit_code_pass_through(box, machines):
    words = ['{"method": "ngram"}', "$HOME `id` *", "", "a\nb", "é"]
    script = f"{SHOW}; import sys; print(ascii(sys.argv[1:]), 'x' * 10**6); sys.exit('bad')"
    before = contents(box.site)
    done = cli("run", box.patch, "--host", "two", "--", box.python, "-c", script, *words, expect=1)

    assert done.stdout == f"new\n{words!a} {'x' * 10**6}\n"
    assert done.stderr.endswith("(for this command only)\nbad\n")
    assert contents(box.site) == before


def test_on_a_host_signals_pass_through(box, machines):
    with box.started("--host", "box") as process:
        process.stdout.readline()
        for number in (signal.SIGINT, signal.SIGUSR1, signal.SIGTERM):
            os.killpg(process.pid, number)  # as a terminal does, so ssh gets it too
            assert process.stdout.readline().decode() == f"got {number.name}\n"
        assert process.wait() == 7


def test_a_dropped_connection_ends_the_command(box, machines):
    os.mkfifo(alive := box.folder / "alive")
    script = f"alive = open({str(alive)!r}, 'w')\n{code(WAIT)}"
    reader = os.open(alive, os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(reader, True)
    with box.started("--host", "box", script=script) as process, open(reader) as until_it_ends:
        assert process.stdout.readline()
        os.killpg(process.pid, signal.SIGKILL)
        assert until_it_ends.read() == ""
