"""`probe`: what the source says of modules, definitions and flags."""

import shutil
import subprocess
import sys
import zipfile
from contextlib import closing

import pytest

import patchkit
from patchkit.host.dispatch import TargetSpec
from patchkit.host.progress import silent
from patchkit.remote.connection import Connection
from patchkit.snapshots.fetch import cached_file
from patchkit.snapshots.ranges import pinned
from support import CHECKOUT, cli, cli_json, make_venv, refused, tools, write

PACKAGE = {
    "pkg/__init__.py": """
        from . import base
        from .mod import Args as Renamed
        from .starred import *
        raise SystemExit("never imported")
        """,
    "pkg/base.py": '''
        from typing import TYPE_CHECKING
        import absent_dependency
        if TYPE_CHECKING:
            from pkg.mod import Args
        LIMIT = 8
        class Base(Exception):
            size: int = LIMIT
            """How many."""
            def __init__(self):
                self.state = {}
        class Layer(absent_dependency.Module): ...
        ''',
    "pkg/mod.py": '''
        import pkg.base as base
        class Args(base.Base):
            names: list[str] = field(default_factory=list)
            def run(self, fast: bool = True) -> int:
                """Runs it."""
            @property
            def ready(self): ...
            @ready.setter
            def ready(self, value): ...
        DEFAULT = Args()
        ''',
    "pkg/starred.py": "__all__ = ['shown']\ndef shown(): ...\ndef hidden(): ...\n",
    "pkg/loop.py": "from pkg.loop import x\na = b\nb = a\nclass A(B): ...\nclass B(A): ...\n",
    "pkg/space/deep.py": "",
    "pkg/left/__pycache__/old.cpython-311.pyc": "",
    "pkg/_C.abi3.so": "",
}


@pytest.fixture
def ask(tmp_path):
    write(tmp_path, PACKAGE)
    return lambda name: patchkit.probe(name, target=tmp_path).answers[0]


@pytest.fixture(scope="module")
def vllm(tmp_path_factory):
    """An environment with vLLM 0.20.1, without its models."""
    folder = tmp_path_factory.mktemp("vllm") / "ml env's $HOME"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(CHECKOUT / ".cache"))
        wheel = cached_file(pinned("vllm==0.20.1")[0], silent)
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if "/model_executor/" not in name]
        archive.extractall(make_venv(folder), names)
    return folder / "bin" / "python3"


@pytest.mark.parametrize(
    ("name", "kind", "defined_as"),
    [
        ("pkg", "package", "pkg"),
        ("pkg.space.deep", "module", "pkg.space.deep"),
        ("pkg._C", "compiled module", "pkg._C"),
        ("pkg:base", "module", "pkg.base"),
        ("pkg.mod:Args.run", "method", "pkg.mod:Args.run"),
        ("pkg.Renamed.ready", "property", "pkg.mod:Args.ready"),
        ("pkg.mod.Args.size", "field", "pkg.base:Base.size"),
        ("pkg.mod:DEFAULT.state", "field", "pkg.base:Base.state"),
        ("pkg.shown", "function", "pkg.starred:shown"),
        ("pkg.base:absent_dependency", "import", "pkg.base:absent_dependency"),
    ],
)
def test_a_name_is_followed_to_where_it_is_written(ask, name, kind, defined_as):
    answer = ask(name)

    assert (answer.state, answer.kind, answer.defined_as) == ("found", kind, defined_as)


def test_place_type_default_and_help(ask, tmp_path):
    size, run = ask("pkg.Renamed.size"), ask("pkg.Renamed.run")

    assert size.place == f"{tmp_path}/pkg/base.py:7"
    assert (size.type, size.default, size.help) == ("int", "8", "How many.")
    assert (run.type, run.help) == ("(self, fast: bool=True) -> int", "Runs it.")
    assert ask("pkg.mod:Args.names").default == "[]"


@pytest.mark.parametrize(
    ("name", "near"),
    [
        ("pkg.mods", ["pkg.mod"]),
        ("pkg.deep", ["pkg.space.deep"]),
        ("pkg.hidden", ["pkg.starred:hidden"]),
        ("pkg.base:Args", ["pkg.mod:Args"]),
        ("pkg.mod:Args.sise", ["pkg.mod:Args.size"]),
        ("pkg.left", []),
        ("pkg.loop:a.y", []),
    ],
)
def test_what_is_missing_gets_near_matches(ask, name, near):
    assert (ask(name).state, ask(name).near) == ("missing", near)


@pytest.mark.parametrize(
    "name",
    [
        "pkg._C:op",
        "pkg.base:Layer.forward",
        "torch",
        "pkg.loop:x.y",
        "pkg.loop:A.y",
    ],
)
def test_what_the_source_cannot_tell_is_not_called_missing(ask, name):
    assert ask(name).state == "unknown"


