import os
import signal
import zipfile

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")

from support import commit_all, index_server, release_file, sshd, tools, write  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.register_profile("long", settings.get_profile("seeded"), max_examples=10_000)
settings.load_profile("seeded")
# A background job starts with these ignored, and so would every process that a test signals.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_folders(tmp_path_factory, monkeypatch):
    """Isolate each test from the user's trees, environments and git settings."""
    for variable in ("XDG_CACHE_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path_factory.mktemp("xdg")))
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr("patchkit.host.tree.interpreter.SHARED_PLACES", ())
    monkeypatch.setenv("PATH", tools.SEARCH_PATH)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)


@pytest.fixture
def recent_git(monkeypatch, tmp_path_factory):
    """Puts a git that has reftables first on PATH, for the test and for patchkit."""
    folder = tmp_path_factory.mktemp("git")
    (folder / "git").symlink_to(tools.program("git"))
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


@pytest.fixture(scope="session")
def sglang_wheel():
    return release_file("sglang==0.5.9")


@pytest.fixture
def index(monkeypatch):
    with index_server.serving(monkeypatch) as server:
        yield server


@pytest.fixture(scope="session")
def _sshd(tmp_path_factory):
    with sshd.serving(tmp_path_factory.mktemp("sshd")) as machines:
        yield machines


@pytest.fixture
def machines(_sshd, monkeypatch):
    """The hosts box, two, three and four, each with an empty home."""
    _sshd.reset()
    monkeypatch.setenv("PATCHKIT_SSH", _sshd.client)
    return _sshd


@pytest.fixture
def sglang(sglang_wheel, tmp_path):
    """sglang 0.5.9 laid out like its repository, without folders that no patch reads."""
    root = tmp_path / "sglang"
    unused = ("/multimodal_gen/", "/models/", "/test/", ".dist-info/")
    with zipfile.ZipFile(sglang_wheel) as archive:
        names = [name for name in archive.namelist() if not any(part in name for part in unused)]
        archive.extractall(root / "python", names)
    return root


@pytest.fixture
def checkout(sglang):
    return commit_all(sglang)


@pytest.fixture
def tree(tmp_path):
    """A small package that any interpreter can import."""
    return write(
        tmp_path / "tree",
        {
            "pkg/__init__.py": "",
            "pkg/other.py": "VALUE = 1\n",
            "pkg/mod.py": """
                import os


                class Args:
                    first: int = 1
                    second: int = 2

                    def run(self):
                        total = self.first
                        total += self.second
                        return total, os.sep
                """,
        },
    )
