"""What the real parser refuses. No engine starts here, so no weights can have loaded."""

import re

import pytest
from architectures import CONFIGS, config, write_config
from harness import Run
from jobs import FLAG
from proof import GATED
from published_models import PUBLISHED

# Each with the releases that have the option, and let it pass with speculation.
REFUSED = [
    (f"{FLAG} -1", "must be a whole number, 0 or more", "0.5.5"),
    (f"{FLAG} many", "invalid number_or_auto value", "0.5.5"),
    (f"{GATED} --enable-multi-layer-eagle", "support --enable-multi-layer-eagle", "0.5.7"),
    (f"{GATED} --tp-size 2 --moe-a2a-backend mooncake", "support .*(a2a|all-to-all)", "1.0.1"),
    (
        f"{GATED} --speculative-algorithm STANDALONE --moe-dense-tp-size 1",
        "support --moe-d",
        "0.5.5",
    ),
    (f"{GATED} --speculative-algorithm EAGLE3 --moe-dense-tp-size 1", "with EAGLE3", "1.0.1"),
    (f"{GATED} --enable-lora", "support --enable-lora", "0.5.5"),
    (f"{GATED} --speculative-adaptive", "support --speculative-adaptive", "0.5.11"),
    (f"{GATED} --speculative-algorithm NGRAM --device cuda", "support --speculative-algo", "0.5.5"),
]


@pytest.mark.parametrize(
    ("options", "message", "since"), REFUSED, ids=[case[0][len(FLAG) :] for case in REFUSED]
)
def test_refused(patched, options, message, since):
    if not patched.release.since(since):
        pytest.skip("this release has no such option")
    run = patched.run(options, "EAGLE", load=[], overlap=False)

    assert not run.succeeded
    assert re.search(message, run.log), run.log[-1500:]


@pytest.mark.parametrize(
    "options", ["--moe-dense-tp-size 1", "--disaggregation-mode decode", "--tp-size 2 {dp}"]
)
def test_served_from_1_0_only(patched, options):
    renamed = patched.release.since("0.5.22")
    dp = "--attn-dp-size 2" if renamed else "--dp-size 2 --enable-dp-attention"
    run = patched.run(f"{GATED} {options.format(dp=dp)}", "EAGLE", load=[], overlap=False)

    assert run.succeeded == patched.release.since("1.0.1"), run.log[-1500:]
    assert run.succeeded or "before SGLang 1.0.1" in run.log


def test_the_flag_needs_speculation(patched):
    assert "needs --speculative-algorithm" in patched.run(GATED, load=[]).log


@pytest.mark.parametrize(
    ("variable", "since"),
    [
        ("SGLANG_ENABLE_OVERLAP_PLAN_STREAM", "0.5.5"),
        ("SGLANG_SCHEDULER_SKIP_ALL_GATHER", "1.0.1"),
        ("SGLANG_ENABLE_DP_SPEC_PREFILL_COORDINATION", "1.0.1"),
    ],
)
def test_refused_variables(patched, variable, since):
    if not patched.release.since(since):
        pytest.skip("DP attention is refused here anyway")
    run = patched.run(GATED, "EAGLE", [], **{variable: "1"})

    assert f"support {variable}" in run.log


def test_linear_attention_is_served_from_1_0_only(patched, tmp_path):
    write_config(tmp_path, {"architectures": ["Qwen3NextForCausalLM"], "model_type": "qwen3_next"})
    run = patched.run(f"{GATED} --model-path {tmp_path} --disable-radix-cache", "EAGLE", load=[])

    assert run.succeeded == patched.release.since("1.0.1"), run.log[-1500:]
    assert run.succeeded or "support models with Mamba or linear attention before" in run.log


@pytest.mark.usefixtures("newest")
@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        (CONFIGS["Ling-3"] | {"short_conv_kernel_size": None}, "", "this bailing_hybrid model"),
        (PUBLISHED["Qwen3.8-Flash-Next"], "--context-length 256", "this qwen4_exp_text model"),
        (CONFIGS["Qwen3.5"], "--enable-linear-replayssm-spec", "replayssm-spec with a hybrid"),
        (CONFIGS["Qwen3.5"], "--speculative-algorithm EAGLE3", "EAGLE3 with a hybrid"),
        (CONFIGS["Nemotron-H"], "--disaggregation-mode decode", "-mode with a hybrid model"),
        (CONFIGS["Qwen3.5"], "--linear-attn-verify-backend flashinfer", "flashinfer's linear"),
        (CONFIGS["Ling-3"], "--linear-attn-verify-backend flashinfer", "flashinfer's linear"),
    ],
)
def test_untested_hybrids_are_refused(patched, tmp_path, fields, options, message):
    model = write_config(tmp_path, fields)
    run = patched.run(f"{GATED} --model-path {model} {options}", "EAGLE", load=[])

    assert re.search(f"does not support .*{message}", run.log), run.log[-1500:]


@pytest.mark.usefixtures("newest")
@pytest.mark.parametrize(
    ("draft", "options", "message"),
    [
        ({"architectures": ["DFlash2DraftModel"]}, "", "drafts other than plain DFlash"),
        ({}, "--disaggregation-mode decode", "--disaggregation-mode with DFLASH"),
        ({}, "--speculative-draft-window-size 64", "--speculative-draft-window-size with DFLASH"),
    ],
)
def test_untested_kinds_of_dflash_are_refused(patched, tmp_path, draft, options, message):
    write_config(tmp_path, config("DFlashDraftModel", "qwen3") | draft)
    run = patched.run(f"{GATED} --speculative-draft-model-path {tmp_path} {options}", "DFLASH", [])

    assert re.search(f"does not support .*{message}", run.log), run.log[-1500:]


def test_at_zero_nothing_is_refused(patched):
    run = patched.run(f"{FLAG} 0", "EAGLE", [], SGLANG_ENABLE_OVERLAP_PLAN_STREAM="1")

    assert run.replies == []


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
