"""preflight on the real vLLM, with no shim. No engine starts here."""

import json
import shlex
import shutil

import pytest
from copies import patched_copy
from jobs import FLAG

import patchkit
from support import write
from support.tripwires import dying_at_a_port, never_opened

KEY = "sk-0123456789abcdef"
NGRAM = """--speculative-config '{"method": "ngram", "num_speculative_tokens": 5}'"""


@pytest.fixture(scope="session")
def root(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("preflight")
    return dying_at_a_port(patched_copy(release, folder, "spec-disable"))


@pytest.fixture
def check(python, root, models, monkeypatch, tmp_path):
    monkeypatch.chdir(models)
    monkeypatch.setenv("PYTHONPATH", str(root))
    monkeypatch.setenv("VLLM_CACHE_ROOT", str(tmp_path))
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    return lambda line: patchkit.preflight(shlex.split(line), python=python)


@pytest.mark.core
@pytest.mark.parametrize(
    "start", ["vllm serve -dp 2", "python -m vllm.entrypoints.openai.api_server"]
)
def test_a_good_launch_passes_with_no_port_and_no_weights(start, check, models):
    with never_opened(*models.rglob("*.safetensors")):
        result = check(f"{start} --model target --host 127.0.0.1 {NGRAM} {FLAG} 8")

    assert not result.problems  # not `ok`: a release on PYTHONPATH has no program of its own
    assert result.speculation["disable_batch_threshold"] == 8, result.unchecked
    assert result.speculation["prompt_lookup_max"] == 5  # vLLM's own choice


def test_a_mistake_that_mentions_the_gpu_is_still_a_problem(check):
    [problem] = check("vllm serve target --max-model-len 99999999").problems

    assert "max_model_len" in problem.cause


def test_json_that_lost_its_quotes_over_ssh(check):
    result = check(
        "vllm serve /no/model --speculative-config {method: ngram, num_speculative_tokens: 5}"
        f" {FLAG} 8 --max-model-lenn 9 --hf-token {KEY} --api-kye {KEY}"
    )

    assert [problem.cause for problem in result.problems] == [
        "vllm has no flag --max-model-lenn",
        "vllm has no flag --api-kye",
        "the value of --speculative-config is not JSON",
        "the model /no/model does not exist",
    ]
    assert result.problems[2].next_step == f"write {NGRAM}"
    assert KEY not in repr(result)


def test_spec_disable_refuses_even_where_the_model_is_not_cached(check):
    result = check(f"vllm serve org/other {NGRAM} {FLAG} 8 --scheduler-cls mine.Scheduler")

    assert f"{FLAG} does not support --scheduler-cls" in result.problems[0].cause
    assert any("org/other" in reason for reason in result.unchecked)


def test_a_threshold_that_no_batch_can_exceed(check):
    [problem] = check(f"vllm serve target {NGRAM} {FLAG} 8 --max-num-seqs 8").problems

    assert "a batch has at most 8 requests" in problem.cause


def test_eagle3_needs_hooks_in_the_models_class(check, models, tmp_path):
    other = shutil.copytree(models / "target", tmp_path / "other")
    config = json.loads((other / "config.json").read_text())
    write(other, {"config.json": json.dumps(config | {"architectures": ["SolarForCausalLM"]})})
    eagle3 = json.dumps({"method": "eagle3", "model": "./EAGLE3", "num_speculative_tokens": 2})

    good, bad = (
        check(f"vllm serve {model} --speculative-config '{eagle3}'") for model in ("target", other)
    )

    assert (good.problems, good.speculation["method"]) == ([], "eagle3")
    assert not any("EAGLE-3" in text for text in good.unchecked)
    assert "SolarForCausalLM does not support EAGLE-3" in bad.problems[0].cause


def test_a_cached_hub_model(check, models, tmp_path):
    cached = write(tmp_path / "models--org--cached", {"refs/main": "a" * 40})
    shutil.copytree(models / "target", cached / "snapshots" / ("a" * 40))

    assert check(f"HF_HUB_CACHE={tmp_path} vllm serve org/cached").speculation == {}
