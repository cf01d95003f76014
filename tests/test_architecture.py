"""What the import contracts cannot see, such as who writes to a tree when a command runs."""

import ast
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import patchkit
from support import CHECKOUT, code, commit_all

WATCHED = """
    import os, sys
    import patchkit
    from patchkit import AddField, AddModule, MoveFile, Patch

    tree, out = sys.argv[1:]
    CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "os.chown")

    def watch(event, arguments):
        writes = event in CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if writes and str(arguments[0]).startswith(tree):
            frame = sys._getframe(1)
            while not frame.f_globals["__name__"].startswith("patchkit."):
                frame = frame.f_back
            print(frame.f_globals["__name__"])

    sys.addaudithook(watch)
    patchkit.capture(out=out, target=tree, manage=True)
    edits = [AddField("pkg.mod:Args", "a = 0"), AddModule("pkg.sub.new", "X = 1")]
    edits.append(MoveFile("pkg/other.py", "pkg/moved.py"))
    patchkit.apply(Patch("a", edits=edits), target=tree)
    patchkit.status(target=tree)
    patchkit.revert(target=tree, force=True)
"""


def test_only_the_store_writes_to_a_tree(tree, tmp_path):
    (commit_all(tree) / "pkg" / "__init__.py").write_text("MINE = 1\n")
    command = [sys.executable, "-c", code(WATCHED), tree, tmp_path / "mine.py"]

    writers = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()

    assert set(writers) <= {
        "patchkit.host.files",
        "patchkit.host.store.commit",
        "patchkit.host.store.journal",
    }
    assert "patchkit.host.files" in writers


def test_no_module_has_the_name_of_a_public_function():
    """Importing a module `patchkit.matrix` would replace the function of that name."""
    modules = {module.name for module in pkgutil.iter_modules(patchkit.__path__)}

    assert modules.isdisjoint(patchkit.__all__)


def test_suggested_commands_are_not_written_as_plain_text():
    """Only `suggest_command` adds the options that select the user's target."""
    # These run outside a command, or speak of another target.
    exempt = ("cli/", "host/scripts/", "remote/ssh.py", "tuning/", "wheel_file.py", "porting/")
    package = Path(patchkit.__path__[0])
    for file in package.rglob("*.py"):
        if file.relative_to(package).as_posix().startswith(exempt):
            continue
        nodes = list(ast.walk(ast.parse(file.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and node not in docstrings:
                assert not re.search("`patchkit (apply|revert|status|diff)", str(node.value)), file


def test_the_host_packages_have_no_code_of_their_own():
    """Their `__init__.py` files are not sent to a target."""
    for file in Path(patchkit.__path__[0], "host").rglob("__init__.py"):
        assert len(ast.parse(file.read_text()).body) == 1, file


def test_no_module_uses_the_cached_property_that_can_deadlock_hosts():
    source = CHECKOUT / "src/patchkit"
    for file in source.rglob("*.py"):
        if file.name != "caching.py" and not file.is_relative_to(source / "host/scripts"):
            assert not re.search(r"functools\b.*\bcached_property", file.read_text()), file
