"""spec-disable: a flag, two hooks in each speculative worker, and the modules that they call."""

from pathlib import Path

from patchkit import (
    AddArgument,
    AddField,
    AddImport,
    AddModule,
    Check,
    Evidence,
    Insert,
    Replace,
    Variant,
)

HERE = Path(__file__).parent
ARGS = "sglang.srt.server_args"
SPEC = "sglang.srt.speculative"
SCHEDULER = "sglang.srt.managers.scheduler"
RUNNER = "sglang.srt.model_executor.model_runner:ModelRunner"
V1 = f"{SPEC}.eagle_worker:EAGLEWorker"
V2 = f"{SPEC}.eagle_worker_v2:EAGLEWorkerV2"

# The flag, and the refusal of what the gate cannot serve.
FLAG = [
    AddModule(f"{SPEC}.spec_disable_args", HERE / "arguments.py"),
    AddImport(ARGS, f"from {SPEC} import spec_disable_args"),
    AddField(
        f"{ARGS}:ServerArgs",
        "speculative_disable_batch_threshold: int = 0",
        after="speculative_accept_threshold_acc",
    ),
    AddArgument(
        f"{ARGS}:ServerArgs.add_cli_args",
        "--speculative-disable-batch-threshold",
        type="int",
        default="ServerArgs.speculative_disable_batch_threshold",
        help="Do not draft while the decode batch is larger than this. 0 always speculates.",
        after="--speculative-accept-threshold-acc",
    ),
    Insert(f"{ARGS}:ServerArgs.__post_init__", "spec_disable_args.check_value(self)", at="start"),
    # Last, because the handlers before it switch features on for some models.
    Insert(f"{ARGS}:ServerArgs.__post_init__", "spec_disable_args.check_support(self)", at="end"),
]

# With the threshold at 0 no gate is installed, and each hook is the call that it replaced.
GATE = [
    AddModule(f"{SPEC}.spec_disable_gate", HERE / "gate.py"),
    Insert(
        f"{SCHEDULER}:Scheduler.maybe_init_draft_worker",
        # Imported here, so that a server that does not speculate loads nothing more.
        f"""
        from {SPEC} import spec_disable_gate

        spec_disable_gate.install(self.draft_worker)
        """,
        after="DraftWorkerClass(...)",
    ),
    AddField(V1, "spec_gate = None"),
    Replace(f"{V1}.forward_batch_generation", "self.draft", "(self.spec_gate or self).draft"),
    Replace(f"{V1}.forward_batch_generation", "self.verify", "(self.spec_gate or self).verify"),
    AddField(V2, "spec_gate = None"),
    Replace(
        f"{V2}.forward_batch_generation",
        "self.draft_worker.draft",
        "(self.spec_gate or self.draft_worker).draft",
    ),
    Replace(f"{V2}.forward_batch_generation", "self.verify", "(self.spec_gate or self).verify"),
]

VARIANTS = [
    Variant(
        "two workers, no zero-step path",
        [*FLAG, *GATE],
        when=[V1, V2],
        relies_on=[
            f"{ARGS}:ServerArgs.enable_multi_layer_eagle",
            f"{ARGS}:ServerArgs.enable_piecewise_cuda_graph",
            f"{ARGS}:ServerArgs.attn_cp_size",
            f"{SPEC}.eagle_info:EagleVerifyInput.retrive_index",
            f"{SPEC}.eagle_info:EagleVerifyInput.retrive_cum_len",
            f"{SPEC}.eagle_info:EagleDraftInput.verified_id",
            "sglang.srt.managers.schedule_batch:ScheduleBatch.maybe_evict_swa",
            "sglang.srt.managers.schedule_batch:Req.decode_batch_idx",
            f"{RUNNER}._get_attention_backend",
            f"{RUNNER}.init_device_graphs",
            f"{RUNNER}.eagle_aux_hidden_state_layer_ids",
        ],
        checks=[Check("the flag parses, and a negative value is refused", ARGS, HERE / "check.py")],
    )
]

EVIDENCE = [
    Evidence(
        releases=["sglang==0.5.9"],
        hardware="an x86-64 CPU, with torch code in place of the GPU kernels",
        proven=[
            "With the batch crossing the threshold both ways, greedy tokens equal plain "
            "decoding, and a step drafts only if its batch is at or below the threshold: "
            "EAGLE, EAGLE3 and STANDALONE, in both workers, on tiny random models.",
            "The same for EAGLE with top-k 3, page size 4, TP=2, and through launch_server.",
            "At 0, every forward pass is that of the unpatched engine.",
            "SGLang's graph runner captures, pads and replays both widths, with the graphs "
            "themselves emulated.",
        ],
        not_proven=[
            "Nothing has run on a GPU: not real CUDA graphs, not any attention kernel or any "
            "backend but Triton's, and no speed was measured.",
            "Sampling, grammars, retraction and real MTP weights have not been run.",
        ],
    )
]
