"""The hooks that stop each drafter as early as possible without leaving a gap in its cache.

ngram keeps nothing, and does not search. DFlash and DSpark store the target's hidden states in
their cache, and run no pass. EAGLE, MTP and draft models take their first pass, which fills theirs.
"""

from patchkit import AddField, Insert, Replace

from ..part import Part
from . import in_use
from .in_use import V2

V1_RUNNER = "vllm.v1.worker.gpu_model_runner:GPUModelRunner"
V1_PROPOSER = "vllm.v1.spec_decode.llm_base_proposer:SpecDecodeBaseProposer"
V1_NGRAM_GPU = "vllm.v1.spec_decode.ngram_proposer_gpu:NgramProposerGPU"

V2_RUNNER = "vllm.v1.worker.gpu.model_runner:GPUModelRunner"
V2_EAGLE = f"{V2}.eagle.speculator:EagleSpeculator"
V2_AUTOREGRESSIVE = f"{V2}.autoregressive.speculator:AutoRegressiveSpeculator"
V2_STOPS_ITSELF = f"{V2}.target_dependent_ar.speculator:TargetDependentARSpeculator"
V2_DFLASH = f"{V2}.dflash.speculator:DFlashSpeculator"
V2_NGRAM = f"{V2}.ngram.speculator:NgramGPUSpeculator"

V1_DRAFTERS = Part(
    Insert(
        f"{V1_RUNNER}.propose_draft_token_ids",
        """
        self.drafter.skip_drafting = scheduler_output.skip_drafting
        if scheduler_output.skip_drafting and self.speculative_config.method == "ngram":
            return [[] for _ in sampled_token_ids]
        """,
        at="start",
    ),
    AddField(V1_PROPOSER, "skip_drafting = False"),
    Insert(
        f"{V1_PROPOSER}.propose",
        """
        if self.skip_drafting and self.method == "dflash":
            return next_token_ids.new_zeros(batch_size, self.num_speculative_tokens)
        """,
        after="self.build_model_inputs_first_pass(...)",
    ),
    AddField(V1_NGRAM_GPU, "skip_drafting = False"),
    Insert(
        f"{V1_NGRAM_GPU}.propose",
        """
        if self.skip_drafting:
            no_drafts = token_ids_gpu.new_zeros(batch_size, self.k)
            return no_drafts, no_drafts.new_zeros(batch_size)
        """,
        after="token_ids_gpu.scatter_(...)",
    ),
    relies_on=["vllm.v1.spec_decode.dflash:DFlashProposer.build_model_inputs_first_pass"],
    in_use=[
        in_use.runners(f"{V1_RUNNER}.propose_draft_token_ids", f"{V2_RUNNER}.execute_model"),
        in_use.v1_drafter(V1_PROPOSER, "*.use_eagle()"),
        in_use.v1_drafter(V1_PROPOSER, "*.use_dflash()"),
        in_use.v1_drafter(V1_PROPOSER, "*.uses_draft_model()"),
        in_use.v1_drafter(V1_NGRAM_GPU, "*.use_ngram_gpu()"),
    ],
)

ONE_RUNNER = Part(in_use=[in_use.runners(f"{V2_RUNNER}.execute_model")])

# It needs no hook as long as it drafts through DFlash's method, which stops by itself.
DSPARK = Part(
    in_use=[
        in_use.v2_drafter(V2_DFLASH, "*.use_dspark()", f"{V2}.dspark.config:DSparkSpeculatorConfig")
    ]
)

# Before 0.24, the V1 drafters are not told how many drafts to make.
V1_FIRST_PASS_ONLY = Part(
    Insert(
        f"{V1_PROPOSER}.propose",
        """
        if self.skip_drafting:
            return next_token_ids.new_zeros(batch_size, self.num_speculative_tokens)
        """,
        before="sample_hidden_states = ...",
    )
)

V1_NGRAM_GPU_TAKES_ZERO = Part(
    Replace(
        f"{V1_NGRAM_GPU}.propose",
        "num_speculative_tokens == self.k",
        "self.skip_drafting or num_speculative_tokens == self.k",
    )
)

V2_TELLS_DRAFTER = Part(
    Insert(
        f"{V2_RUNNER}.execute_model",
        """
        if self.speculator is not None:
            self.speculator.skip_drafting = scheduler_output.skip_drafting
        """,
        at="start",
    ),
    relies_on=[f"{V2_RUNNER}.speculator"],
)

V2_NGRAM_TAKES_ZERO = Part(
    Insert(
        f"{V2_NGRAM}.propose",
        """
        if num_speculative_tokens == 0:
            return self.drafts[:num_reqs]
        """,
        before="if dummy_run: ...",
    ),
    relies_on=[f"{V2_NGRAM}.drafts"],
    in_use=[
        in_use.v2_drafter(V2_NGRAM, "*.use_ngram()", f"{V2}.ngram.config:NgramSpeculatorConfig")
    ],
)


def v2_first_pass_only(drafter: str) -> Part:
    return Part(
        AddField(drafter, "skip_drafting = False"),
        Insert(
            f"{drafter}.propose",
            """
            if self.skip_drafting:
                return self.draft_tokens[:num_reqs]
            """,
            before="if self.num_speculative_steps == 1: ...",
        ),
        in_use=[in_use.v2_drafter(drafter, "*.use_eagle()")],
    )


def _v2_dflash(code: str) -> Part:
    return Part(
        AddField(V2_DFLASH, "skip_drafting = False"),
        Insert(f"{V2_DFLASH}.propose", code, before="dispatch_cg_and_sync_dp(...)"),
        in_use=[in_use.v2_drafter(V2_DFLASH, "*.method == 'dflash'")],
    )


V2_DFLASH_STORES_ONLY = _v2_dflash(
    """
    if self.skip_drafting:
        return self.draft_tokens[:num_reqs]
    """
)

# Here the store has moved into the drafter's CUDA graph, which is not replayed.
V2_DFLASH_STORES_EAGERLY = _v2_dflash(
    """
    if self.skip_drafting:
        self._precompute_context_kv(0, num_target_tokens)
        return self.draft_tokens[:num_reqs]
    """
)
