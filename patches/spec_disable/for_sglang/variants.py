"""Which edits each release of SGLang gets. The first variant whose `when` names all exist is used.

V1 and V2 are SGLang's two speculative workers. Only V2 has overlap scheduling.
"""

from patchkit import Variant

from ..part import Part, variant
from . import drafters, wiring
from .drafters import V1, V2
from .wiring import ARGS, MEMORY_HOOK, annotated_flag_and_hook

GROUP = f"{wiring.GROUP_MODULE}:Spec"
ZERO_STEP_PATH = f"{V2}._build_trivial_verify_input"


def sglang_variants(flag_and_hook: Part, help: str) -> list[Variant]:
    every_release = [wiring.ARGUMENTS, wiring.GATE]
    early = [*every_release, flag_and_hook, wiring.REFUSALS_IN_POST_INIT]
    late = [*every_release, drafters.NATIVE_STEP, wiring.REFUSALS_BEFORE_1_0]
    newest = [*every_release, drafters.NATIVE_STEP, wiring.REFUSALS_SINCE_1_0, wiring.DP_ATTENTION]
    grouped_flag = [annotated_flag_and_hook(GROUP, help), wiring.PARSER_IN_GROUP]
    namespaced_flag = annotated_flag_and_hook(ARGS, help, namespace="spec")
    return [
        variant(  # 1.0.1
            "zero-step path, with DP attention",
            when=[ZERO_STEP_PATH, GROUP, f"{wiring.DP_SYNC}:DPStepCounter"],
            parts=[*newest, drafters.DFLASH_STEP, *grouped_flag, wiring.MEMORY_IN_HOOK],
        ),
        variant(  # 0.5.20 to 0.5.23
            "zero-step path, flags in groups",
            when=[ZERO_STEP_PATH, GROUP],
            parts=[*late, *grouped_flag, wiring.MEMORY_IN_HOOK],
        ),
        variant(  # 0.5.19
            "zero-step path, defaults in hooks",
            when=[ZERO_STEP_PATH, MEMORY_HOOK],
            parts=[*late, namespaced_flag, wiring.MEMORY_IN_HOOK],
        ),
        variant(  # 0.5.17 and 0.5.18
            "zero-step path, flags in namespaces",
            when=[ZERO_STEP_PATH, "sglang.srt.runtime_context:get_spec"],
            parts=[*late, namespaced_flag, wiring.MEMORY_IN_SERVER_ARGS],
        ),
        variant(  # 0.5.14 to 0.5.16
            "zero-step path, annotated flags",
            when=[ZERO_STEP_PATH, ARGS],
            parts=[*late, annotated_flag_and_hook(ARGS, help), wiring.MEMORY_IN_SERVER_ARGS],
        ),
        variant(  # 0.5.5 to 0.5.12
            "two workers, no zero-step path",
            when=[V1, V2, f"{V1}._draft_preprocess_decode"],
            parts=[
                *early,
                wiring.MEMORY_IN_SERVER_ARGS,
                drafters.own_step({V1: "self", V2: "self.draft_worker"}),
            ],
        ),
        variant(  # 0.5.13
            "one worker, no zero-step path",
            when=[V2, f"{V2}.activate_step_by_batch"],
            parts=[
                *early,
                wiring.MEMORY_IN_SERVER_ARGS,
                drafters.own_step({V2: "self.draft_worker"}),
            ],
        ),
    ]
