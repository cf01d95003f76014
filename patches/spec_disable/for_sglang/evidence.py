"""What has been run on SGLang, and what has not."""

from patchkit import Evidence

WHOLE_PROOF = ["0.5.9", "0.5.13", "0.5.14", "0.5.19", "1.0.1"]
ONE_CASE = [f"0.5.{it}" for it in (5, 6, 7, 8, 10, 11, 12, 15, 16, 17, 18, 20, 21, 22, 23)]
HARDWARE = (
    "an x86-64 CPU, running SGLang's own scheduler, workers and cache on tiny random models. Torch "
    "code stands in for the attention, tree and sampling kernels, and CUDA graphs are emulated"
)

EVIDENCE = [
    Evidence(
        releases=[f"sglang=={version}" for version in WHOLE_PROOF],
        hardware=HARDWARE,
        proven=[
            "With the batch crossing the threshold both ways, greedy tokens equal plain decoding, "
            "and a step drafts only if its batch is at or below the threshold: EAGLE, EAGLE3, "
            "NEXTN and STANDALONE, in each worker that the release has.",
            "The same for EAGLE with top-k 3, page size 4, retraction, TP=2, a grammar, stop "
            "tokens and logprobs. Sampling follows the model's distribution, and penalties count "
            "the tokens of skipped steps (on 0.5.9, in the default worker).",
            "SGLang's graph runners capture, pad and replay both widths, for both models.",
            "Through launch_server and HTTP: the switch, changing the threshold live, and sweep.",
            "At 0, every forward pass is that of the unpatched engine.",
        ],
        not_proven=[
            "Nothing has run on a GPU: not real CUDA graphs, not any attention kernel or any "
            "backend but Triton's, and no speed was measured. In a clone of patchkit, "
            "`scripts/test-engine-sglang --gpu PYTHON` runs this proof on yours.",
            "Trained weights, and MLA, MoE and multimodal models, have not been run.",
        ],
    ),
    Evidence(
        releases=[f"sglang=={version}" for version in ONE_CASE],
        hardware="the same CPU and stand-ins",
        proven=[
            "One case: EAGLE gives plain tokens across the switch, in emulated graphs except on "
            "0.5.15 and 0.5.23, whose own capture imports GPU libraries."
        ],
    ),
]
