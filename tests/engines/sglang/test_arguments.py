"""What the real parser refuses. No engine starts here, so no weights can have loaded."""

import json

import pytest
from harness import FLAG


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (f"{FLAG} -1", "must be a whole number, 0 or more"),
        (f"{FLAG} many", "invalid int value"),
        (f"{FLAG} 2 --enable-multi-layer-eagle", "does not support multi-layer EAGLE"),
        (
            f"{FLAG} 2 --tp-size 2 --dp-size 2 --enable-dp-attention",
            "support --enable-dp-attention",
        ),
        (f"{FLAG} 2 --pp-size 2", "does not support --pipeline-parallel-size"),
        (f"{FLAG} 2 --moe-dense-tp-size 1", "does not support --moe-dense-tp-size"),
        (f"{FLAG} 2 --disaggregation-mode decode", "does not support --disaggregation-mode"),
        (f"{FLAG} 2 --enable-piecewise-cuda-graph", "support --enable-piecewise-cuda-graph"),
        (f"{FLAG} 2 --enable-lora", "does not support LoRA"),
        (f"{FLAG} 2 --speculative-algorithm NGRAM --device cuda", "--speculative-algorithm NGRAM"),
    ],
)
def test_refused(patched, options, message):
    run = patched.run(options, "EAGLE", load=[])

    assert not run.succeeded
    assert message in run.log


def test_the_flag_needs_speculation(patched):
    assert "needs --speculative-algorithm" in patched.run(f"{FLAG} 2", load=[]).log


def test_the_plan_stream_is_refused(patched):
    environment = {"SGLANG_ENABLE_SPEC_V2": "1", "SGLANG_ENABLE_OVERLAP_PLAN_STREAM": "1"}

    assert (
        "support SGLANG_ENABLE_OVERLAP" in patched.run(f"{FLAG} 2", "EAGLE", [], **environment).log
    )


def test_linear_attention_is_refused(patched, tmp_path):
    config = {"architectures": ["Qwen3NextForCausalLM"], "model_type": "qwen3_next"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    run = patched.run(f"{FLAG} 2 --model-path {tmp_path} --disable-radix-cache", "EAGLE", load=[])

    assert "does not support models with Mamba or linear attention" in run.log


@pytest.mark.parametrize(
    "options", [f"{FLAG} 0 --enable-multi-layer-eagle", f"{FLAG} 2 --speculative-algorithm NEXTN"]
)
def test_accepted(patched, options):
    assert patched.run(options, "EAGLE", load=[]).replies == []
