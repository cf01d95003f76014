"""A patch is refused where the class that it changes is not the one that runs."""

import zipfile

import pytest

import patchkit
from patchkit import Insert, InUse, Patch
from support import code, contents, refused, release_file, write
from support.hand_edits import change

WORKERS = """
    class Old:
        def run(self):
            return 1


    class Heir(Old):
        def run(self):
            return super().run()


    class Rebel(Old):
        def run(self):
            return 2


    class New:
        pass


    Alias = Old
    """


def apply(tree, body, **options):
    chooser = "from . import workers\nfrom .workers import Heir, New, Old, Rebel\n\n"
    chooser += "def make(args):\n" + "".join(f"    {line}\n" for line in code(body).splitlines())
    write(tree, {"pkg/workers.py": WORKERS, "pkg/main.py": chooser})
    claim = InUse(["pkg.workers:Old.run"], chosen_in=["pkg.main:gone", "pkg.main:make"], **options)
    patch = Patch("a", edits=[Insert("pkg.workers:Old.run", "x = 1", at="start")], in_use=[claim])
    return patchkit.apply(patch, target=tree, verify="static")


@pytest.mark.parametrize(
    ("body", "options"),
    [
        ("return Old()", {}),
        ("return Heir", {}),
        ("return workers.Alias(args)", {}),
        ("return 'pkg.workers.Old'", {}),
        ("kind = New\nkind = Old\nreturn kind()", {}),
        ("if args.new:\n    raise ValueError\nreturn args.plugin or None if args.x else Old", {}),
        (
            "if args.x and args.is_new():\n    return New\nreturn Old",
            {"given": {"*.is_*()": False}},
        ),
        ("if args.x or not args.new:\n    return Old\nreturn New", {"given": {"args.new": False}}),
        ("args.log = New()\nwith args:\n    args.worker = Old()", {"into": "args.worker"}),
    ],
)
def test_a_class_that_is_chosen_passes(tree, body, options):
    assert apply(tree, body, **options).files


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return New()", "can run New"),
        ("return Rebel()", "can run Rebel"),
        ("from pkg.workers import New as Old\nreturn Old()", "can run New"),
        ("if args.unknown:\n    return New\nreturn Old", "can run New"),
        ("kind = Old\nif args.x:\n    kind = New\nreturn kind()", "can run New"),
        ("try:\n    return New()\nexcept ImportError:\n    return Old()", "can run New"),
        ("return args.factory()\nreturn Old", "changes Old, which this tree does not use"),
    ],
)
def test_one_that_is_not_is_refused(tree, body, message):
    assert message in refused(apply, tree, body)


def test_a_choice_that_cannot_be_found_is_refused(tree):
    claim = InUse(["pkg.mod:Args"], chosen_in=["pkg.mod:make"])
    patch = Patch("a", edits=[patchkit.AddField("pkg.mod:Args", "a = 0")], in_use=[claim])

    assert "not found: pkg.mod:make" in refused(patchkit.apply, patch, target=tree)
    assert "a list of hooks" in refused(InUse, "pkg.mod:Args", chosen_in=["pkg.mod:make"])


@pytest.mark.parametrize(
    ("release", "path", "old", "new"),
    [
        # The default worker gives way, while its module and the other worker stay.
        ("sglang==0.5.9", "srt/speculative/spec_info.py", "return EAGLEWorker\n", "return Next\n"),
        ("vllm==0.20.1", "v1/worker/gpu_worker.py", "= GPUModelRunnerV1(", "= Next("),
        ("vllm==0.20.1", "config/scheduler.py", "return AsyncScheduler", "return Next"),
    ],
)
def test_spec_disable_refuses_a_release_that_chooses_another_class(
    tmp_path, release, path, old, new
):
    package = tmp_path / release.partition("=")[0]
    with zipfile.ZipFile(release_file(release)) as archive:
        unused = ("/multimodal_gen/", "/models/", "/test/", "/layers/")
        names = [name for name in archive.namelist() if not any(part in name for part in unused)]
        archive.extractall(tmp_path, names)
    change(package / path, old, new)
    with (package / path).open("a") as file:
        file.write(f"from {package.name}.next import Next\n")
    write(package, {"next.py": "class Next:\n    pass\n"})
    before = contents(package)

    message = refused(patchkit.apply, "spec-disable", target=package, verify="static")

    assert "this tree can run Next, which the patch's change does not reach" in message
    assert f"at: {package / path}:" in message
    assert contents(package) == before
