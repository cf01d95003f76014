"""spec-disable: one flag, with a variant for each era of SGLang and of vLLM.

The patch adds a few modules to the framework, and makes small edits that call them. `for_sglang/`
and `for_vllm/` are independent, and laid out alike. Read one of them, in this order:

    added/gate.py   the idea: what a step does when the batch is large
    variants.py     the eras, and which edits each one gets
    added/          the modules that are copied into the framework, as is `switch_log.py`
    choices.py      refuses a release that has the edited classes, but no longer uses them
    check.py        runs in the serving interpreter before the tree changes
    evidence.py     what has been run, and what has not

The other files hold the edits. To see what they come to:

    patchkit diff spec-disable --target sglang==0.5.9
"""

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

    Above the threshold the target computes one token a request, as in plain decoding. A draft
    model still takes one pass on that token, to keep its cache in step, so that speculation
    resumes at full strength. What the patch cannot serve is refused before weights load.

    On SGLang it serves EAGLE, EAGLE3, NEXTN (MTP) and STANDALONE, through SGLang's own zero-step
    path where there is one. With N above 0 both models get a second attention backend and a second
    set of CUDA graphs, which cost memory and start-up time, and `patchkit threshold` and `patchkit
    sweep` can change and choose N on the running server.

    On vLLM it serves ngram, EAGLE, EAGLE3, MTP, DFlash and draft models, with async scheduling
    too. ngram does not search, and DFlash runs no pass. From 0.24 the flag fills in vLLM's own
    table of drafts per batch size. On the V2 runner from 0.32 that costs a second set of full CUDA
    graphs. On the others, steps above the threshold run in piecewise graphs, which are slower than
    the full ones of plain decoding.
    """,
    variants=[*SGLANG_VARIANTS, *VLLM_VARIANTS],
    evidence=[*SGLANG_EVIDENCE, *VLLM_EVIDENCE],
)
