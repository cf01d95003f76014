"""What the GPU kit runs on vLLM."""

import json
import re
from functools import partial
from importlib.metadata import distributions

import harness
import throughput
from harness import HERE, Engines, Setup, requests
from jobs import FLAG
from proof import GATED, THRESHOLD, assert_plain_tokens, assert_proven, drafted
from releases import Release

MODEL_SCRIPTS = [HERE / "make_drafts.py"]
# torch.compile's passes name operators that an archive has no room for.
UNCOMPILED = "-cc.mode=0 -cc.cudagraph_mode=FULL_DECODE_ONLY"
ENVIRONMENT = harness.ENVIRONMENT | {"VLLM_USE_FLASHINFER_SAMPLER": "0"}


class UncompiledEngines(Engines):
    def arguments(self, *args, **kwargs):
        options = f"{UNCOMPILED} --attention-backend TRITON_ATTN"
        return super().arguments(*args, **kwargs) + options.split()


def cases(machine):
    [installed] = distributions(path=[str(machine.folder / "stock")])
    release = Release(installed.version)
    stock = machine.engines(UncompiledEngines, release, "stock", ENVIRONMENT)
    patched = machine.engines(UncompiledEngines, release, "patched", ENVIRONMENT)

    def case(setup):
        run = patched.run(setup, GATED)
        skipped = [step for step in run.steps if len(step.tokens) == step.size > THRESHOLD]
        assert {step.graph for step in skipped} == {"FULL"}
        if machine.is_rehearsal:
            return "rehearsed"
        assert_proven(run, stock)
        return (
            f"all {len(run.load)} requests equal plain decoding, and drafts resume at full "
            f"strength; {len(skipped)} of {len(run.steps)} steps had no drafts"
        )

    def case_with_auto(setup):
        run = patched.run(setup, f"{FLAG} auto", requests([(0, 90), (16, 52)]))
        sides = [drafted(step, setup.method) for step in run.steps if step.size == 1]
        assert set(sides) == {True, False}
        if machine.is_rehearsal:
            return "rehearsed"
        assert_plain_tokens(run, stock)
        return (
            f"both requests equal plain decoding; {sum(sides)} of {len(sides)} steps alone drafted"
        )

    setups = [Setup(method, graphs=True) for method in ("eagle", "eagle3", "draft_model", "ngram")]
    setups.append(Setup("eagle3", overlapped=False, graphs=True))
    references = [partial(stock.run, Setup(None, overlapped=False))]
    chosen = {str(setup): partial(case, setup) for setup in setups}
    chosen[f"{setups[0]}, auto"] = partial(case_with_auto, setups[0])
    return chosen, references


def launches(machine):
    common = (
        f"--model {machine.models / '7B'} --load-format dummy --skip-tokenizer-init {UNCOMPILED}"
    )
    if machine.is_rehearsal:
        common += " --max-num-seqs 2 --max-num-batched-tokens 64 --num-gpu-blocks-override 64"
    else:
        common += f" --max-num-seqs {max(throughput.BATCH_SIZES)}"
    speculation = {
        "method": "eagle3",
        "model": str(machine.models / "7B-EAGLE3"),
        "num_speculative_tokens": throughput.DRAFTS,
        "rejection_sample_method": "synthetic",
        "synthetic_acceptance_rates": [
            float(draft < throughput.TOKENS_A_STEP - 1) for draft in range(throughput.DRAFTS)
        ],
    }
    speculating = ["--speculative-config", json.dumps(speculation)]

    def launch(tree, options, threshold, load):
        job = load | {"arguments": [*common.split(), *options], "environment": ENVIRONMENT}
        job |= {"flag": FLAG, "threshold": threshold}
        return machine.run(HERE / "timing.py", tree, [], job)

    chosen = {
        "plain": partial(launch, "stock", [], 0),
        "stock": partial(launch, "stock", speculating, 0),
        "patched": partial(launch, "patched", speculating, "best"),
        "patched, auto": partial(launch, "patched", speculating, "auto"),
    }
    return chosen, [("plain", "stock", "patched")]


def memory_in(log):
    facts = {
        "cache_tokens": r"KV cache size: ([\d,]+) tokens",
        "graphs_gib": r"Graph capturing finished in \d+ secs, took ([\d.]+)",
    }
    found = {name: re.findall(pattern, log)[-1] for name, pattern in facts.items()}
    return {name: float(figure.replace(",", "")) for name, figure in found.items()}
