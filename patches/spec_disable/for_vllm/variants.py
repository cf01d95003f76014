"""spec-disable for vLLM: which hooks each era needs. The first variant that fits is used."""

from patchkit import Variant

from . import drafters, scheduling
from .part import Part


def _era(name: str, when: list[str], *hooks: Part) -> Variant:
    parts = [scheduling.FLAG, scheduling.GATE, *hooks]
    return Variant(
        name,
        [edit for part in parts for edit in part.edits],
        when=when,
        relies_on=[used for part in parts for used in part.relies_on],
        in_use=[claim for part in parts for claim in part.in_use],
        checks=[scheduling.CHECK],
    )


V1 = [scheduling.DROP_FILLER, drafters.V1_DRAFTERS]
V1_WITH_TABLE = [*V1, scheduling.SCHEDULER_TABLE, drafters.V1_NGRAM_GPU_TAKES_ZERO]
V2_WITH_TABLE = [scheduling.CONFIG_TABLE, drafters.V2_NGRAM_TAKES_ZERO]

VARIANTS = [
    _era(  # 0.33
        "two runners, V2 follows the table",
        [drafters.V1_RUNNER, f"{drafters.V2_DFLASH}._store_hidden_states"],
        *V1_WITH_TABLE,
        *V2_WITH_TABLE,
    ),
    _era(  # 0.32
        "two runners, V2 follows the table except in DFlash",
        [drafters.V1_RUNNER, drafters.V2_STOPS_ITSELF],
        *V1_WITH_TABLE,
        *V2_WITH_TABLE,
        drafters.V2_TELLS_DRAFTER,
        drafters.V2_DFLASH_STORES_EAGERLY,
    ),
    _era(  # 0.31
        "two runners, V1 follows the table, DFlash stores in its graph",
        [drafters.V1_RUNNER, f"{drafters.V2_DFLASH}._precompute_context_kv"],
        *V1_WITH_TABLE,
        drafters.V2_TELLS_DRAFTER,
        drafters.v2_first_pass_only(drafters.V2_AUTOREGRESSIVE),
        drafters.V2_DFLASH_STORES_EAGERLY,
    ),
    _era(  # 0.24 to 0.30
        "two runners, V1 follows the table",
        [drafters.V1_RUNNER, drafters.V2_DFLASH],
        *V1_WITH_TABLE,
        drafters.V2_TELLS_DRAFTER,
        drafters.v2_first_pass_only(drafters.V2_AUTOREGRESSIVE),
        drafters.V2_DFLASH_STORES_ONLY,
    ),
    _era(  # 0.23
        "two runners, no table",
        [drafters.V1_RUNNER, drafters.V2_AUTOREGRESSIVE],
        *V1,
        drafters.V1_FIRST_PASS_ONLY,
        drafters.V2_TELLS_DRAFTER,
        drafters.v2_first_pass_only(drafters.V2_AUTOREGRESSIVE),
    ),
    _era(  # 0.20 to 0.22
        "two runners, no table, one V2 drafter",
        [drafters.V1_RUNNER, f"{drafters.V2_EAGLE}.propose"],
        *V1,
        drafters.V1_FIRST_PASS_ONLY,
        drafters.V2_TELLS_DRAFTER,
        drafters.v2_first_pass_only(drafters.V2_EAGLE),
    ),
    _era(  # 0.34 to 0.36
        "one runner, which follows the table",
        [drafters.V2_STOPS_ITSELF],
        drafters.ONE_RUNNER,
        scheduling.SCHEDULER_TABLE,
        *V2_WITH_TABLE,
    ),
]