def test_other_packages_and_compiled_modules_are_asked_of_the_interpreter(tmp_path):
    files = {
        "pkg/__init__.py": "import dep\nclass Layer(dep.Module): ...\n",
        "dep.py": "class Module:\n    def forward(self): ...\n",
    }
    [compiled] = tools.environment("python3.12").glob("lib/python3.12/lib-dynload/_bisect.*")
    shutil.copy(compiled, write(make_venv(tmp_path, tools.python("3.12")), files) / "pkg")
    names = ["pkg.Layer.forward", "pkg._bisect:insort_left", "pkg._bisect:absent", "torch"]
    answers = patchkit.probe(*names, python=tmp_path).answers

    assert [answer.state for answer in answers] == ["found", "found", "missing", "missing"]
    assert answers[0].defined_as == "dep:Module.forward"


def test_bad_input_is_refused(tree):
    for name in ("", "pkg/mod.py", "pkg..mod", "pkg:", "-", "pkg.*"):
        assert "is not a module, a definition or a flag" in refused(patchkit.probe, name)
    assert "this is pkg" in refused(patchkit.probe, "pkg", "--flag", target=tree)
    write(tree, {"pkg/mod.py": "def broken(:"})
    assert "cannot read pkg.mod" in refused(patchkit.probe, "pkg.mod:Args", target=tree)


def test_sglangs_flags_before_and_after_a_patch(sglang):
    flag = "--speculative-disable-batch-threshold"
    names = ["--tp_size", "--api-key=secret", "--tp", flag]
    size, key, short, absent = patchkit.probe(*names, target=sglang).answers

    assert (size.defined_as, size.aliases) == ("--tensor-parallel-size", ["--tp-size"])
    assert (size.type, size.default, size.remark) == (
        "int",
        "1",
        "SGLang takes it only as --tp-size",
    )
    assert (key.name, key.state) == ("--api-key", "found")
    assert (short.state, short.near[0]) == ("missing", "--tp-size")
    assert (absent.state, absent.patch) == ("missing", "spec-disable")
    patchkit.apply("spec-disable", target=sglang, verify="static")
    assert patchkit.probe(flag, target=sglang).answers[0].default == "0"


def test_vllms_flags_as_typed(vllm):
    flags = ["--speculative-config", "-tp", "-dph", "--no-enable_prefix_caching", "-cc.mode"]
    document = cli_json("probe", *flags, "--python", vllm)
    speculation, size, *_ = document["names"]

    assert [entry["name"] for entry in document["names"]] == flags
    assert speculation["help"] == "Speculative decoding configuration."
    assert (size["defined_as"], size["type"], size["default"]) == (
        "--tensor-parallel-size",
        "int",
        "1",
    )
    lines = cli("probe", "--python", vllm, "--", "--host", "--prot", expect=1).stdout
    assert "    Found --host (flag)\n" in lines
    assert "  Missing --prot\n          near:    --port\n" in lines


def test_it_loads_neither_libcst_nor_the_framework(vllm):
    script = (
        f"import patchkit, sys; assert patchkit.probe('vllm.LLM', '-tp', python={str(vllm)!r}).ok;"
        "assert not {'libcst', 'vllm'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_asking_a_remote_environment_for_a_module(vllm, machines):
    """By hand, this is a Python line inside two layers of shell quotes."""
    name = "vllm.v1.spec_decode.dflash"
    lines = cli("probe", name, "--host", "box", "--python", vllm).stdout
    hosts = ["--host", "box", "--host", "two"]
    both = cli_json("probe", f"{name}2", *hosts, "--python", vllm, expect=1)["hosts"]

    assert f"Found {name} (module)" in lines
    assert [result["names"][0]["near"][0] for result in both.values()] == [name, name]


def test_a_host_that_is_down_does_not_hide_the_others_answers(vllm, machines):
    words = ["probe", "vllm.v1.spec_decode.dflash", "--host=down", "--host=box", "--python", vllm]

    lines, document = cli(*words, expect=1).stdout, cli_json(*words, expect=1)

    assert lines.endswith("dflash.py\n    Hosts failed on down\n")
    assert {host: result["ok"] for host, result in document["hosts"].items()} == {
        "down": False,
        "box": True,
    }


def test_a_host_answers_in_one_round_trip_and_sends_no_source(vllm, machines):
    with closing(Connection("box", TargetSpec(python=vllm))) as host:
        host.open(silent)
        assert patchkit.probe("vllm.LLM.chat", "-tp", "--port", python=vllm, host=host).ok

    assert host.round_trips == 1
    # Every tree's list of files is sent.
    assert host.bytes_moved < next(vllm.parents[1].rglob("RECORD")).stat().st_size
