import os
import shutil
import subprocess

import pytest
from harness import HERE, Engines

import patchkit


@pytest.fixture(scope="session")
def python():
    if "PATCHKIT_ENGINE_PYTHON" not in os.environ:
        pytest.exit("run this suite with scripts/test-engine", returncode=2)
    return os.environ["PATCHKIT_ENGINE_PYTHON"]


@pytest.fixture(scope="session")
def installed(python):
    """The environment's own, unpatched copy of SGLang."""
    status = patchkit.status(python=python)
    assert (status.tree.version, status.patches) == ("0.5.9", [])
    return status.tree.folder


@pytest.fixture(scope="session")
def models(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    subprocess.run([python, HERE / "make_models.py", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def engines_with(python, installed, models, tmp_path_factory):
    started = []

    def start(*patches):
        scratch = tmp_path_factory.mktemp("engines")
        shutil.copytree(installed, scratch / "tree" / "sglang")
        if patches:
            with pytest.MonkeyPatch.context() as environment:
                environment.setenv("XDG_STATE_HOME", str(scratch))
                patchkit.apply(*patches, target=scratch / "tree", verify="static")
        started.append(Engines(python, scratch / "tree", models, scratch))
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
def without_gate(engines_with):
    """The patch less its hooks in the workers: the flag parses, and does nothing."""
    [patch] = patchkit.load_patches("spec-disable")
    edits = [edit for edit in patch.variants[0].edits if not isinstance(edit, patchkit.Replace)]
    return engines_with(patchkit.Patch("no-gate", edits=edits))
