"""`apply` in the serving interpreter, with no shim, as on a machine that builds images."""

from harness import ENVIRONMENT

import patchkit


def test_apply_imports_the_patched_scheduler_and_tries_the_flag(
    release, python, tmp_path, monkeypatch
):
    release.copy_into(tree := tmp_path / "tree")
    for name, value in (ENVIRONMENT | {"PYTHONPATH": tree, "XDG_STATE_HOME": tmp_path}).items():
        monkeypatch.setenv(name, str(value))
    verified = patchkit.apply("spec-disable", target=tree, python=python).verification

    assert verified.checks == {"the flag parses, and a negative value is refused": None}
    assert verified.levels["vllm.v1.core.sched.scheduler"] == "imported"
