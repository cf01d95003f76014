"""spec-disable: a field, a flag, and a hook that asks a gate whether this step should draft.

Those edits are below. Both frameworks get `shared/`: `policy.py` decides each step, `controller.py`
is the threshold `auto`, and `metrics.py` reports. `for_sglang/` and `for_vllm/` are laid out alike:

    added/          modules that are copied into the framework; `gate.py` is the one to read
    wiring.py       adds those modules, and passes the flag's value to them
    drafters.py     what each kind of drafter needs in order to skip a step
    variants.py     which of these edits each release gets
    in_use.py       refuses a release that has the edited classes, but no longer uses them
    check.py        runs in the serving interpreter before the tree changes
    evidence.py     what has been tested, and what has not

To see the result: patchkit diff spec-disable --target sglang==0.5.9
"""

from patchkit import AddArgument, AddField, Insert, Patch

from .for_sglang import evidence as sglang_evidence
from .for_sglang.variants import sglang_variants
from .for_vllm import evidence as vllm_evidence
from .for_vllm.variants import vllm_variants
from .part import Part

HELP = (
    "Do not draft while the decode batch is larger than this. 0 always speculates, and auto "
    "chooses from measured step times."
)

# Up to 0.5.13. Later releases make the flag from an annotated field, and start up in another order.
SGLANG = Part(
    AddField(
        "sglang.srt.server_args:ServerArgs",
        "speculative_disable_batch_threshold: int | str = 0",
        after="speculative_accept_threshold_acc",
    ),
    AddArgument(
        "sglang.srt.server_args:ServerArgs.add_cli_args",
        "--speculative-disable-batch-threshold",
        type="spec_disable_args.number_or_auto",
        default="ServerArgs.speculative_disable_batch_threshold",
        help=HELP,
        after="--speculative-accept-threshold-acc",
    ),
    # Gives the speculative worker a gate, which it asks in every decode step.
    Insert(
        "sglang.srt.managers.scheduler:Scheduler",
        "spec_disable_control.install(self)",
        before="self.tp_worker.get_worker_info()",
    ),
)

VLLM = Part(
    AddField(
        "vllm.engine.arg_utils:EngineArgs",
        "speculative_disable_batch_threshold: int | str = 0",
        after="speculative_config",
    ),
    AddArgument(
        "vllm.engine.arg_utils:EngineArgs.add_cli_args",
        "--speculative-disable-batch-threshold",
        type="spec_disable_args.number_or_auto",
        default="EngineArgs.speculative_disable_batch_threshold",
        help=HELP,
        after="--speculative-config",
    ),
    # The gate marks each step for the workers. With the threshold at 0 there is no gate.
    Insert(
        "vllm.v1.core.sched.scheduler:Scheduler.schedule",
        """
        if self.spec_gate:
            self.spec_gate.decide(scheduler_output)
        """,
        before="return scheduler_output",
    ),
)

PATCH = Patch(
    "spec-disable",
    "Stop drafting while the decode batch is large",
    description="""
    Speculative decoding helps a few requests and can halve throughput under load. This adds
    --speculative-disable-batch-threshold N. While the decode batch has more than N requests the
    engine does not draft, and it drafts again when the batch shrinks. The default, 0, always
    speculates. With `auto` in place of N, the engine measures its own steps and drafts where that
    is faster. `patchkit threshold` and `patchkit sweep` change and choose N on the running server,
    and /metrics shows what it does.

    Above the threshold the target computes one token a request, as in plain decoding. A draft
    model still takes one pass on that token, to keep its cache up to date, so that drafts are as
    good as before when speculation resumes. Unsupported launches are refused before weights load.

    On SGLang it supports EAGLE, EAGLE3, NEXTN (MTP) and STANDALONE, through SGLang's own zero-step
    path where there is one. On 1.0.1 it also supports DFLASH, hybrid models, DP attention and PD
    disaggregation. With the flag set, both models get a second attention backend and a second set
    of CUDA graphs, which cost memory and start-up time.

    On vLLM it supports ngram, EAGLE, EAGLE3, MTP, DFlash and draft models, with async scheduling
    too. From 0.36 it also supports DSpark, hybrid models, and MoE models with data parallelism.
    ngram does not search, and DFlash and DSpark run no pass. The V2 runner from 0.32 gets a second
    set of full CUDA graphs. On the others, steps above the threshold run in piecewise graphs, which
    are slower than the full ones of plain decoding.
    """,
    usage="""
    SERVER ... --speculative-disable-batch-threshold auto    # or a batch size
    patchkit sweep URL    # measure the best batch size on a running server
    """,
    variants=[*sglang_variants(SGLANG, HELP), *vllm_variants(VLLM)],
    evidence=[*sglang_evidence.EVIDENCE, *vllm_evidence.EVIDENCE],
)
