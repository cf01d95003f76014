"""What the GPU kit runs on SGLang."""

import re
import sys
from functools import partial
from importlib.metadata import distributions

import harness
import throughput
from harness import HERE, Engines, requests
from proof import (
    AUTO,
    GATED,
    after_the_crowd,
    assert_drafts_are_accepted_again,
    assert_gated,
    assert_plain_tokens,
    assert_tries_both_sides,
    with_logprobs,
)
from releases import Release

MODEL_SCRIPTS = []
# The default backends, FlashAttention 3 and FlashInfer, do not fit in an archive.
BACKENDS = "--attention-backend triton --sampling-backend pytorch"
ENVIRONMENT = harness.ENVIRONMENT | {"SGLANG_SKIP_SGL_KERNEL_VERSION_CHECK": "1"}
# One long request, and seven crowds of three that come and go.
WAVES = [(0, 200), *((2 + 10 * wave, 4 + more) for wave in range(7) for more in range(3))]


def release_in(machine):
    [installed] = distributions(path=[str(machine.folder / "stock")])
    return Release(installed.version, sys.executable, machine.folder / "stock" / "sglang")


def cases(machine):
    release = release_in(machine)
    stock = machine.engines(Engines, release, "stock", ENVIRONMENT)
    patched = machine.engines(Engines, release, "patched", ENVIRONMENT)
    load = requests(WAVES)

    def run(engines, gate, algorithm, options, overlap):
        return engines.run(f"{gate} {BACKENDS} {options}", algorithm, load, overlap=overlap)

    def has_control(overlap):
        """Even unpatched, this worker's drafts are poor in the Triton backend's graphs."""
        return overlap and release.has_two_workers

    def case(algorithm, options, overlap, gate=GATED):
        gated = run(patched, gate, algorithm, options, overlap)
        (assert_tries_both_sides if gate == AUTO else assert_gated)(gated)
        assert all(step.graph for step in gated.steps)
        assert gated.passes[0]["overlap"] == overlap
        if machine.is_rehearsal:
            return "rehearsed"
        ties = assert_plain_tokens(gated, stock, BACKENDS, load)
        skipped = sum(not step.drafted for step in gated.steps)
        outcome = (
            f"{len(load) - ties} of {len(load)} requests equal plain decoding, {ties} differ from "
            f"a near tie on; {skipped} of {len(gated.steps)} steps skipped drafting"
        )
        if gate == AUTO:  # it may rightly choose not to draft at the end
            return outcome
        if not has_control(overlap):
            assert_drafts_are_accepted_again(gated)
            return outcome
        ours, theirs = map(final_acceptance, [gated, run(stock, "", algorithm, options, overlap)])
        outcome += f"; then {ours:.2f} tokens a step, and {theirs:.2f} unpatched"
        assert ours >= 0.9 * theirs, outcome
        return outcome

    tree = "--speculative-eagle-topk 3 --speculative-num-draft-tokens 6"
    setups = {name: (name, "", True) for name in ("EAGLE", "EAGLE3", "STANDALONE")}
    setups["EAGLE, page size 4"] = "EAGLE", "--page-size 4", True
    setups["EAGLE, top-k 3"] = "EAGLE", tree, not release.has_two_workers
    setups["EAGLE3, no overlap"] = "EAGLE3", "", False
    references = [partial(stock.run, BACKENDS, load=asked) for asked in (load, with_logprobs(load))]
    references += [
        partial(run, stock, "", *setup) for setup in setups.values() if has_control(setup[2])
    ]
    setups["EAGLE, auto"] = "EAGLE", "", True, AUTO
    setups["EAGLE3, no overlap, auto"] = "EAGLE3", "", False, AUTO
    return {name: partial(case, *setup) for name, setup in setups.items()}, references


def final_acceptance(run):
    resumed = after_the_crowd(run)
    return (resumed[-1].length - resumed[0].length) / (len(resumed) - 1)


def launches(machine):
    common = f"""
        --model-path {machine.models / "7B"} --load-format dummy --skip-tokenizer-init {BACKENDS}
        --host 127.0.0.1 --random-seed 1 --log-level info
    """
    if machine.is_rehearsal:
        common += "--max-running-requests 2 --max-total-tokens 2048 --chunked-prefill-size 16"
    else:
        common += f"--max-running-requests {max(throughput.BATCH_SIZES)}"
    release = release_in(machine)
    if release.since("0.5.14"):  # they take time to capture, and prefill is not timed
        common += " --cuda-graph-backend-prefill=disabled"
    speculation = f"""
        --speculative-algorithm EAGLE3 --speculative-draft-model-path {machine.models / "7B-EAGLE3"}
        --speculative-num-steps {throughput.DRAFTS} --speculative-eagle-topk 1
        --speculative-num-draft-tokens {throughput.DRAFTS + 1}
    """
    simulated = {
        "SGLANG_SIMULATE_ACC_LEN": str(throughput.TOKENS_A_STEP),
        "SGLANG_SIMULATE_ACC_METHOD": "match-expected",
    }

    def launch(tree, options, variables, load):
        thresholds = {"on": 0, "off": -1} if tree == "patched" else {"": None}
        job = {"arguments": f"{common} {options}".split(), "thresholds": thresholds, **load}
        job["environment"] = ENVIRONMENT | variables
        return machine.run(HERE / "timing.py", tree, [], job)

    workers = {"": simulated}
    if release.has_two_workers:
        overlapped = simulated | {"SGLANG_ENABLE_SPEC_V2": "1"}
        workers = {" with overlap": overlapped, " without overlap": simulated}
    chosen, comparisons = {"plain": partial(launch, "stock", "", {})}, []
    for worker, variables in workers.items():
        chosen[f"patched{worker}"] = partial(launch, "patched", f"{speculation} {GATED}", variables)
        chosen[f"stock{worker}"] = partial(launch, "stock", speculation, variables)
        comparisons.append(("plain", f"stock{worker}", f"patched{worker}"))
    return chosen, comparisons


def memory_in(log):
    facts = {
        "mem_fraction_static": r"mem_fraction_static\W+([\d.]+)",
        "cache_tokens": r"max_total_num_tokens=(\d+)",
        "free_gib": r"available_gpu_mem=([\d.]+)",
    }
    return {name: float(re.findall(pattern, log)[-1]) for name, pattern in facts.items()}
