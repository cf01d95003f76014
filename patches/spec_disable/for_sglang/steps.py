"""The edits for the two ways to make a one-token step. Each way has its module in `added/`."""

from collections.abc import Sequence

from patchkit import AddArgument, AddField, AddModule, Edit, Insert, Replace, Variant

from .choices import still_chosen
from .common import ADDED, ARGS, CHECKS, EVERY_ERA, HELP, MEMORY_IN_SERVER_ARGS, SCHEDULER, SPEC, V2

RUNNER = "sglang.srt.model_executor.model_runner:ModelRunner"
FIELD = "speculative_disable_batch_threshold"
NEIGHBOUR = "speculative_accept_threshold_acc"


def own_step(name: str, *, when: str, drafters: dict[str, str]) -> Variant:
    """The patch makes the step. `drafters` gives the object whose `draft` each worker calls."""
    edits = [
        *EVERY_ERA,
        *MEMORY_IN_SERVER_ARGS,
        AddModule(f"{SPEC}.spec_disable_step", ADDED / "own_step.py"),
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
    for worker, drafter in drafters.items():
        # With the threshold at 0 there is no gate, and this is the call that it replaced.
        gated = f"(self.spec_gate or {drafter}).draft"
        edits += [
            AddField(worker, "spec_gate = None"),
            Replace(f"{worker}.forward_batch_generation", f"{drafter}.draft", gated),
        ]
    return Variant(
        name,
        edits,
        when=[*drafters, when],
        relies_on=[
            f"{RUNNER}._get_attention_backend",
            f"{RUNNER}.init_device_graphs",
            f"{SPEC}.eagle_worker_v2:EagleDraftWorker.init_cuda_graphs",
            f"{SPEC}.draft_utils:DraftBackendFactory.create_draft_extend_backend",
        ],
        in_use=still_chosen(*drafters),
        checks=CHECKS,
    )


def native_step(
    name: str, *, when: str, flag_in: str, annotation: str, memory: Sequence[Edit]
) -> Variant:
    """SGLang has a zero-step path, and makes the flag from an annotated field of `flag_in`."""
    return Variant(
        name,
        [
            *EVERY_ERA,
            *memory,
            AddModule(f"{SPEC}.spec_disable_step", ADDED / "native_step.py"),
            AddField(flag_in, f"{FIELD}: A[int, {annotation}] = 0", after=NEIGHBOUR),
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
        when=[f"{V2}._build_trivial_verify_input", when],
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
        checks=CHECKS,
    )
