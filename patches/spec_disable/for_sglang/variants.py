"""spec-disable for SGLang: a flag, hooks in the scheduler, and the modules that they call.

Two things differ between eras: how a flag is declared, and who makes the one-token step.
"""

from pathlib import Path

from patchkit import (
    AddArgument,
    AddField,
    AddImport,
    AddModule,
    Check,
    Insert,
    InUse,
    Replace,
    Variant,
    Wrap,
)

HERE = Path(__file__).parent
SERVER_ARGS = "sglang.srt.server_args"
ARGS = f"{SERVER_ARGS}:ServerArgs"
FIELDS = "sglang.srt.arg_groups.fields.spec:Spec"
SPEC = "sglang.srt.speculative"
SCHEDULER = "sglang.srt.managers.scheduler"
RUNNER = "sglang.srt.model_executor.model_runner:ModelRunner"
V1 = f"{SPEC}.eagle_worker:EAGLEWorker"
V2 = f"{SPEC}.eagle_worker_v2:EAGLEWorkerV2"
V2_DRAFTER = f"{SPEC}.eagle_worker_v2:EagleDraftWorker"
ZERO_STEP_PATH = f"{V2}._build_trivial_verify_input"

FIELD = "speculative_disable_batch_threshold"
NEIGHBOUR = "speculative_accept_threshold_acc"
HELP = "Do not draft while the decode batch is larger than this. 0 always speculates."
CHECKS = [Check("the flag parses, and a negative value is refused", SERVER_ARGS, HERE / "check.py")]

EVERY_ERA = [
    AddModule(f"{SPEC}.spec_disable_args", HERE / "arguments.py"),
    AddModule(f"{SPEC}.spec_disable_log", HERE.parent / "switch_log.py"),
    AddModule(f"{SPEC}.spec_disable_gate", HERE / "gate.py"),
    AddModule(f"{SPEC}.spec_disable_control", HERE / "control.py"),
    AddImport(SERVER_ARGS, f"from {SPEC} import spec_disable_args"),
    Insert(f"{ARGS}.__post_init__", "spec_disable_args.check_value(self)", at="start"),
    AddImport(SCHEDULER, f"from {SPEC} import spec_disable_control"),
    Insert(
        f"{SCHEDULER}:Scheduler",
        "spec_disable_control.announce(self)",
        after="self.tp_worker.get_worker_info()",
    ),
    Wrap(
        f"{SCHEDULER}:Scheduler",
        "self.get_internal_state",
        "spec_disable_control.reporting(self, ...)",
    ),
    Wrap(
        f"{SCHEDULER}:Scheduler",
        "self.set_internal_state",
        "spec_disable_control.accepting(self, ...)",
    ),
]


def in_use(*hooks: str) -> list[InUse]:
    """The scheduler, and the worker of each algorithm that is served, must be the hooked ones."""
    choosers = ("SpeculativeAlgorithm.create_worker", "_create_eagle_worker")
    no_other = {"self.is_*()": False, "*.enable_multi_layer_eagle": False}
    workers = [
        InUse(
            hooks,
            chosen_in=[f"{SPEC}.spec_info:{it}" for it in choosers],
            given={algorithm: True, **no_other},
        )
        for algorithm in ("self.is_eagle()", "self.is_eagle*()", "self.is_standalone()")
    ]
    start = f"{SCHEDULER}:run_scheduler_process"
    return [*workers, InUse([f"{SCHEDULER}:Scheduler"], chosen_in=[start], into="scheduler")]


def own_step(name: str, drafts: dict[str, str], marker: str) -> Variant:
    """Up to 0.5.13. `drafts` gives, for each worker, the object whose `draft` it calls."""
    edits = [
        *EVERY_ERA,
        AddModule(f"{SPEC}.spec_disable_step", HERE / "own_step.py"),
        AddField(ARGS, f"{FIELD}: int = 0", after=NEIGHBOUR),
        AddArgument(
            f"{ARGS}.add_cli_args",
            "--speculative-disable-batch-threshold",
            type="int",
            default=f"ServerArgs.{FIELD}",
            help=HELP,
            after="--speculative-accept-threshold-acc",
        ),
        # Last, because the handlers before it switch features on for some models.
        Insert(f"{ARGS}.__post_init__", "spec_disable_args.check_support(self)", at="end"),
        Insert(
            f"{SCHEDULER}:Scheduler",
            "spec_disable_control.install(self)",
            before="self.tp_worker.get_worker_info()",
        ),
    ]
    for worker, drafter in drafts.items():
        # With the threshold at 0 there is no gate, and this is the call that it replaced.
        gated = f"(self.spec_gate or {drafter}).draft"
        edits += [
            AddField(worker, "spec_gate = None"),
            Replace(f"{worker}.forward_batch_generation", f"{drafter}.draft", gated),
        ]
    return Variant(
        name,
        edits,
        when=[*drafts, marker],
        relies_on=[
            f"{RUNNER}._get_attention_backend",
            f"{RUNNER}.init_device_graphs",
            f"{V2_DRAFTER}.init_cuda_graphs",
            f"{SPEC}.draft_utils:DraftBackendFactory.create_draft_extend_backend",
        ],
        in_use=in_use(*(f"{worker}.forward_batch_generation" for worker in drafts)),
        checks=CHECKS,
    )


def native_step(name: str, owner: str, annotation: str, marker: str) -> Variant:
    """From 0.5.14. The flag is made from an annotated field of `owner`."""
    return Variant(
        name,
        [
            *EVERY_ERA,
            AddModule(f"{SPEC}.spec_disable_step", HERE / "native_step.py"),
            AddField(owner, f"{FIELD}: A[int, {annotation}] = 0", after=NEIGHBOUR),
            # The first place, in all these releases, at which the options are settled.
            Insert(
                f"{ARGS}.check_server_args", "spec_disable_args.check_support(self)", at="start"
            ),
            Insert(
                f"{SCHEDULER}:Scheduler.init_model_worker",
                "spec_disable_control.install(self)",
                before="self.init_all_cuda_graphs()",
            ),
        ],
        when=[ZERO_STEP_PATH, marker],
        relies_on=[
            f"{V2}.activate_step_by_batch",
            f"{V2}.adaptive_controller",
            f"{V2}.apply_runtime_state",
            f"{V2}.build_adaptive_runtime_state",
            f"{RUNNER}.decode_cuda_graph_runner",
            f"{SPEC}.adaptive_runtime_state:AdaptiveController.init_states",
            f"{SPEC}.adaptive_runtime_state:AdaptiveController.register",
        ],
        in_use=in_use(f"{V2}.forward_batch_generation"),
        checks=CHECKS,
    )


VARIANTS = [
    native_step("zero-step path, flags in groups", FIELDS, f'"{HELP}"', marker=FIELDS),
    native_step(
        "zero-step path, flags in namespaces",
        ARGS,
        f'"{HELP}", NS("spec")',
        marker="sglang.srt.runtime_context:get_spec",
    ),
    native_step("zero-step path, annotated flags", ARGS, f'"{HELP}"', marker=ARGS),
    own_step(
        "two workers, no zero-step path",
        {V1: "self", V2: "self.draft_worker"},
        marker=f"{V1}._draft_preprocess_decode",
    ),
    own_step(
        "one worker, no zero-step path",
        {V2: "self.draft_worker"},
        marker=f"{V2}.activate_step_by_batch",
    ),
]
