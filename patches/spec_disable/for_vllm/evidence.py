"""What has been run on vLLM, and what has not."""

from patchkit import Evidence

LIVE_CHANGES = ["0.23.0", "0.30.0", "0.31.0", "0.32.0", "0.33.0", "0.35.0"]
EARLIER_FULL_TESTS = ["0.20.1", "0.23.0", "0.30.0", "0.31.0", "0.32.0", "0.33.0", "0.36.0"]
EARLIER_ONE_CASE = ["0.22.1", "0.24.0", "0.25.1", "0.27.1", "0.28.0", "0.34.0", "0.35.0"]
EARLIER = "the same CPU and stand-ins, with an earlier version of this patch"

EVIDENCE = [
    Evidence(
        releases=["vllm==0.20.1", "vllm==0.36.0"],
        hardware=(
            "a CPU, running vLLM's own scheduler and GPU worker on tiny random models, with "
            "stand-ins for the compiled kernels and emulated CUDA graphs"
        ),
        proven=[
            "Across both switches, greedy tokens equal plain decoding, and later drafts equal the "
            "unpatched engine's: ngram, EAGLE and DFlash.",
            "With auto, EAGLE tries both sides and keeps plain tokens, also at TP=2.",
            "Through vllm serve: /metrics, `patchkit status`, a whole sweep, and live changes, "
            "which need PATCHKIT_ADMIN_KEY and reach requests that are running.",
        ],
        not_proven=[
            "Nothing of vLLM has run on a GPU, so its speed there is unknown.",
            "Sampling, LoRA, multimodal inputs and MLA.",
        ],
    ),
    Evidence(
        releases=["vllm==0.36.0"],
        hardware="the same CPU. Recurrent layers run on vLLM's own Triton kernels, interpreted",
        proven=[
            "With several drafts accepted just before the switch, tokens and logprobs equal plain "
            "decoding: the recurrent layers of Qwen3-Next, Qwen3.5, Nemotron-H, Kimi K3, Kimi "
            "Linear and Ling 3, with MTP or DSpark, and Nemotron-H with DFlash and at TP=2.",
            "The same for Gated DeltaNet, Mamba2 and KDA with and without prefix caching, with "
            "chunked prompts, and on a random load.",
            "The same for a MoE model on two data-parallel ranks, one of them idle at times: MTP, "
            "EAGLE3, DSpark, a draft model and ngram. Both ranks take the same drafter passes.",
            "With EAGLE: vLLM's own --scheduler-cls, two nodes, and the full graph of a step that "
            "admits a request from a KV connector. An unpatched node is refused at start-up.",
        ],
        not_proven=["Ray, all-to-all kernels, and DSpark drafts other than Qwen3's."],
    ),
    Evidence(
        releases=[f"vllm=={version}" for version in LIVE_CHANGES],
        hardware="the same CPU and stand-ins",
        proven=["Through vllm serve: /metrics, and plain tokens with auto and after live changes."],
    ),
    Evidence(
        releases=[f"vllm=={version}" for version in EARLIER_FULL_TESTS],
        hardware=EARLIER,
        proven=[
            "ngram, EAGLE and DFlash on each model runner that has them, and MTP on V2.",
            "On 0.20.1 and 0.36.0, every method with each runner and scheduling that vLLM allows. "
            "For EAGLE there: preemption, a grammar, penalties, stop tokens, chunked prefill, "
            "TP=2, and vllm serve over HTTP. At 0, every step is that of the unpatched engine.",
        ],
    ),
    Evidence(
        releases=[f"vllm=={version}" for version in EARLIER_ONE_CASE],
        hardware=EARLIER,
        proven=["One case: EAGLE on the V2 runner, in emulated graphs, across both switches."],
    ),
    Evidence(
        releases=["vllm==0.20.1"],
        hardware=(
            "an x86-64 CPU, serving SmolLM2-135M-Instruct on vLLM's own AVX2 kernels, compiled "
            "from its sdist. utils/cpu_triton_utils.py is from 0.21.0: without that fix, a CPU "
            "build cannot start with speculation, patched or not"
        ),
        proven=[
            "Greedy tokens equal plain decoding: ngram with a fixed N, with auto and after live "
            "changes, and a draft model with a fixed N.",
            "/metrics, `patchkit status`, `patchkit threshold` with PATCHKIT_ADMIN_KEY, and a "
            "whole `patchkit sweep`.",
        ],
        not_proven=["Trained weights, except on 0.20.1 with ngram and a draft model."],
    ),
]
