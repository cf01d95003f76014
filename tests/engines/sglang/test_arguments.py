"""What the real parser refuses. No engine starts here, so no weights can have loaded."""

import json
import re

import pytest
from harness import Run
from jobs import FLAG
from proof import GATED

# Each with the releases that have the option, and let it pass with speculation.
REFUSED = [
    (f"{FLAG} -1", "must be a whole number, 0 or more", "0.5.5"),
    (f"{FLAG} many", "invalid int value", "0.5.5"),
    (f"{GATED} --enable-multi-layer-eagle", "support --enable-multi-layer-eagle", "0.5.7"),
    (f"{GATED} --tp-size 2 --attn-dp-size 2", "support .*--attn-dp-size", "0.5.22"),
    (f"{GATED} --moe-dense-tp-size 1", "support --moe-dense-tp-size", "0.5.5"),
    (f"{GATED} --disaggregation-mode decode", "support --disaggregation-mode", "0.5.5"),
    (f"{GATED} --enable-lora", "support --enable-lora", "0.5.5"),
    (f"{GATED} --speculative-adaptive", "support --speculative-adaptive", "0.5.11"),
    (f"{GATED} --speculative-use-rejection-sampling", "support --speculative-use-rej", "0.5.14"),
    (f"{GATED} --speculative-algorithm NGRAM --device cuda", "support --speculative-algo", "0.5.5"),
]


@pytest.mark.parametrize(
    ("options", "message", "since"), REFUSED, ids=[it[0][len(FLAG) :] for it in REFUSED]
)
def test_refused(patched, options, message, since):
    if not patched.release.since(since):
        pytest.skip("this release has no such option")
    run = patched.run(options, "EAGLE", load=[], overlap=False)

    assert not run.succeeded
    assert re.search(message, run.log), run.log[-1500:]


def test_dp_attention_is_refused_by_its_old_name(patched):
    if patched.release.since("0.5.22"):
        pytest.skip("this release has --attn-dp-size")
    run = patched.run(f"{GATED} --tp-size 2 --dp-size 2 --enable-dp-attention", "EAGLE", load=[])

    assert "does not support --enable-dp-attention" in run.log


def test_the_flag_needs_speculation(patched):
    assert "needs --speculative-algorithm" in patched.run(GATED, load=[]).log


def test_the_plan_stream_is_refused(patched):
    run = patched.run(GATED, "EAGLE", [], SGLANG_ENABLE_OVERLAP_PLAN_STREAM="1")

    assert "support SGLANG_ENABLE_OVERLAP" in run.log


def test_linear_attention_is_refused(patched, tmp_path):
    config = {"architectures": ["Qwen3NextForCausalLM"], "model_type": "qwen3_next"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    run = patched.run(f"{GATED} --model-path {tmp_path} --disable-radix-cache", "EAGLE", load=[])

    assert "does not support models with Mamba or linear attention" in run.log


def test_at_zero_nothing_is_refused(patched):
    assert patched.run(f"{FLAG} 0 --moe-dense-tp-size 1", "EAGLE", load=[]).replies == []


def test_the_second_set_of_graphs_comes_out_of_the_default_fraction(patched):
    def fraction(options):
        arguments = patched.arguments(options, "EAGLE", graphs=True)
        given = arguments.index("--mem-fraction-static")
        del arguments[given : given + 2]
        run = Run(patched.do(arguments=arguments, requests=[], environment={"GPU_MIB": "81920"}))
        assert run.succeeded, run.log[-1500:]
        return float(re.search(r"mem_fraction_static is ([\d.]+)", run.log)[1])

    # 512 MiB, and a little over 2 MiB for each of 8 requests.
    assert fraction(f"{FLAG} 0") - fraction(GATED) == pytest.approx(528 / 81920, abs=0.001)
    assert fraction(f"{GATED} --mem-fraction-static=0.8") == 0.8
