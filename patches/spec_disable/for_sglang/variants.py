"""SGLang's eras. A tree gets the first variant whose `when` names it has.

Two things differ between them: how a flag is declared, and who makes the one-token step.
"""

from .common import ARGS, HELP, MEMORY_HOOK, MEMORY_IN_ITS_OWN_MODULE, MEMORY_IN_SERVER_ARGS, V1, V2
from .steps import native_step, own_step

GROUP = "sglang.srt.arg_groups.fields.spec:Spec"

VARIANTS = [
    native_step(  # 0.5.20 to 1.0.1
        "zero-step path, flags in groups",
        when=GROUP,
        flag_in=GROUP,
        annotation=f'"{HELP}"',
        memory=MEMORY_IN_ITS_OWN_MODULE,
    ),
    native_step(  # 0.5.19
        "zero-step path, flags in namespaces, defaults in hooks",
        when=MEMORY_HOOK,
        flag_in=ARGS,
        annotation=f'"{HELP}", NS("spec")',
        memory=MEMORY_IN_ITS_OWN_MODULE,
    ),
    native_step(  # 0.5.17 and 0.5.18
        "zero-step path, flags in namespaces",
        when="sglang.srt.runtime_context:get_spec",
        flag_in=ARGS,
        annotation=f'"{HELP}", NS("spec")',
        memory=MEMORY_IN_SERVER_ARGS,
    ),
    native_step(  # 0.5.14 to 0.5.16
        "zero-step path, annotated flags",
        when=ARGS,
        flag_in=ARGS,
        annotation=f'"{HELP}"',
        memory=MEMORY_IN_SERVER_ARGS,
    ),
    own_step(  # 0.5.5 to 0.5.12
        "two workers, no zero-step path",
        when=f"{V1}._draft_preprocess_decode",
        drafters={V1: "self", V2: "self.draft_worker"},
    ),
    own_step(  # 0.5.13
        "one worker, no zero-step path",
        when=f"{V2}.activate_step_by_batch",
        drafters={V2: "self.draft_worker"},
    ),
]
