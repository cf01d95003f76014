"""What has been run on SGLang, and what has not."""

from patchkit import Evidence

EVIDENCE = [
    Evidence(
        releases=["sglang==0.5.9"],
        hardware="an x86-64 CPU, with torch code in place of the GPU kernels",
        proven=[
            "With the batch crossing the threshold both ways, greedy tokens equal plain "
            "decoding, and a step drafts only if its batch is at or below the threshold: "
            "EAGLE, EAGLE3 and STANDALONE, in both workers, on tiny random models.",
            "The same for EAGLE with top-k 3, page size 4, TP=2, and through launch_server.",
            "At 0, every forward pass is that of the unpatched engine.",
            "SGLang's graph runner captures, pads and replays both widths, with the graphs "
            "themselves emulated.",
        ],
        not_proven=[
            "Nothing has run on a GPU: not real CUDA graphs, not any attention kernel or any "
            "backend but Triton's, and no speed was measured.",
            "Sampling, grammars, retraction and real MTP weights have not been run.",
        ],
    )
]
