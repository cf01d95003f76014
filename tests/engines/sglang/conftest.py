import subprocess

import pytest
import releases
from copies import chosen_versions
from harness import HERE, Engines
from jobs import ON_A_GPU


def pytest_generate_tests(metafunc):
    versions = chosen_versions(metafunc.config, "sglang", releases.ONE_OF_EACH_VARIANT)
    metafunc.parametrize(
        "release", ["gpu"] if ON_A_GPU else versions, indirect=True, scope="session"
    )


@pytest.fixture(scope="session")
def engines_class():
    return Engines


@pytest.fixture(scope="session")
def release(request, python):
    if ON_A_GPU:
        return releases.served_by(python)
    return releases.installed_beside(python, request.param)


@pytest.fixture(scope="module", params=[False, True], ids=["serial", "overlap"])
def overlap(request, release):
    """Both workers where there are two, and else the default scheduling."""
    if not request.param and not release.has_two_workers:
        pytest.skip("one worker")
    return request.param


@pytest.fixture
def newest(release):
    """Skip unless this is 1.0.1 or later, on a CPU: the test needs the CPU's stand-ins."""
    if ON_A_GPU or not release.since("1.0.1"):
        pytest.skip("for SGLang 1.0.1 on a CPU")


@pytest.fixture(scope="session")
def moe(python, models):
    subprocess.run([python, HERE / "make_more_models.py", models], check=True)
    return models / "Qwen3-MoE"


@pytest.fixture(scope="session")
def gpus(python):
    count = "import torch; print(torch.cuda.device_count())"
    return int(subprocess.check_output([python, "-c", count]))
