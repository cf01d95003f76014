"""What was run on vLLM's engine, and what was not."""

from patchkit import Evidence

RELEASES = ["0.20.1", "0.23.0", "0.30.0", "0.31.0", "0.32.0", "0.33.0", "0.36.0"]
ONE_CASE = ["0.22.1", "0.24.0", "0.25.1", "0.27.1", "0.28.0", "0.34.0", "0.35.0"]

EVIDENCE = [
    Evidence(
        releases=[f"vllm=={version}" for version in RELEASES],
        hardware=(
            "an x86-64 CPU, running vLLM's own scheduler, GPU worker and model runners on tiny "
            "random models. Triton's kernels are interpreted, torch code stands in for attention "
            "and the compiled kernels, and CUDA graphs are emulated"
        ),
        proven=[
            "With the batch crossing the threshold both ways, greedy tokens equal plain decoding, "
            "the drafter stops above it, and the drafts afterwards are those of an unpatched "
            "engine: ngram, EAGLE and DFlash on each model runner that has them, and MTP on V2.",
            "Steps with and without drafts are captured, padded and replayed in emulated graphs.",
            "On 0.20.1 and 0.36.0, the same for EAGLE3 and draft models, and for every method with "
            "each runner and scheduling that vLLM allows it. For EAGLE there: preemption, a "
            "grammar, penalties, stop tokens, chunked prefill, TP=2, and vllm serve over HTTP.",
            "On those two, at 0 every step is that of the unpatched engine, and refusals come "
            "before weights load.",
        ],
        not_proven=[
            "Nothing has run on a GPU: not real CUDA graphs, streams or attention kernels, and no "
            "speed was measured.",
            "Sampling, logprobs, LoRA, multimodal and MoE models, data parallelism and trained "
            "weights have not been run.",
        ],
    ),
    Evidence(
        releases=[f"vllm=={version}" for version in ONE_CASE],
        hardware="the same CPU and stand-ins",
        proven=["One case: EAGLE on the V2 runner, in emulated graphs, across the switch."],
    ),
]
