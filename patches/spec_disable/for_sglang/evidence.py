"""What has been run on SGLang, and what has not."""

from patchkit import Evidence

WHOLE_PROOF = ["0.5.9", "0.5.13", "0.5.14", "0.5.19", "1.0.1"]
CORE_ONLY = ["0.5.7", "0.5.10", "0.5.12", "0.5.16", "0.5.17", "0.5.20"]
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
        releases=[f"sglang=={version}" for version in CORE_ONLY],
        hardware="the same CPU and stand-ins",
        proven=["One case: EAGLE in emulated graphs gives plain tokens across the switch."],
        not_proven=["No release before 0.5.7 has passed: the stand-ins do not fit 0.5.5."],
    ),
]
