"""`apply` in the serving interpreter, with no shim, as on a machine that builds images."""

from harness import ENVIRONMENT

import patchkit


def test_apply_imports_the_patched_scheduler_and_runs_the_checks(
    release, python, tmp_path, monkeypatch
):
    release.copy_into(tree := tmp_path / "tree")
    for name, value in (ENVIRONMENT | {"PYTHONPATH": tree, "XDG_STATE_HOME": tmp_path}).items():
        monkeypatch.setenv(name, str(value))
    patches = "spec-disable", "json-args", "full-help"
    verified = patchkit.apply(*patches, target=tree, python=python).verification

    assert verified.checks == {
        "the flag parses, and a negative value is refused": None,
        "JSON flags take a file, and mangled JSON is explained": None,
        "--help lists the flags": None,
    }
    assert verified.levels["vllm.v1.core.sched.scheduler"] == "imported"
