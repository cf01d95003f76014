"""The three ways to make a step one token wide. Each has its module in `added/`."""

from patchkit import AddField, AddModule, Edit, Replace

from ..part import Part
from .in_use import still_chosen
from .wiring import HERE, SPEC

RUNNER = "sglang.srt.model_executor.model_runner:ModelRunner"
V1 = f"{SPEC}.eagle_worker:EAGLEWorker"
V2 = f"{SPEC}.eagle_worker_v2:EAGLEWorkerV2"
DFLASH = f"{SPEC}.dflash_worker_v2:DFlashWorkerV2"


def own_step(drafters: dict[str, str]) -> Part:
    """The patch builds the step. `drafters` maps each worker to the object that drafts for it."""
    edits: list[Edit] = [AddModule(f"{SPEC}.spec_disable_step", HERE / "added/own_step.py")]
    for worker, drafter in drafters.items():
        # With the threshold at 0 there is no gate, and this is the call that it replaced.
        gated = f"(self.spec_gate or {drafter}).draft"
        edits += [
            AddField(worker, "spec_gate = None"),
            Replace(f"{worker}.forward_batch_generation", f"{drafter}.draft", gated),
        ]
    return Part(
        *edits,
        relies_on=[
            f"{RUNNER}._get_attention_backend",
            f"{RUNNER}.init_device_graphs",
            f"{SPEC}.eagle_worker_v2:EagleDraftWorker.init_cuda_graphs",
            f"{SPEC}.draft_utils:DraftBackendFactory.create_draft_extend_backend",
        ],
        in_use=still_chosen(*drafters),
    )


# SGLang has a zero-step path of its own, which the gate switches to.
NATIVE_STEP = Part(
    AddModule(f"{SPEC}.spec_disable_step", HERE / "added/native_step.py"),
    relies_on=[
        f"{V2}.activate_step_by_batch",
        f"{V2}.adaptive_controller",
        f"{V2}.apply_runtime_state",
        f"{V2}.build_adaptive_runtime_state",
        f"{RUNNER}.decode_cuda_graph_runner",
        f"{SPEC}.adaptive_runtime_state:AdaptiveController.init_states",
        f"{SPEC}.adaptive_runtime_state:AdaptiveController.register",
    ],
    in_use=still_chosen(V2),
)

# DFLASH has a worker of its own, whose step the gate runs with a block of one token.
DFLASH_STEP = Part(
    AddModule(f"{SPEC}.spec_disable_dflash", HERE / "added/dflash_step.py"),
    relies_on=[
        f"{DFLASH}.block_size",
        f"{DFLASH}._aux_graph_runner",
        f"{DFLASH}._block_pos_offsets",
        f"{DFLASH}._draft_block_ids_buf",
        f"{DFLASH}._draft_sampler",
        f"{DFLASH}._use_triton_accept_bonus",
        f"{SPEC}.dflash_utils:is_dmtp_draft_config",
        "sglang.srt.arg_groups.speculative_hook:_load_draft_hf_config",
    ],
)
