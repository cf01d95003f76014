"""Any run of applies, reverts, hand edits and upgrades ends where a simple model says."""

import os
import shutil
import tempfile
import zipfile
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path
from unittest import mock

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import patchkit
from patchkit.host import files
from patchkit.host.tree.import_checker import ImportChecker
from support import contents, refused
from support.index_server import make_wheel
from support.stack_model import (
    ADDED,
    EDITS,
    HOOK,
    INSIDE,
    MOD,
    OUTSIDE,
    TOOL,
    Model,
    Refused,
    patch_text,
)

NAMES = st.sampled_from(sorted(EDITS))
SOME = st.sets(NAMES, min_size=1).map(sorted)


class Stacks(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.exits = ExitStack()
        self.home = Path(self.exits.enter_context(tempfile.TemporaryDirectory()))
        self.exits.enter_context(mock.patch.dict(os.environ))
        # Waiting for the disk and for interpreters would take nine tenths of the time.
        self.exits.enter_context(mock.patch.object(files, "_syncing", False))
        self.exits.enter_context(
            mock.patch("patchkit.api.apply.serving_interpreter", return_value=None)
        )
        self.exits.enter_context(
            mock.patch("patchkit.api.status.serving_interpreter", return_value=None)
        )
        self.exits.enter_context(mock.patch.object(ImportChecker, "compile", _compiled))
        self.site, self.model = self.home / "site", Model()
        self.versions = dict.fromkeys(EDITS, 1)

    def teardown(self):
        self.exits.close()

    def expected(self):
        return {
            path: (self.newline.join(lines) + self.newline * (self.ends or path == ADDED))
            .replace("\r", "\r" * (path != ADDED))
            .encode()
            for path, lines in self.model.lines().items()
        }

    def write(self):
        """Make the files what the model says, as an editor or an installer would."""
        expected = self.expected()
        for file in self.site.glob("pkg/*.py"):
            if f"pkg/{file.name}" not in expected:
                file.unlink()
        for path, content in expected.items():
            (self.site / path).write_bytes(content)

    def file(self, name):
        return self.home / f"{name}.py"

    def attempt(self, change, command, *arguments, **options):
        """Both do it, or both refuse and nothing changes."""
        model, before = self.model.copy(), contents(self.site)
        try:
            change(model)
        except Refused as refusal:
            reason = str(refusal)
        else:
            self.model = model
            return command(*arguments, target=self.site, **options)
        assert reason in refused(command, *arguments, target=self.site, **options)
        assert contents(self.site) == before
        return None

    @initialize(newline=st.sampled_from(["\n", "\r\n"]), ends=st.booleans(), names=SOME)
    def install(self, newline, ends, names):
        self.newline, self.ends = newline, ends
        self.another_user()
        self.upgrade(0)
        self.apply(names)

    @rule(names=SOME)
    def apply(self, names):
        versions = {name: self.versions[name] for name in names}
        for name, version in versions.items():
            self.file(name).write_text(patch_text(name, version))
        paths = map(self.file, names)
        if self.attempt(
            lambda model: model.apply(versions), patchkit.apply, *paths, verify="static"
        ):
            self.known |= set(names)

    @rule(name=NAMES)
    def change_a_patch(self, name):
        self.versions[name] += 1
        self.file(name).write_text(patch_text(name, self.versions[name]))

    @rule(name=NAMES)
    def delete_a_patch_file(self, name):
        self.file(name).unlink(missing_ok=True)

    @precondition(lambda self: self.model.patches)
    @rule(data=st.data(), force=st.booleans())
    def revert(self, data, force):
        names = data.draw(st.lists(st.sampled_from(list(self.model.patches)), unique=True))
        going, mine = names or list(self.model.patches), (self.site / MOD).read_bytes()
        overrides = any(name in self.model.edits for name in going)
        result = self.attempt(
            lambda model: model.revert(going, force), patchkit.revert, *names, force=force
        )
        if result:
            assert (result.saved and (result.saved / MOD).read_bytes()) == (
                (overrides and mine) or None
            )

    @rule()
    def apply_lost(self):
        lost = [name for name, state in self.model.states().items() if state == "lost"]
        versions = {name: self.model.patches[name].version for name in lost}

        def change(model):
            for name, version in versions.items():
                if name not in self.known:
                    raise Refused("has not applied it from a file")
                if not self.file(name).exists():
                    raise Refused("its file is gone")
                if self.versions[name] != version:
                    raise Refused("has changed")
            model.apply(versions)

        self.attempt(change, patchkit.apply, lost=True, verify="static")

    @rule(place=st.sampled_from(sorted(OUTSIDE)))
    def edit_outside_the_patches(self, place):
        self.model.edit(place)
        self.write()

    @precondition(lambda self: any(map(self.model.has, INSIDE)))
    @rule(data=st.data())
    def edit_inside_a_patch(self, data):
        self.model.edit(data.draw(st.sampled_from([*filter(self.model.has, INSIDE)])))
        self.write()

    @rule(path=st.sampled_from([MOD, HOOK]))
    def restore_a_file(self, path):
        self.model.replace(path)
        self.write()

    @rule(step=st.integers(0, 1))
    def upgrade(self, step):
        self.model.release += step
        self.model.replace(MOD, HOOK, TOOL, ADDED)
        for folder in self.site.glob("pkg*"):
            shutil.rmtree(folder)
        wheel = make_wheel(f"{self.model.release}.0", self.expected())
        zipfile.ZipFile(BytesIO(wheel)).extractall(self.site)

    @rule(keep=st.booleans())
    def move_or_copy_the_tree(self, keep):
        place = self.home / f"site {next(self.model.clock)}"
        self.site = Path((shutil.copytree if keep else shutil.move)(self.site, place))

    @rule()
    def another_user(self):
        os.environ["XDG_STATE_HOME"] = tempfile.mkdtemp(dir=self.home)
        self.known = set()

    @invariant()
    def the_files_are_the_models(self):
        found = {f"pkg/{file.name}": file.read_bytes() for file in self.site.glob("pkg/*.py")}
        assert found == self.expected()

    @invariant()
    def status_tells_the_truth(self):
        if self.model.patches:
            found = patchkit.status(target=self.site).patches
            assert [(patch.name, patch.state) for patch in found] == list(
                self.model.states().items()
            )
        else:
            assert not (self.site / ".patchkit/pkg/state.json").exists()


def _compiled(checker, contents):
    return [None for source in contents if compile(source, "planned", "exec")]


TestStacks = Stacks.TestCase
TestStacks.settings = settings(
    max_examples=settings().max_examples // 4,
    stateful_step_count=25,
    phases=[Phase.generate, Phase.shrink],
)
