"""Which edits each release of vLLM gets. The first variant whose `when` names all exist is used.

V1 and V2 are vLLM's two model runners. "The table" is its own number of drafts for each batch size.
"""

from patchkit import Variant

from ..part import Part, variant
from . import drafters, wiring

V1 = [wiring.REFUSALS_BEFORE_0_36, wiring.DROP_PLACEHOLDERS, drafters.V1_DRAFTERS]
V1_WITH_TABLE = [*V1, wiring.SCHEDULER_TABLE, drafters.V1_NGRAM_GPU_TAKES_ZERO]
V2_WITH_TABLE = [wiring.CONFIG_TABLE, drafters.V2_NGRAM_TAKES_ZERO]
ONE_RUNNER = [
    wiring.SCHEDULER_TABLE,
    wiring.EARLY_CONFIG_TABLE,
    drafters.ONE_RUNNER,
    drafters.V2_NGRAM_TAKES_ZERO,
]
# New in 0.36, whose handling of recurrent state is the one that has been tested.
TESTED_MAMBA_STATE = (
    "vllm.v1.worker.gpu.model_states.mamba_hybrid:MambaHybridAttnMetadata.mamba_prefill_checkpoints"
)


def vllm_variants(flag_and_hook: Part) -> list[Variant]:
    every_release = [
        flag_and_hook,
        wiring.ARGUMENTS,
        wiring.WORKER_CHECKS,
        wiring.GATE,
        wiring.ROUTES,
        wiring.METRICS,
    ]
    return [
        variant(  # 0.33
            "two runners, V2 follows the table",
            when=[drafters.V1_RUNNER, f"{drafters.V2_DFLASH}._store_hidden_states"],
            parts=[*every_release, *V1_WITH_TABLE, *V2_WITH_TABLE],
        ),
        variant(  # 0.32
            "two runners, V2 follows the table except in DFlash",
            when=[drafters.V1_RUNNER, drafters.V2_STOPS_ITSELF],
            parts=[
                *every_release,
                *V1_WITH_TABLE,
                *V2_WITH_TABLE,
                drafters.V2_TELLS_DRAFTER,
                drafters.V2_DFLASH_STORES_EAGERLY,
            ],
        ),
        variant(  # 0.31
            "two runners, V1 follows the table, DFlash stores in its graph",
            when=[drafters.V1_RUNNER, f"{drafters.V2_DFLASH}._precompute_context_kv"],
            parts=[
                *every_release,
                *V1_WITH_TABLE,
                drafters.V2_TELLS_DRAFTER,
                drafters.v2_first_pass_only(drafters.V2_AUTOREGRESSIVE),
                drafters.V2_DFLASH_STORES_EAGERLY,
            ],
        ),
        variant(  # 0.24 to 0.30
            "two runners, V1 follows the table",
            when=[drafters.V1_RUNNER, drafters.V2_DFLASH],
            parts=[
                *every_release,
                *V1_WITH_TABLE,
                drafters.V2_TELLS_DRAFTER,
                drafters.v2_first_pass_only(drafters.V2_AUTOREGRESSIVE),
                drafters.V2_DFLASH_STORES_ONLY,
            ],
        ),
        variant(  # 0.23
            "two runners, no table",
            when=[drafters.V1_RUNNER, drafters.V2_AUTOREGRESSIVE],
            parts=[
                *every_release,
                *V1,
                drafters.V1_FIRST_PASS_ONLY,
                drafters.V2_TELLS_DRAFTER,
                drafters.v2_first_pass_only(drafters.V2_AUTOREGRESSIVE),
            ],
        ),
        variant(  # 0.20 to 0.22
            "two runners, no table, one V2 drafter",
            when=[drafters.V1_RUNNER, f"{drafters.V2_EAGLE}.propose"],
            parts=[
                *every_release,
                *V1,
                drafters.V1_FIRST_PASS_ONLY,
                drafters.V2_TELLS_DRAFTER,
                drafters.v2_first_pass_only(drafters.V2_EAGLE),
            ],
        ),
        variant(  # 0.36
            "one runner, with hybrid models, DSpark and data parallelism",
            when=[drafters.V2_STOPS_ITSELF, TESTED_MAMBA_STATE],
            parts=[
                *every_release,
                *ONE_RUNNER,
                wiring.REFUSALS_FROM_0_36,
                wiring.MAMBA_LAYERS,
                wiring.RANKS_VOTE,
                drafters.DSPARK,
            ],
        ),
        variant(  # 0.34 and 0.35
            "one runner, which follows the table",
            when=[drafters.V2_STOPS_ITSELF],
            parts=[*every_release, *ONE_RUNNER, wiring.REFUSALS_BEFORE_0_36],
        ),
    ]
