"""spec-disable: one flag, with variants for each era of SGLang and of vLLM."""

from patchkit import Patch

from .for_sglang.evidence import EVIDENCE as SGLANG_EVIDENCE
from .for_sglang.variants import VARIANTS as SGLANG_VARIANTS
from .for_vllm.evidence import EVIDENCE as VLLM_EVIDENCE
from .for_vllm.variants import VARIANTS as VLLM_VARIANTS

PATCH = Patch(
    "spec-disable",
    "Stop drafting while the decode batch is large",
    description="""
    Speculative decoding helps a few requests and can halve throughput under load. This adds
    --speculative-disable-batch-threshold N. While the decode batch has more than N requests the
    engine does not draft, and it drafts again when the batch shrinks. The default, 0, always
    speculates.

    A step above the threshold runs the target on one token a request. The draft model still takes
    one pass to keep its cache in step, so that speculation resumes at full strength. With N above
    0 the target also gets a second attention backend and CUDA graphs for the sizes above N, which
    cost memory and start-up time.

    It serves EAGLE, EAGLE3, NEXTN and STANDALONE, in the default worker and in V2
    (SGLANG_ENABLE_SPEC_V2=1). What it cannot serve is refused before weights load.
    """,
    variants=[*SGLANG_VARIANTS, *VLLM_VARIANTS],
    evidence=[*SGLANG_EVIDENCE, *VLLM_EVIDENCE],
)
