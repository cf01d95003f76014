"""What has been run on SGLang, and what has not."""

from patchkit import Evidence

ONE_OF_EACH_VARIANT = ["0.5.9", "0.5.13", "0.5.14", "0.5.19", "1.0.1"]
EARLIER_ONE_CASE = [f"0.5.{n}" for n in (5, 6, 7, 8, 10, 11, 12, 15, 16, 17, 18, 20, 21, 22, 23)]
EARLIER = "the same CPU and stand-ins, with an earlier version of this patch"

EVIDENCE = [
    Evidence(
        releases=["sglang==0.5.9", "sglang==1.0.1"],
        hardware=(
            "an NVIDIA H200, with real CUDA graphs, the Triton attention backend and tiny random "
            "models (an earlier version of this patch)"
        ),
        proven=[
            "Tokens equalled plain decoding across both switches for EAGLE, EAGLE3 and STANDALONE. "
            "On 0.5.9's overlap worker, three of six cases accepted almost no drafts; on emulated "
            "graphs the unpatched engine does the same."
        ],
        not_proven=[
            "Not run on a GPU: auto, the patched engine's throughput, its launch with default "
            "memory settings, DFLASH, hybrid models, rejection sampling, and several ranks."
        ],
    ),
    Evidence(
        releases=["sglang==1.0.1"],
        hardware=(
            "a CPU, running SGLang's own scheduler, workers and cache on tiny random models, with "
            "stand-ins for the compiled kernels and emulated CUDA graphs"
        ),
        proven=[
            "With several drafts accepted just before the switch, greedy tokens and logprobs equal "
            "plain decoding: Qwen3-Next, Qwen3.5, Nemotron-H, Ling 3 and GLM-5-Next with MTP. "
            "Recurrent layers run on SGLang's own Triton kernels, interpreted.",
            "The same for DeepSeek-V3 with DP attention, where all ranks take the same width, idle "
            "ones too; with dense TP, deepep and megamoe; and with PD disaggregation.",
            "The same for DFLASH on Qwen3-MoE, also with dense TP and deepep.",
            "With rejection sampling, greedy requests keep their tokens beside one that samples. "
            "That also ran on 0.5.14, 0.5.19, 0.5.21 and 0.5.23.",
            "With auto, tokens equal plain decoding for EAGLE3, Qwen3.5, DFLASH, and DP attention "
            "with PD disaggregation.",
        ],
        not_proven=[
            "ROCm, NCCL, DeepEP, PD's transfer libraries, sparse attention, multimodal inputs and "
            "trained weights."
        ],
    ),
    Evidence(
        releases=[f"sglang=={version}" for version in ONE_OF_EACH_VARIANT],
        hardware="the same CPU and stand-ins",
        proven=[
            "With auto, EAGLE tries both sides and keeps plain tokens, and the metrics count the "
            "skipped steps.",
            "On 0.5.9 and 1.0.1, through launch_server: auto at TP=2, /metrics, `patchkit status`, "
            "and a whole sweep with --enable-metrics.",
        ],
    ),
    Evidence(
        releases=[f"sglang=={version}" for version in ONE_OF_EACH_VARIANT],
        hardware=EARLIER,
        proven=[
            "Across both switches, greedy tokens equal plain decoding, and a step drafts only if "
            "its batch is at or below the threshold: EAGLE, EAGLE3, NEXTN and STANDALONE, in each "
            "worker that the release has.",
            "The same for EAGLE with top-k 3, page size 4, retraction, TP=2, a grammar, stop "
            "tokens and logprobs. Sampling follows the model's distribution, and penalties count "
            "the tokens of skipped steps (on 0.5.9, in the default worker).",
            "SGLang's graph runners capture, pad and replay both widths, for both models.",
            "Through launch_server and HTTP: the switch, changing the threshold live, and sweep.",
            "At 0, every forward pass is that of the unpatched engine.",
        ],
    ),
    Evidence(
        releases=[f"sglang=={version}" for version in EARLIER_ONE_CASE],
        hardware=EARLIER,
        proven=[
            "One case: EAGLE gives plain tokens across both switches, in emulated graphs except on "
            "0.5.15 and 0.5.23, whose own capture imports GPU libraries."
        ],
    ),
]
