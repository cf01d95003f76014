"""Commands on a small installed package, with what must hold however they end."""

import os
import random
import signal
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import patchkit
from patchkit import AddField, AddModule, MoveFile, Patch, RemoveFile, Replace
from patchkit.host import store_io
from patchkit.host.errors import explaining_os_errors
from patchkit.host.files import stop_syncing
from patchkit.host.store.state_dir import digest
from patchkit.host.tree import find
from patchkit.host.tree.tree import Tree
from support import write
from support.faults import Killed, requests_of

COMMANDS = ["apply", "revert"]
ENDINGS = Killed | KeyboardInterrupt | patchkit.PatchkitError | None
FILES = {
    "pkg/__init__.py": "",
    "pkg/mod.py": "class Args:\n    first = 1\n",
    "pkg/data": "moved\n",
    "pkg/gone": "removed\n",
    "pkg-1.dist-info/RECORD": "pkg/__init__.py,,\n",
}
PATCH = Patch(
    "a",
    edits=[
        AddField("pkg.mod:Args", "a = 0"),
        AddModule("pkg.made.new", "X = 1\n"),
        MoveFile("pkg/data", "pkg/moved"),
        RemoveFile("pkg/gone", sha256=digest(b"removed\n")),
    ],
)
SECOND = Patch("b", edits=[Replace("pkg.mod", "first = 1", "first = 2")])


