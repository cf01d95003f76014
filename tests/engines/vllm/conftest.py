import os
import subprocess
from functools import cache

import pytest
import releases
from command_line import CommandLine
from copies import chosen_versions
from harness import HERE, Engines, Setup
from jobs import ON_A_GPU


@cache
def chosen_releases(config):
    if ON_A_GPU:
        return [releases.served_by(os.environ["PATCHKIT_ENGINE_PYTHON"])]
    versions = chosen_versions(config, "vllm", releases.ONE_OF_EACH_VARIANT)
    return list(map(releases.Release, versions))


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
def engines_class():
    return Engines


@pytest.fixture(scope="session")
def release(request):
    return request.param


@pytest.fixture
def eagle(release):
    """For a test that needs only one way to speculate."""
    return Setup("eagle", release.runners[0])


@pytest.fixture(scope="session")
def models(models, python):
    for script in ("make_drafts.py", "make_families.py"):
        subprocess.run([python, HERE / script, models], check=True)
    return models


@pytest.fixture(scope="session")
def stock_cli(python, release, tmp_path_factory):
    with CommandLine(python, release, tmp_path_factory.mktemp("cli"), "--help") as cli:
        yield cli


@pytest.fixture(scope="session")
def patched_cli(python, release, tmp_path_factory):
    patches = "json-args", "full-help", "spec-disable"
    with CommandLine(python, release, tmp_path_factory.mktemp("cli"), "-h", *patches) as cli:
        yield cli
