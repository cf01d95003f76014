"""docs/deploying.md, with its own commands and /opt in a temporary folder."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

import patchkit
from patchkit.host.folders import user_cache
from support import CHECKOUT, contents, make_venv, release_file
from support.installers import sglang_wheel_in
from support.pages import blocks, joined, replaced

PAGE = "docs/deploying.md"
# Another user must be able to run the Python that a recipe finds, so it is the system's.
BARE = {"PATH": os.defpath, "HOME": "/nonexistent"}
READ_ONLY = (
    'for dir in "$0" /var/tmp /dev/shm; do mount --bind -o ro "$dir" "$dir"; done; exec "$@"'
)


def shell(script, expect=0, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    run = subprocess.run(["sh", "-ec", script], env=environment, capture_output=True, text=True)
    assert run.returncode == expect, run.stdout + run.stderr
    return run.stdout


class Image:
    def __init__(self, root):
        self.root = root
        self.offline = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": root, "PIP_COMPILE": 0}

    def placed(self, text):
        return replaced(
            joined(text), {folder: f"{self.root}{folder}" for folder in ("/opt/", "/tmp/")}
        )

    def install(self):
        line = self.placed("/opt/serve/bin/pip install --force-reinstall sglang==0.5.9")
        shell(line, **self.offline)

    def as_a_stranger(self, command):
        """Run with no home folder and no write access."""
        if os.geteuid() or subprocess.run(["unshare", "--mount", "true"]).returncode:
            pytest.skip("only root, where it may mount, can be another user on a read-only mount")
        confined = ["unshare", "--mount", "sh", "-ec", READ_ONLY, self.root.parent]
        nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        return subprocess.run(
            [*confined, *nobody, *command], env=BARE, cwd="/", capture_output=True, text=True
        )


@pytest.fixture(scope="module")
def built():
    """What the Dockerfile makes of an image that has SGLang."""
    with tempfile.TemporaryDirectory() as folder:
        image = Image(root := Path(folder))
        root.chmod(0o755)
        for version in ("0.5.9", "0.5.14"):
            sglang_wheel_in(root, version)
        shell(image.placed("python3 -m venv /opt/serve"), PATH=os.defpath)
        image.install()
        [dockerfile] = map(image.placed, blocks(PAGE, "dockerfile"))
        [copy] = re.findall(r"^COPY patchkit (.*)", dockerfile, re.M)
        unwanted = shutil.ignore_patterns(".*")
        shutil.copytree(CHECKOUT, copy, ignore=unwanted)
        image.steps = re.findall(r"^RUN (.*)", dockerfile, re.M)
        folders = {"XDG_STATE_HOME": root / "state", "XDG_CACHE_HOME": root / "cache"}
        image.log = shell("\n".join(image.steps), PATH=os.defpath, PIP_COMPILE=0, **folders)
        yield image


@pytest.fixture
def image(built):
    """The image as it was built, whatever an earlier test installed."""
    if patchkit.status(target=built.root / "opt/serve").tree.version != "0.5.9":
        built.install()
    shell(built.steps[-1])
    return built


def unit_check(image):
    [unit] = map(image.placed, blocks(PAGE, "ini"))
    return shlex.split(re.search(r"^ExecStartPre=(.*)", unit, re.M)[1])


def pod_check(image):
    spec = yaml.safe_load(image.placed(blocks(PAGE, "yaml")[0]))["spec"]
    [check], [server] = spec["initContainers"], spec["containers"]
    assert check["image"] == server["image"]
    return check["command"]


def test_the_build_needs_no_gpu_and_says_what_it_could_not_import(built):
    assert "static only" in built.log
    assert "No module named" in built.log
    assert patchkit.status("spec-disable", "hide-api-key", target=built.root / "opt/serve").ok


def test_systemd_accepts_the_unit(built, tmp_path):
    (unit := tmp_path / "sglang.service").write_text(built.placed(blocks(PAGE, "ini")[0]))

    assert shell(f"systemd-analyze verify --man=no {unit} 2>&1") == ""


def test_the_start_up_checks_pass_until_the_patches_are_lost(image):
    checks = [unit_check(image), pod_check(image)]
    for run in map(image.as_a_stranger, checks):
        assert (run.returncode, run.stderr) == (0, "")

    image.install()

    for run in map(image.as_a_stranger, checks):
        assert (run.returncode, run.stderr) == (1, "")
        assert "lost spec-disable" in run.stdout


def test_the_upgrade(image):
    (cache := user_cache() / "snapshots").mkdir(parents=True)
    shutil.copy(release_file("sglang==0.5.14"), cache)
    path = image.placed(f"/opt/patchkit/bin:{os.defpath}")

    shell(image.placed(blocks(PAGE, "sh")[2]), PATH=path, **image.offline)

    status = patchkit.status("spec-disable", "hide-api-key", target=image.root / "opt/serve")
    assert (status.ok, status.tree.version) == (True, "0.5.14")


def test_the_rollout_and_its_way_back(built, machines):
    sites = [make_venv(machines.home(name) / "serve") for name in ("box", "two")]
    for site in sites:
        shutil.unpack_archive(built.root / "sglang-0.5.9-py3-none-any.whl", site, "zip")
    before = [contents(site / "sglang") for site in sites]
    # The hosts share one disk, so each has its environment in its own home.
    places = {"node1": "box", "node2": "two", "/opt/serve": "serve"}
    out, back = (replaced(block, places) for block in blocks(PAGE, "sh")[:2])
    path = built.placed(f"/opt/patchkit/bin:{os.defpath}")

    assert "all 2 hosts" in shell(out, PATH=path)
    assert all(patchkit.status("spec-disable", target=site).ok for site in sites)

    shell(back, PATH=path)

    assert [contents(site / "sglang") for site in sites] == before
