import os
import shutil
import subprocess

import pytest
import releases
from harness import HERE, ON_A_GPU, Engines

import patchkit


def pytest_addoption(parser):
    help = "a pinned release, or 'all'; may be repeated (default: one of each variant)"
    parser.addoption("--release", action="append", help=help)


def pytest_configure(config):
    config.addinivalue_line("markers", "core: the shortest proof, which every release gets")


def pytest_generate_tests(metafunc):
    chosen = metafunc.config.getoption("release") or releases.ONE_OF_EACH_VARIANT
    versions = releases.pinned_versions() if chosen == ["all"] else chosen
    metafunc.parametrize(
        "release", ["gpu"] if ON_A_GPU else versions, indirect=True, scope="session"
    )


@pytest.fixture(scope="session")
def python():
    if "PATCHKIT_ENGINE_PYTHON" not in os.environ:
        pytest.exit("run this suite with scripts/test-engine-sglang", returncode=2)
    return os.environ["PATCHKIT_ENGINE_PYTHON"]


@pytest.fixture(scope="session")
def release(request, python):
    if ON_A_GPU:
        return releases.served_by(python)
    return releases.installed_beside(python, request.param)


@pytest.fixture(params=[False, True], ids=["serial", "overlap"])
def overlap(request, release):
    """Both workers where there are two, and else the default scheduling."""
    if not request.param and not release.has_two_workers:
        pytest.skip("one worker")
    return request.param


@pytest.fixture(scope="session")
def models(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    subprocess.run([python, HERE.parent / "make_models.py", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def engines_with(release, models, tmp_path_factory):
    started = []

    def start(*patches):
        scratch = tmp_path_factory.mktemp(f"engines-{release.version}-")
        tree = scratch / "tree"
        shutil.copytree(release.package, tree / "sglang")
        if patches:
            with pytest.MonkeyPatch.context() as environment:
                environment.setenv("XDG_STATE_HOME", str(scratch))
                patchkit.apply(*patches, target=tree, verify="static")
        started.append(Engines(release, tree, models, scratch))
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
def gpus(python):
    count = "import torch; print(torch.cuda.device_count())"
    return int(subprocess.check_output([python, "-c", count]))
