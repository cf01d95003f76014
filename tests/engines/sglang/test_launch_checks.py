"""preflight on the real SGLang, with no shim. No engine starts here."""

import json
import os
import shutil

import pytest
from copies import patched_copy
from jobs import FLAG, ON_A_GPU

import patchkit
from support import write
from support.tripwires import dying_at_a_port, never_opened

KEY = "sk-0123456789abcdef"
EAGLE = "--speculative-algorithm EAGLE --speculative-draft-model-path"


@pytest.fixture(scope="session")
def root(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("preflight")
    return dying_at_a_port(patched_copy(release, folder, "spec-disable"))


@pytest.fixture
def check(release, root, models, monkeypatch):
    monkeypatch.chdir(models)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (root, *release.libraries))))
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)

    def check(options, program="python -m sglang.launch_server"):
        return patchkit.preflight([*program.split(), *options.split()], python=release.python)

    return check


@pytest.mark.core
def test_a_good_launch_passes_with_no_port_and_no_weights(check, models, release):
    # The first releases' `sglang serve` needs the diffusion extra.
    program = "sglang serve" if release.since("0.5.14") else "python -m sglang.launch_server"

    with never_opened(*models.rglob("*.safetensors")):
        result = check(f"--model-path target {EAGLE} EAGLE {FLAG} 8", program)

    assert not result.problems  # not `ok`: a release on PYTHONPATH has no program of its own
    assert result.speculation["disable_batch_threshold"] == 8, result.unchecked
    assert result.speculation["num_steps"] > 0  # SGLang's own choice
    assert any("GPU" in reason for reason in result.unchecked) != ON_A_GPU


def test_all_problems_come_together(check):
    result = check(
        f"--model-path target {EAGLE} /no/draft {FLAG} 8 --kt-weight-path target --tp-sise 2"
        f" --model-loader-extra-config {{token: {KEY}}} --api-key {KEY}"
    )

    assert [problem.cause for problem in result.problems] == [
        "sglang has no flag --tp-sise",
        "the value of --model-loader-extra-config is not JSON",
        "the draft model /no/draft does not exist",
        f"{FLAG} does not support --kt-weight-path. Drop that, or the flag.",
    ]
    assert KEY not in repr(result)


@pytest.mark.parametrize("mistake", ["--context-length 99999999", "--base-gpu-id -1"])
def test_a_mistake_that_mentions_the_gpu_is_still_a_problem(check, mistake):
    assert check(f"--model-path target {mistake}").problems


def test_a_hub_model_is_checked_if_it_is_cached(check, models, tmp_path, monkeypatch):
    cached = write(tmp_path / "models--org--cached", {"refs/main": "a" * 40})
    shutil.copytree(models / "target", cached / "snapshots" / ("a" * 40))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))

    known, unknown = (
        check(f"--model-path org/{name} {EAGLE} EAGLE") for name in ("cached", "other")
    )

    assert known.speculation["algorithm"] == "EAGLE"
    assert (unknown.ok, unknown.problems, unknown.speculation) == (False, [], None)


def test_an_uncached_model_excuses_only_what_depends_on_it(check):
    [problem] = check("--model-path org/other --tp-size 3 --nnodes 2").problems

    assert "divisible" in problem.cause
    assert not check("--model-path org/other --speculative-algorithm EAGLE").problems


def test_a_threshold_above_sglangs_own_limit(check):
    [problem] = check(f"--model-path target {EAGLE} EAGLE {FLAG} 64").problems

    assert "a batch has at most 48 requests" in problem.cause


def test_eagle3_needs_hooks_in_the_models_class(check, models, tmp_path):
    other = shutil.copytree(models / "target", tmp_path / "other")
    config = json.loads((other / "config.json").read_text())
    write(other, {"config.json": json.dumps(config | {"architectures": ["XverseForCausalLM"]})})
    eagle3 = "--speculative-algorithm EAGLE3 --speculative-draft-model-path EAGLE3"

    good, bad = (check(f"--model-path {model} {eagle3}") for model in ("target", other))

    assert (good.problems, good.is_sure) == ([], True), good.unchecked
    assert "XverseForCausalLM does not support EAGLE-3" in bad.problems[0].cause


def test_a_models_own_code_is_not_run_unasked(check, tmp_path):
    config = '{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}'
    write(tmp_path, {"config.json": config, "own.py": f"open('{tmp_path}/ran', 'w')\n"})

    result = check(f"--model-path {tmp_path}", f"HF_HOME={tmp_path} python -m sglang.launch_server")

    assert result.speculation is None
    assert not (tmp_path / "ran").exists()


def test_a_diffusion_server_is_not_started(check, release, tmp_path):
    if not release.since("0.5.14"):
        pytest.skip("`sglang serve` needs the diffusion extra")
    write(tmp_path, {"model_index.json": '{"_diffusers_version": "1"}'})

    result = check(f"--model-path {tmp_path}", "sglang serve")

    assert any("diffusion model" in reason for reason in result.unchecked)


def test_a_hand_broken_server_args_is_caught(check, root):
    file = root / "sglang/srt/server_args.py"
    whole = file.read_bytes()
    file.write_bytes(whole.replace(b".add_argument(", b".add_argument(\nparser.add_argument(", 1))
    try:
        [problem] = check("--model-path target").problems
    finally:
        file.write_bytes(whole)

    assert "SyntaxError" in problem.cause
    assert problem.place.startswith(f"{file}:")
