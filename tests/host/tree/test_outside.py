"""Which of a diff's files outside an installed package may be left out."""

import pytest

import patchkit
from patchkit.linediff import unified_diff
from support import contents, make_venv, refused, write
from support.hand_edits import install

CORE = "vllm/core.py"


@pytest.fixture
def env(tmp_path):
    site = make_venv(tmp_path / "env")
    install(site, package="vllm", files={"vllm/__init__.py": "", CORE: "A = 1\n"})
    for name in ("cmake", "docker", "grpc", "kernels"):
        install(site, package=name, files={f"{name}/__init__.py": "", f"{name}/api/x.py": "a\n"})
    editable = write(tmp_path / "work", {"plugin/__init__.py": "", "plugin/x.py": "a\n"})
    (site / "plugin.pth").write_text(f"{editable}\n")
    return tmp_path / "env"


def pull_request(env, path, old, line="B = 2\n"):
    file = env.with_name("fix.diff")
    core = unified_diff(CORE, b"A = 1\n", f"A = 1\n{line}".encode()) if line else b""
    file.write_bytes(core + unified_diff(path, old, b"b\n"))
    return file


@pytest.mark.parametrize("old", [b"a\n", None])
@pytest.mark.parametrize(
    "path",
    [
        "cmake/utils.cmake",
        "cmake/hipify.py",
        "docker/Dockerfile",
        "router/src/grpc/client.rs",
        "router/src/grpc/generate.py",
        "router/bindings/grpc/__init__.py",
        "router/e2e_test/grpc/__init__.py",
        "tests/kernels/api/x.py",
    ],
)
def test_a_folder_that_only_shares_a_packages_name_is_left_out(env, path, old):
    site = next(env.glob("lib/*/site-packages"))
    before = contents(site)

    assert "changes no file" in refused(
        patchkit.apply, pull_request(env, path, old, ""), target=env
    )
    assert contents(site) == before
    assert list(patchkit.apply(pull_request(env, path, old), target=env).files) == [CORE]


@pytest.mark.parametrize(
    ("path", "old"),
    [
        ("boot.pth", None),
        ("helper.py", None),
        ("helpers/__init__.py", None),
        ("libs/fast/tile.py", None),
    ],
)
def test_a_file_that_the_environment_would_use_is_not_left_out(env, path, old):
    diff = pull_request(env, path, old, "def f():\n    import fast.tile\n    return fast\n")

    assert f"beside vllm: {path}" in refused(patchkit.apply, diff, target=env)
    assert list(patchkit.apply(diff, target=env, exclude=[path]).files) == [CORE]


@pytest.mark.parametrize(
    ("path", "old"), [("docker/api/x.py", b"a\n"), ("kernels/api/t.json", None)]
)
def test_a_diff_of_another_package_goes_to_that_package(env, path, old):
    diff = pull_request(env, path, old, "")
    diff.write_bytes(diff.read_bytes().replace(b"+b\n", b"+2\n"))

    assert list(patchkit.apply(diff, target=env, verify="static").files) == [path]


@pytest.mark.parametrize(
    ("path", "old"),
    [
        ("plugin/x.py", b"a\n"),
        ("packages/kernels/kernels/api/x.py", b"a\n"),
        ("docker/api/x.py", b"a\n"),
        ("kernels/api/table.json", None),
    ],
)
def test_another_installed_package_is_patched_too_or_the_diff_is_refused(env, path, old):
    diff = pull_request(env, path, old)
    diff.write_bytes(diff.read_bytes().replace(b"+b\n", b"+2\n"))
    package = next(env.glob("lib/*/site-packages/vllm"))

    assert f"beside vllm: {path}" in refused(patchkit.apply, diff, target=package)
    patchkit.apply(diff, target=env, verify="static")
    (file,) = env.parent.rglob(path.removeprefix("packages/kernels/"))
    assert file.read_text() == "2\n"