def picture(folder):
    """Everything under a folder: its mode, its owner and its bytes."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (os.path.join(parent, name) for name in (*folders, *files)):
            status = os.lstat(path)
            content = Path(path).read_bytes() if os.path.basename(path) in files else None
            found[path] = status.st_mode, status.st_uid, content
    return found


def restore(folder, wanted):
    now = picture(folder)
    for path in sorted(now, reverse=True):
        if path not in wanted or (now[path] != wanted[path] and now[path][2] is not None):
            os.rmdir(path) if now[path][2] is None else os.unlink(path)
    for path, (mode, owner, content) in sorted(wanted.items()):
        if now.get(path) != wanted[path]:
            Path(path).mkdir(exist_ok=True) if content is None else Path(path).write_bytes(content)
            os.chown(path, owner, -1)
            os.chmod(path, mode)


class Scene:
    """One planned command: `apply`, a second `apply` ("stack"), or `revert --force`."""

    def __init__(self, folder, command):
        self.folder, self.root = folder, write(folder / "site", FILES)
        os.environ["XDG_STATE_HOME"] = str(folder / "home")
        (self.root / "pkg/data").chmod(0o750)
        for path in (self.root, *self.root.rglob("*")) if os.geteuid() == 0 else ():
            os.chown(path, 1234, -1)
        if command != "apply":
            self.apply(PATCH)
        mod, self.mine = self.root / "pkg/mod.py", []
        if command == "revert":
            mod.write_text(mod.read_text().replace("a = 0", "a = 0 + 1"))
            self.mine = [mod.read_bytes()]
            requests = requests_of(lambda: patchkit.revert(target=self.root, force=True))
        else:
            requests = requests_of(lambda: self.apply(PATCH if command == "apply" else SECOND))
        # How many files a plan reads is no matter of the commit's.
        self.requests = [
            replace(request, writes=[write for write in request.writes if write.old != write.new])
            for request in requests
        ]
        write(self.root, {"pkg/__pycache__/mod.cpython-310.pyc": "stale"})
        self.start, self.old = picture(folder), self.tree()
        self.command()
        self.new = self.tree()
        self.reset()

    def apply(self, patch):
        patchkit.apply(patch, target=self.root, verify="static")

    def reset(self, to=None):
        restore(self.folder, to or self.start)

    @explaining_os_errors()
    def command(self):
        # New objects, since a tree caches what it has looked up.
        requests = [replace(request, tree=Tree(request.tree.folder)) for request in self.requests]
        for request in requests:
            store_io.read_state(request.tree)
        store_io.write(*requests, rollout="rollout")

    @explaining_os_errors()
    def next_command(self, *, bare=False):
        trees = find.patched_trees() if bare else [Tree(self.root / "pkg")]
        return [note for tree in trees for note in store_io.read_state(tree).notes]

    def tree(self):
        """Less what may go or stay: bytecode, and saved copies with the folders that hold them."""
        found = picture(self.root)
        if any("/saved/" in path for path in found):
            holders = ("/.patchkit", "/.patchkit/pkg", "/.gitignore", "/saved")
            is_alone = not any(path.endswith("state.json") for path in found)
            holders = holders if is_alone else holders[-1:]
            found = {k: v for k, v in found.items() if not ("/saved/" in k or k.endswith(holders))}
        return {path: entry for path, entry in found.items() if not path.endswith(".pyc")}

    def saved(self):
        found = picture(self.root / ".patchkit/pkg/saved")
        return [content for *_, content in found.values() if content is not None]

    def check(self, raised, *, bare=True):
        """What holds after a run that ended so, and after the next command."""
        assert isinstance(raised, ENDINGS), raised
        left = self.tree()
        for path in {*self.old, *self.new}:
            if ".patchkit" not in path and left.get(path, [None])[-1] is not None:
                assert left[path] in (self.old.get(path), self.new.get(path)), f"{path} is torn"
        if not isinstance(raised, Killed):
            wholes = [self.old] if raised else [self.new]
            wholes += [self.new] if isinstance(raised, KeyboardInterrupt) else []
            assert _files(left) in map(_files, wholes), "it did not end as it said"

        notes = self.next_command(bare=bare)

        now = self.tree()
        assert now in (self.old, self.new), set(now.items()) ^ set(self.old.items())
        assert now == left or "interrupted" in notes[0]
        assert self.saved() in ([self.mine] if now == self.new else [self.mine, []]), self.saved()
        assert now == self.old or not list(self.root.rglob("*.pyc"))
        return now == self.new


def _files(tree):
    return {path: entry for path, entry in tree.items() if "/.patchkit" not in path}


def each_fault(scene, operations, faults_at):
    """Try the faults that are chosen for each operation, and give the number of operations."""
    assert operations.run(scene.command) is None
    clean, outcomes = operations.seen, set()
    for number, operation in enumerate(clean):
        for fault in faults_at(number):
            scene.reset()
            raised = operations.run(scene.command, fault, number)
            try:
                outcomes.add(scene.check(raised, bare="/home" not in operation[1]))
            except AssertionError as error:
                raise AssertionError(f"{fault} at {number}, {operation}: {raised!r}") from error
    assert outcomes == {False, True}
    return len(clean)


def each_fault_in_recovery(scene, operations, crash, faults_at, edit=None):
    """The same for the command after a kill at operation `crash`."""
    scene.reset()
    operations.run(scene.command, "kill", crash)
    edit and edit()
    crashed = picture(scene.folder)
    assert operations.run(scene.next_command) is None
    clean, recovered, saved = operations.seen, scene.tree(), scene.saved()
    for number, operation in enumerate(clean):
        for fault in faults_at(number):
            scene.reset(crashed)
            raised = operations.run(scene.next_command, fault, number)
            assert isinstance(raised, ENDINGS), raised
            assert raised or _files(scene.tree()) == _files(recovered)
            scene.next_command()
            where = f"{fault} at {number}, {operation}, after a kill at {crash}"
            assert (scene.tree(), sorted(scene.saved())) == (recovered, sorted(saved)), where
    assert recovered in (scene.old, scene.new)
    return len(clean)


def commit_point(scene, operations):
    """The number of the operation after which the change stands."""
    scene.reset()
    operations.run(scene.command)
    return next(
        n for n, operation in enumerate(operations.seen) if operation[-1].endswith("journal.done")
    )


def real_signals(scene, rounds):
    """SIGKILL and SIGINT at seeded moments. Counts how the runs ended, and whether they stood."""
    stop_syncing()
    chance, start, endings = random.Random(5), time.monotonic(), Counter()
    scene.command()
    length = 2 * (time.monotonic() - start)
    for number in (signal.SIGKILL, signal.SIGINT) * rounds:
        scene.reset()
        raised = _signalled(scene, number, chance.uniform(0, length))
        endings[type(raised).__name__, scene.check(raised)] += 1
    return endings


def _signalled(scene, number, seconds):
    """Run the command in a process that gets a real signal after so long."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        status = [70]

        def interrupt(*_):
            status[0] = 130  # set here, since the exception may come at any point below
            raise KeyboardInterrupt

        try:
            try:
                signal.signal(signal.SIGINT, interrupt)
                os.write(writing, b".")
                scene.command()
                os._exit(0)
            finally:
                os._exit(status[0])
        finally:
            os._exit(status[0])
    os.read(reading, 1)
    time.sleep(seconds)
    os.kill(child, number)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.close(reading), os.close(writing)
    return {0: None, 130: KeyboardInterrupt(), -signal.SIGKILL: Killed()}[status]
