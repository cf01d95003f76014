"""Shared fixtures. Each suite defines the fixtures `release` and `engines_class`."""

import os
import subprocess

import pytest
from copies import patched_copy
from jobs import SHARED


def pytest_addoption(parser):
    help = "a pinned release, or 'all'; may be repeated (default: one of each variant)"
    parser.addoption("--release", action="append", help=help)


def pytest_configure(config):
    config.addinivalue_line("markers", "core: the few tests that run on every release")
    if "PATCHKIT_ENGINE_PYTHON" not in os.environ:
        raise pytest.UsageError("run these with scripts/test-engine-sglang or test-engine-vllm")


@pytest.fixture(scope="session")
def python():
    return os.environ["PATCHKIT_ENGINE_PYTHON"]


@pytest.fixture(scope="session")
def models(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    subprocess.run([python, SHARED / "make_models.py", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def engines_with(engines_class, python, release, models, tmp_path_factory):
    started = []

    def start(*patches):
        scratch = tmp_path_factory.mktemp(f"engines-{release}-")
        tree = patched_copy(release, scratch, *patches)
        started.append(engines_class(python, release, tree, models, scratch))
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
