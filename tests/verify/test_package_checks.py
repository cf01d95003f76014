"""The checks of how changed code meets the rest of the package. A real Python is the judge."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import patchkit
from patchkit import AddImport, AddModule, Check, Insert, Patch, Remove, Replace, Variant
from patchkit.host.tree.tree import Tree
from patchkit.syntax.source import parse_newer
from patchkit.verify.cycles import find_cycles
from patchkit.workspace import Workspace
from support import cli, code, contents, make_venv, refused, release_file, tools, write


def apply(tree, *edits, **options):
    return patchkit.apply(Patch("p", edits=edits), target=tree, **{"verify": "static"} | options)


def error_of(tree, statement):
    process = subprocess.run(
        [sys.executable, "-Bc", statement], cwd=tree, capture_output=True, text=True
    )
    return process.stderr.strip().rpartition("\n")[2]


LIBRARY = {
    "pkg/net.py": """
        import abc, dataclasses, enum, functools, json

        def wait(seconds, *, jitter=0): ...
        def anything(*arguments, **options): ...
        def lenient(function):
            return functools.wraps(function)(lambda *arguments, **options: None)
        @lenient
        def wrapped(): ...

        class Mode(enum.Enum):
            SLOW = 1

        @dataclasses.dataclass
        class Config:
            size: int
            mode: Mode = Mode.SLOW

        def current() -> "Config | None":
            return Config(1)

        class Client:
            def __init__(self, config: Config):
                self.config = config
            def send(self, data): ...

        class Retrying(Client):
            delay = 1
            def send(self, data, again=False): ...

        class Bag:
            def __init__(self, **values):
                self.__dict__.update(values)
        class Proxy:
            def __getattr__(self, name): ...
        class Encoder(json.JSONEncoder): ...
        class Duck:
            quack = 1
            def dive(self):
                self.depth = 1

        class Backend(abc.ABC): ...
        class Settings: ...
        class Options: ...
        def load(**values) -> Settings:
            settings = Settings()
            for name, value in values.items():
                setattr(settings, name, value)
            return settings
        def fill(target, **values):
            vars(target).update(values)
        def options() -> Options:
            made = Options()
            fill(made, colour=1)
            return made
        class Tuner:
            def tune(self, config: Config, name):
                setattr(config, name, 1)
        def takes(function, keyword):
            return keyword in function.__code__.co_varnames
        try:
            from pkg.later import retry
            HAS_RETRY = True
        except ImportError:
            HAS_RETRY = False

        Config.patched = 1
        setattr(Config, "by_name", 1)
        """,
    "pkg/envs.py": """
        VARIABLES = {"PKG_DEBUG": 0}
        def __getattr__(name):
            if name in VARIABLES:
                return VARIABLES[name]
            raise AttributeError(name)
        """,
    "pkg/user.py": """
        import dataclasses, functools, inspect
        from pkg import envs, net
        from pkg.net import Client, Config, Duck, Mode, Retrying, wait

        class Worker(Client):
            def work(self, config: Config, client: Client, loose: Config):
                pass

        def main():
            config = Config(1)
            Worker(config).work(config, Retrying(config), Duck())
        """,
}
WORK, MAIN = "pkg.user:Worker.work", "import pkg.user; pkg.user.main()"


def by_hand(tree, lines):
    file = tree / "pkg/user.py"
    file.write_text(file.read_text().replace("pass", lines.replace("\n", "\n        ")))
    return error_of(tree, MAIN)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("wait(1, retries=3)", "pkg.net.wait takes no keyword retries"),
        ("net.wait(1, 2)", "is given 2 positional arguments, and takes 1"),
        ("wait(jitter=1)", "needs the argument seconds"),
        ("Config(1, retries=3)", "pkg.net.Config takes no keyword retries"),
        ("Config()", "needs the argument size"),
        ("Worker(config, retries=3)", "takes no keyword retries"),
        ("self.send(1, again=True)", "pkg.net.Client.send takes no keyword again"),
        ("super().__init__(config, retries=3)", "takes no keyword retries"),
        ("client.send(1, retries=3)", "takes no keyword retries"),
        ("net.RETRIES", "pkg.net has no member RETRIES"),
        ("envs.PKG_RETRIES", "pkg.envs has no member PKG_RETRIES"),
        ("Mode.FAST", "pkg.net.Mode has no member FAST"),
        ("self.delay", "pkg.user.Worker has no member delay"),
        ("self.retries = config.retries", "pkg.net.Config has no member retries"),
        ("print({'retries': self.config.retries})", "has no member retries"),
        ("net.current().retries", "has no member retries"),
        ("made = Client(config)\nmade.close()", "pkg.net.Client has no member close"),
        ("self.count += 1", "has no member count"),
        ("config.count += 1", "has no member count"),
        ("type(self)(config, retries=3)", "takes no keyword retries"),
        ("functools.partial(wait, retries=3)(1)", "takes no keyword retries"),
        ("dataclasses.replace(config, retries=3)", "Config takes no keyword retries"),
        ("net.Tuner().retries", "Tuner has no member retries"),
        ("net.Backend().register", "has no member register"),
        ("if isinstance(config, Config):\n    wait(1, retries=3)", "takes no keyword retries"),
        ("if not getattr(loose, 'version', 0):\n    net.RETRIES", "has no member RETRIES"),
        ("try:\n    net.RETRIES\nexcept TypeError:\n    ...", "has no member RETRIES"),
        ("try:\n    len()\nexcept TypeError:\n    wait()", "needs the argument seconds"),
    ],
)
def test_what_the_package_certainly_lacks_is_refused(tree, lines, cause):
    write(tree, LIBRARY)

    assert cause in refused(apply, tree, Replace(WORK, "pass", lines))
    assert by_hand(tree, lines).startswith(("TypeError", "AttributeError"))


@pytest.mark.parametrize(
    "lines",
    [
        "wait(seconds=1, jitter=2), wait(*[1]), wait(**{'seconds': 1})",
        "net.anything(1, retries=3), net.wrapped(retries=3)",
        "client.send(1, again=True), client.delay",
        "loose.quack",
        "config.patched, config.by_name, config.mode.value, Mode.SLOW.name",
        "net.Bag(a=1).a, net.Proxy().a, net.Encoder(indent=1).encode",
        "envs.PKG_DEBUG, net.json.dumps(1, indent=1)",
        "Duck.dive(self)\nself.depth",
        "self.fresh = 1\nself.fresh",
        "for config in [Duck()]:\n    config.quack",
        "[net.real for net in [1]], (lambda wait: wait(retries=3))(dict)",
        "if hasattr(config, 'retries'):\n    config.backoff",
        "getattr(config, 'retries', 0) and config.backoff",
        "try:\n    wait(1, retries=3)\nexcept TypeError:\n    wait(1)",
        "functools.partial(wait, jitter=1)(1), dataclasses.replace(config, mode=None)",
        "net.Backend.register(dict), Duck.mro()",
        "net.load(theta=1).theta, net.options().colour",
        "if 'retries' not in inspect.signature(wait).parameters:\n    return\nwait(1, retries=3)",
        "is_new = len(inspect.signature(wait).parameters) > 2\nis_new and wait(1, 2)",
        "if net.takes(wait, 'retries'):\n    wait(1, retries=3)",
        "if net.HAS_RETRY:\n    wait(1, retries=3)",
        "if isinstance(self, dict):\n    self.keys()",
    ],
)
def test_what_may_work_is_let_through(tree, lines):
    write(tree, LIBRARY)

    assert apply(tree, Replace(WORK, "pass", lines)).files
    assert error_of(tree, MAIN) == ""


def test_a_patch_may_bring_both_halves(tree):
    use = Replace(WORK, "pass", "wait(1, retries=config.retries)")
    field = patchkit.AddField("pkg.net:Config", "retries: int = 0")

    assert apply(
        write(tree, LIBRARY), use, field, patchkit.AddParameter("pkg.net:wait", "retries=0")
    ).files
    assert error_of(tree, MAIN) == ""


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("jitter=0", "noise=0", "takes no keyword jitter"),
        ("def send(self, data): ...", "def post(self, data): ...", "has no member send"),
        ("    mode: Mode = Mode.SLOW\n", "", "Config takes no keyword mode"),
        ("seconds, *,", "seconds, pool, *,", "needs the argument pool"),
        ("    size: int\n", "    size: int\n    pool: int\n", "needs the argument pool"),
    ],
)
def test_a_change_that_old_callers_do_not_follow_is_refused(tree, old, new, cause):
    by_hand(write(tree, LIBRARY), "wait(1, jitter=1), self.send(1), Config(1, mode=None)")
    edit = patchkit.ReplaceText("pkg/net.py", old, new)

    message = refused(apply, tree, edit)

    assert cause in message
    assert "pkg/user.py" in message


def test_a_new_field_does_not_make_the_check_parse_every_module_that_names_its_class(
    tree, monkeypatch
):
    write(
        tree,
        LIBRARY | {"pkg/typed.py": "from pkg.net import Config\ndef f(c: Config): Config(size=1)"},
    )
    parsed, parse = [], Workspace.outline

    def recording(workspace, path, *arguments, **options):
        parsed.append(path)
        return parse(workspace, path, *arguments, **options)

    monkeypatch.setattr(Workspace, "outline", recording)
    apply(tree, patchkit.AddField("pkg.net:Config", "extra: int = 0", before="mode"))

    assert "pkg/user.py" in parsed  # its call is positional
    assert "pkg/typed.py" not in parsed


def test_cls_may_get_a_member_from_a_class_that_it_is_mixed_with(tree):
    source = """
        class Kit:
            @classmethod
            def run(cls):
                pass
        class Fixture:
            fast = 1
        """
    write(tree, {"pkg/mod.py": source})

    assert "has no member slow" in refused(
        apply, tree, Replace("pkg.mod:Kit.run", "pass", "cls.slow")
    )
    assert apply(tree, Replace("pkg.mod:Kit.run", "pass", "cls.fast")).files


def test_a_class_for_tests_may_be_mixed_into_one_outside_the_package(tree):
    write(tree, {"pkg/test/kits.py": "class Kit:\n    def check(self):\n        pass\n"})

    assert apply(tree, Replace("pkg.test.kits:Kit.check", "pass", "self.assertTrue(1)")).files


def test_cls_may_be_any_subclass(tree):
    source = """
        class Batch:
            def __init__(self, size): ...
            @classmethod
            def new(cls):
                return cls(size=1)
        """
    edit = Replace("pkg.mod:Batch.new", "cls(size=1)", "cls(size=1, ids=[])")

    assert "takes no keyword ids" in refused(apply, write(tree, {"pkg/mod.py": source}), edit)
    subclass = (
        "from pkg.mod import Batch\nclass Lora(Batch):\n    def __init__(self, size, ids): ..."
    )
    assert apply(write(tree, {"pkg/lora.py": subclass}), edit).files


@pytest.mark.parametrize("use", ["self.from_later()", "self.model_config.from_later"])
def test_the_real_scheduler_is_checked(tmp_path, use):
    shutil.unpack_archive(release_file("sglang==0.5.9"), tmp_path)
    edit = Insert("sglang.srt.managers.scheduler:Scheduler.get_next_batch_to_run", use, at="start")

    assert "has no member from_later" in refused(apply, tmp_path / "sglang", edit)


def test_a_wrong_call_that_was_there_before_does_not_count(tree):
    by_hand(write(tree, LIBRARY), "wait(1, retries=3)")

    assert apply(tree, Replace(WORK, "3", "4")).files


@pytest.mark.parametrize(
    ("added", "fails"),
    [
        ("from pkg.server import LIMIT", True),
        ("from .server import LIMIT", True),
        ("from pkg.middle import LIMIT", True),
        ("import pkg.server\nX = pkg.server.LIMIT", True),
        ("from pkg import server\ndef f(limit=server.LIMIT): ...", True),
        ("if len(''):\n    pass\nelse:\n    from pkg.server import LIMIT", True),
        ("def f():\n    from pkg.server import LIMIT\nf()", True),
        ("from pkg.server import EARLY", False),
        ("from pkg import server\ndef f(): return server.LIMIT", False),
        ("def f():\n    from pkg.server import LIMIT", False),
        ("try:\n    from pkg.server import LIMIT\nexcept ImportError:\n    pass", False),
        ("import typing\nif typing.TYPE_CHECKING:\n    from pkg.server import LIMIT", False),
    ],
)
def test_an_import_cycle_is_refused_only_if_it_fails(tree, added, fails):
    files = {
        "pkg/server.py": "EARLY = 1\nfrom pkg import (\n    other,\n)\nLIMIT = 3\n",
        "pkg/middle.py": "from pkg.server import LIMIT\n",
    }
    edit = Insert("pkg.other", added, at="end")

    if fails:
        assert "would fail on an import cycle" in refused(apply, write(tree, files), edit)
        write(tree, {"pkg/other.py": added})
    else:
        apply(write(tree, files), edit)

    assert bool(error_of(tree, "import pkg.server")) == fails


CYCLE = AddImport("pkg.other", "from pkg.server import LIMIT")


def test_a_cycle_that_an_existing_try_would_hide_is_refused(tree):
    server = (
        "try:\n    from pkg.other import VALUE\nexcept ImportError:\n    VALUE = 0\nLIMIT = 3\n"
    )

    assert "hides the error" in refused(apply, write(tree, {"pkg/server.py": server}), CYCLE)


def test_a_cycle_through_another_modules_branch_is_refused_if_that_branch_runs(tree):
    server = "import sys\nif sys.platform {} 'none':\n    import pkg.other\nLIMIT = 3\n"

    write(tree, {"pkg/server.py": server.format("!=")})
    assert "pkg.server would no longer import" in refused(apply, tree, CYCLE, verify="auto")
    write(tree, {"pkg/server.py": server.format("==")})
    assert apply(tree, CYCLE, verify="auto").files
    assert error_of(tree, "import pkg.server") == ""


TABLES = """
    BACKENDS = {
        "triton": 1,
    }

    def backend(name):
        return {"triton": 2}[name]
    """


@pytest.mark.parametrize(
    ("user", "old"),
    [
        ("from pkg.tables import BACKENDS\nX = BACKENDS['triton']", '"triton": 1'),
        ("from .tables import BACKENDS as B\nclass A:\n    x = B['triton']", '"triton": 1'),
        ("from pkg import tables\nif True:\n    X = tables.backend('triton')", '"triton": 2'),
    ],
)
@pytest.mark.parametrize("python", [None, sys.executable])
def test_an_unchanged_module_that_would_stop_importing_is_refused(tree, user, old, python):
    write(tree, {"pkg/tables.py": TABLES, "pkg/server.py": user})
    edit = patchkit.ReplaceText("pkg/tables.py", old, old.replace("triton", "other"))

    assert "pkg.server would no longer import" in refused(
        apply, tree, edit, verify="auto", python=python
    )


@pytest.mark.parametrize(
    "user",
    [
        "X = BACKENDS['never']",
        "def later():\n    return BACKENDS\nopen(MARK, 'w')",
        "def main(table):\n    open(MARK, 'w')\nmain(BACKENDS)",
    ],
)
def test_broken_modules_scripts_and_mere_importers_do_not_count(tree, tmp_path, user):
    header = f"from pkg.tables import BACKENDS\nMARK = {str(tmp_path / 'ran')!r}\n"
    write(tree, {"pkg/tables.py": TABLES, "pkg/server.py": header + user})

    assert apply(tree, Replace("pkg.tables", "1", "3"), verify="auto").files
    assert not (tmp_path / "ran").exists()


NAMES = ["pkg", "pkg.a", "pkg.b", "pkg.c"]
FORMS = ["from {} import X", "import {}", "import {0}\n{0}.X", "X = 1"]
LINES = st.builds(str.format, st.sampled_from(FORMS), st.sampled_from(NAMES))


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(st.lists(st.lists(LINES, max_size=2), min_size=4, max_size=4), st.integers(0, 3), LINES)
def test_cycles_are_judged_as_python_does(tmp_path_factory, bodies, changed, added):
    root = tmp_path_factory.mktemp("cycle")
    paths = ["pkg/__init__.py", "pkg/a.py", "pkg/b.py", "pkg/c.py"]
    files = {path: "\n".join([*body, "X = 1\n"]) for path, body in zip(paths, bodies, strict=True)}
    script = f"""
        import sys
        for name in {NAMES}:
            for loaded in {NAMES}:
                sys.modules.pop(loaded, None)
            try:
                __import__(name)
                print(name)
            except (ImportError, AttributeError):
                pass
        """

    def importable():
        return {*subprocess.check_output([sys.executable, "-BSc", code(script)], cwd=root).split()}

    workspace = Workspace(tree := Tree(write(root, files) / "pkg"))
    workspace[paths[changed]] = (new := f"{added}\n{files[paths[changed]]}").encode()
    assume(len(importable()) == len(NAMES))
    found = find_cycles(workspace, tree).problems
    write(root, {paths[changed]: new})

    assert bool(found) == (len(importable()) < len(NAMES))


SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")


@pytest.mark.parametrize("verify", ["auto", "static"])
@pytest.mark.parametrize(
    ("rival", "edit"),
    [
        (f"other{SUFFIX}", Replace("pkg.other", "1", "2")),
        ("other.abi3.so", patchkit.ReplaceText("pkg/other.py", "1", "2")),
        ("__init__.so", Insert("pkg", "X = 1", at="end")),
        ("other/__init__.py", patchkit.ReplaceText("pkg/other.py", "1", "2")),
    ],
)
def test_a_module_that_python_would_not_read_is_refused(tree, rival, edit, verify):
    write(tree, {f"pkg/{rival}": ""})

    assert "would have no effect" in refused(
        apply, tree, edit, python=sys.executable, verify=verify
    )


@pytest.mark.parametrize("rival", ["other.abi3.so", "other/__init__.py"])
def test_status_fails_if_a_patched_module_is_shadowed_later(tree, rival):
    apply(tree, Replace("pkg.other", "1", "2"))
    write(tree, {f"pkg/{rival}": ""})

    shown = cli("status", "p", "--target", tree, expect=1)

    assert "shadowed p" in shown.stdout
    assert f"Python imports pkg/{rival} instead of pkg/other.py" in shown.stderr


def test_the_matrix_does_not_pass_an_edit_that_it_could_not_try(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(release_file("sglang==0.5.9").parents[2]))

    def label(path):
        edits = [Insert("sglang", "X = 1", at="end"), patchkit.ReplaceText(path, "a", "b")]
        return patchkit.matrix(Patch("p", edits=edits), releases="sglang==0.5.9").cells[0].label

    assert label("sglang/jit_kernel/csrc/absent.cuh") == "breaks"
    assert label("docs/index.md") == "applies in part"


def test_a_module_compiled_for_another_python_is_no_rival(tree):
    write(tree, {"pkg/other.cpython-38-x86_64-linux-gnu.so": ""})

    assert "would have no effect" in refused(apply, tree, Replace("pkg.other", "1", "2"))
    assert apply(tree, Replace("pkg.other", "1", "2"), python=sys.executable).files


def test_a_module_that_the_package_replaces_is_refused(tree):
    write(tree, {"pkg/__init__.py": "import sys, pkg.mod\nsys.modules['pkg.other'] = pkg.mod\n"})

    assert "has no effect" in refused(apply, tree, Replace("pkg.other", "1", "2"), verify="auto")


def test_a_module_that_is_imported_at_start_up_is_checked_as_patched(tree, tmp_path):
    write(make_venv(tmp_path / "env"), {"a.pth": f"{tree}\nimport pkg.other\n"})

    message = refused(
        apply, tree, Replace("pkg.other", "1", "1 // 0"), verify="auto", python=tmp_path / "env"
    )

    assert "ZeroDivisionError" in message


NEWER = """
    from pkg.other import VALUE

    type Pair[T] = tuple[
        T, Later
    ]

    class Later[
        T: int, *Rest
    ](list[T]):
        def first[U](self, default: U, *rest: *Rest) -> T | U:
            try:
                return f"{ {"a": 1}["a"]:{
                    VALUE}}" "and more"
            except* OSError as error:
                print(error)

    def last(): ...
    """


@pytest.fixture
def newer(tree):
    return write(tree, {"pkg/newer.py": NEWER})


def test_newer_syntax_keeps_its_lines():
    assert parse_newer(code(NEWER).encode()).body[-1].lineno == code(NEWER).count("\n")
    assert parse_newer(b"def broken(:\n") is None


def test_a_module_in_newer_syntax_is_checked(newer):
    def refusal(*edits):
        return refused(apply, newer, *edits, python=tools.python("3.12"))

    assert "pkg/newer.py:1" in refusal(Remove("pkg.other", "VALUE = ..."))
    assert "pkg.newer.gone is imported" in refusal(
        AddImport("pkg.mod", "from pkg.newer import gone")
    )
    assert "takes no keyword a" in refusal(
        AddModule("pkg.new", "import pkg.newer\npkg.newer.last(a=1)")
    )
    assert "name typo is undefined" in refusal(
        AddModule("pkg.new", code(NEWER).replace("VALUE}", "typo}"))
    )
    if sys.version_info < (3, 12):
        assert "newer than Python" in refusal(Insert("pkg.newer", "X = 1", at="end"))
    assert "import cycle" in refusal(AddImport("pkg.other", "from pkg.newer import last"))


def test_a_name_in_newer_syntax_is_not_called_missing(newer):
    edits = [
        AddImport("pkg.mod", "from pkg.newer import Pair, last"),
        AddModule("pkg.new", code(NEWER)),
    ]
    patch = Patch("p", variants=[Variant("new", edits, when=["pkg.newer:Later.first"])])
    options = {"target": newer, "python": tools.python("3.12")}

    assert patchkit.apply(patch, verify="import", **options).files
    answers = patchkit.probe("pkg.newer:Later.first", "pkg.newer.gone", **options).answers
    assert [answer.state for answer in answers] == ["found", "missing"]


NEEDS_THE_SERVERS = Patch("p", edits=[AddImport("pkg.other", "import only_in_the_servers")])


def serving_environment(prefix, tree):
    write(make_venv(prefix), {"pkg.pth": f"{tree}\n", "only_in_the_servers.py": ""})
    return prefix / "bin"


@pytest.mark.parametrize(
    "place",
    [
        "home/.venv",
        "home/venvs/serve",
        "home/work/team/serve/.venv",
        "home/miniforge3/envs/serve",
        "home/.pyenv/versions/serve",
        "opt/app/venv",
        "tree/env",
    ],
)
def test_the_serving_environment_is_found_where_operators_keep_it(
    tree, tmp_path, monkeypatch, place
):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr("patchkit.host.tree.interpreter.SHARED_PLACES", [str(tmp_path / "opt")])
    serving_environment(tmp_path / "home/a-decoy", shutil.copytree(tree, tmp_path / "copy"))
    folder = serving_environment(tmp_path / place, tree)

    result = patchkit.apply(NEEDS_THE_SERVERS, target=tree, verify="import")

    assert os.path.dirname(result.python) == str(folder)


@pytest.mark.parametrize("other", ["home/docs", "tree/.venv"])
def test_of_several_environments_the_one_with_the_dependencies_is_used(
    tree, tmp_path, monkeypatch, other
):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    write(tree, {"pkg/gpu.py": "import only_in_the_servers\n"})
    write(make_venv(tmp_path / other), {"pkg.pth": f"{tree}\n"})
    folder = serving_environment(tmp_path / "home/serve", tree)

    assert os.path.dirname(patchkit.apply(NEEDS_THE_SERVERS, target=tree).python) == str(folder)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_a_strangers_environment_is_not_run(tree, tmp_path):
    os.chown(serving_environment(tmp_path / "env", tree), 65534, 65534)

    assert apply(tree, Replace("pkg.other", "1", "2")).python is None


def test_a_running_servers_interpreter_is_found(tree, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("far") / "from/the/tree"
    write(make_venv(prefix), {"only_in_the_servers.py": ""})
    command = [prefix / "bin/python", "-Bc", "import pkg; print(flush=True); input()"]
    with subprocess.Popen(
        command, cwd=tree, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        server.stdout.readline()
        result = patchkit.apply(NEEDS_THE_SERVERS, target=tree, verify="import")
        server.communicate(b"\n")

    assert result.python == str(command[0])


def test_with_no_serving_interpreter_another_stands_in(tree):
    before = contents(tree)
    failing = Patch(
        "p", edits=[Replace("pkg.other", "1", "2")], checks=[Check("c", "pkg", "assert 0")]
    )

    assert "ZeroDivisionError" in refused(
        apply, tree, Replace("pkg.other", "1", "1 // 0"), verify="auto"
    )
    assert 'the check "c" fails' in refused(patchkit.apply, failing, target=tree)
    assert "give --python" in refused(patchkit.apply, NEEDS_THE_SERVERS, target=tree)
    assert contents(tree) == before


def test_a_stand_in_may_lack_the_packages_dependencies(tree):
    patch = """
        from patchkit import *
        P = Patch("p", edits=[AddImport("pkg.other", "import torch_like")])
        """
    write(tree, {"pkg/gpu.py": "import torch_like\n", "p.py": patch})

    shown = cli("apply", "p.py", "--target", ".", cwd=tree).stdout

    assert "stands in, as no interpreter imports this tree" in shown
    assert "Checked 1 module (static only)" in shown
