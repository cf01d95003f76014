import os
import subprocess
from functools import cache

import pytest
import releases
from command_line import CommandLine
from harness import HERE, ON_A_GPU, Engines, Setup

import patchkit


def pytest_addoption(parser):
    help = "a pinned release, or 'all'; may be repeated (default: one of each variant)"
    parser.addoption("--release", action="append", help=help)


def pytest_configure(config):
    config.addinivalue_line("markers", "core: the hooks that differ between variants")
    if "PATCHKIT_ENGINE_PYTHON" not in os.environ:
        raise pytest.UsageError("run this suite with scripts/test-engine-vllm")


@cache
def chosen_releases(config):
    if ON_A_GPU:
        return [releases.served_by(os.environ["PATCHKIT_ENGINE_PYTHON"])]
    chosen = config.getoption("release") or releases.ONE_OF_EACH_VARIANT
    return releases.pinned() if chosen == ["all"] else list(map(releases.Release, chosen))


def pytest_generate_tests(metafunc):
    chosen = chosen_releases(metafunc.config)
    metafunc.parametrize("release", chosen, ids=str, indirect=True, scope="session")


def pytest_collection_modifyitems(config, items):
    """Drops what a release lacks. By default, only the oldest and the newest get every test."""
    by_default = not (ON_A_GPU or config.getoption("release"))
    core_only = releases.ONE_OF_EACH_VARIANT[1:-1] if by_default else []

    def is_wanted(item):
        release, setup = item.callspec.params["release"], item.callspec.params.get("setup")
        if setup and not release.serves(setup):
            return False
        return release.version not in core_only or item.get_closest_marker("core")

    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session")
def python():
    return os.environ["PATCHKIT_ENGINE_PYTHON"]


@pytest.fixture(scope="session")
def release(request):
    return request.param


@pytest.fixture
def eagle(release):
    """For a test that needs only one way to speculate."""
    return Setup("eagle", release.runners[0])


@pytest.fixture(scope="session")
def models(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for script in (HERE.parent / "make_models.py", HERE / "make_drafts.py"):
        subprocess.run([python, script, folder], check=True)
    return folder


@pytest.fixture(scope="session")
def engines_with(python, release, models, tmp_path_factory):
    started = []

    def start(*patches):
        scratch = tmp_path_factory.mktemp(f"engines-{release}-")
        release.copy_into(tree := scratch / "tree")
        if patches:
            with pytest.MonkeyPatch.context() as environment:
                environment.setenv("XDG_STATE_HOME", str(scratch))
                patchkit.apply(*patches, target=tree, verify="static")
        started.append(Engines(python, release, tree, models, scratch))
        return started[-1]

    yield start
    for engines in started:
        engines.close()


@pytest.fixture(scope="session")
def stock(engines_with):
    return engines_with()


@pytest.fixture(scope="session")
def patched(engines_with):
    return engines_with("spec-disable")


@pytest.fixture(scope="session")
def stock_cli(python, release, tmp_path_factory):
    with CommandLine(python, release, tmp_path_factory.mktemp("cli"), "--help") as cli:
        yield cli


@pytest.fixture(scope="session")
def patched_cli(python, release, tmp_path_factory):
    patches = "json-args", "full-help", "spec-disable"
    with CommandLine(python, release, tmp_path_factory.mktemp("cli"), "-h", *patches) as cli:
        yield cli
