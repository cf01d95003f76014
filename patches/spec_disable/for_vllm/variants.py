"""vLLM's eras. A tree gets the first variant whose `when` names it has.

V1 and V2 are vLLM's two model runners. "The table" is its own number of drafts for each batch size.
"""

from patchkit import Variant

from . import drafters, flag, scheduler
from .part import Part


def era(name: str, *, when: list[str], hooks: list[Part]) -> Variant:
    parts = [flag.FLAG, scheduler.GATE, *hooks]
    return Variant(
        name,
        [edit for part in parts for edit in part.edits],
        when=when,
        relies_on=[used for part in parts for used in part.relies_on],
        in_use=[claim for part in parts for claim in part.in_use],
        checks=[flag.CHECK],
    )


V1 = [scheduler.DROP_FILLER, drafters.V1_DRAFTERS]
V1_WITH_TABLE = [*V1, scheduler.SCHEDULER_TABLE, drafters.V1_NGRAM_GPU_TAKES_ZERO]
V2_WITH_TABLE = [scheduler.CONFIG_TABLE, drafters.V2_NGRAM_TAKES_ZERO]

VARIANTS = [
    era(  # 0.33
        "two runners, V2 follows the table",
        when=[drafters.V1_RUNNER, f"{drafters.V2_DFLASH}._store_hidden_states"],
        hooks=[
            *V1_WITH_TABLE,
            *V2_WITH_TABLE,
        ],
    ),
    era(  # 0.32
        "two runners, V2 follows the table except in DFlash",
        when=[drafters.V1_RUNNER, drafters.V2_STOPS_ITSELF],
        hooks=[
            *V1_WITH_TABLE,
            *V2_WITH_TABLE,
            drafters.V2_TELLS_DRAFTER,
            drafters.V2_DFLASH_STORES_EAGERLY,
        ],
    ),
    era(  # 0.31
        "two runners, V1 follows the table, DFlash stores in its graph",
        when=[drafters.V1_RUNNER, f"{drafters.V2_DFLASH}._precompute_context_kv"],
        hooks=[
            *V1_WITH_TABLE,
            drafters.V2_TELLS_DRAFTER,
            drafters.v2_first_pass_only(drafters.V2_AUTOREGRESSIVE),
            drafters.V2_DFLASH_STORES_EAGERLY,
        ],
    ),
    era(  # 0.24 to 0.30
        "two runners, V1 follows the table",
        when=[drafters.V1_RUNNER, drafters.V2_DFLASH],
        hooks=[
            *V1_WITH_TABLE,
            drafters.V2_TELLS_DRAFTER,
            drafters.v2_first_pass_only(drafters.V2_AUTOREGRESSIVE),
            drafters.V2_DFLASH_STORES_ONLY,
        ],
    ),
    era(  # 0.23
        "two runners, no table",
        when=[drafters.V1_RUNNER, drafters.V2_AUTOREGRESSIVE],
        hooks=[
            *V1,
            drafters.V1_FIRST_PASS_ONLY,
            drafters.V2_TELLS_DRAFTER,
            drafters.v2_first_pass_only(drafters.V2_AUTOREGRESSIVE),
        ],
    ),
    era(  # 0.20 to 0.22
        "two runners, no table, one V2 drafter",
        when=[drafters.V1_RUNNER, f"{drafters.V2_EAGLE}.propose"],
        hooks=[
            *V1,
            drafters.V1_FIRST_PASS_ONLY,
            drafters.V2_TELLS_DRAFTER,
            drafters.v2_first_pass_only(drafters.V2_EAGLE),
        ],
    ),
    era(  # 0.34 to 0.36
        "one runner, which follows the table",
        when=[drafters.V2_STOPS_ITSELF],
        hooks=[
            drafters.ONE_RUNNER,
            scheduler.SCHEDULER_TABLE,
            *V2_WITH_TABLE,
        ],
    ),
]
