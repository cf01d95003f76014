"""Adds the modules, passes the flag's value to them, and hooks the gate into the scheduler."""

from pathlib import Path

from patchkit import AddField, AddImport, AddModule, Check, Insert, Wrap

from ..part import Part, shared_modules

HERE = Path(__file__).parent
SERVER_ARGS = "sglang.srt.server_args"
ARGS = f"{SERVER_ARGS}:ServerArgs"
GROUP_MODULE = "sglang.srt.arg_groups.fields.spec"
MEMORY_HOOK = "sglang.srt.arg_groups.memory_hook"
SPEC = "sglang.srt.speculative"
SCHEDULER = "sglang.srt.managers.scheduler"
DP_SYNC = "sglang.srt.managers.scheduler_components.dp_attn"

ARGUMENTS = Part(
    AddModule(f"{SPEC}.spec_disable_args", HERE / "added/arguments.py"),
    AddImport(SERVER_ARGS, f"from {SPEC} import spec_disable_args"),
    Insert(f"{ARGS}.__post_init__", "spec_disable_args.check_value(self)", at="start"),
    checks=[
        Check("the flag parses, and a negative value is refused", SERVER_ARGS, HERE / "check.py")
    ],
)

GATE = Part(
    *shared_modules(SPEC),
    AddModule(f"{SPEC}.spec_disable_gate", HERE / "added/gate.py"),
    AddModule(f"{SPEC}.spec_disable_control", HERE / "added/control.py"),
    AddImport(SCHEDULER, f"from {SPEC} import spec_disable_control"),
    # By then the scheduler has its limits and its metrics, in every release.
    Insert(
        f"{SCHEDULER}:Scheduler",
        "spec_disable_control.start(self)",
        before="self._request_dispatcher = ...",
    ),
    Wrap(
        f"{SCHEDULER}:Scheduler",
        "self.get_internal_state",
        "spec_disable_control.wrap_get_state(self, ...)",
    ),
    Wrap(
        f"{SCHEDULER}:Scheduler",
        "self.set_internal_state",
        "spec_disable_control.wrap_set_state(self, ...)",
    ),
    relies_on=[f"{SCHEDULER}:Scheduler.process_batch_result"],
)

# SGLang's ranks exchange their batch sizes before each step, but most configurations keep only
# their own. The gate needs them all.
DP_ATTENTION = Part(
    Insert(
        f"{DP_SYNC}:_update_gather_batch",
        "batch.spec_disable_rank_batches = mlp_sync_info.global_num_tokens",
        at="start",
    ),
    relies_on=[f"{DP_SYNC}:MLPSyncBatchInfo.global_num_tokens"],
)

# Last, because the handlers before it switch features on for some models.
REFUSALS_IN_POST_INIT = Part(
    Insert(f"{ARGS}.__post_init__", "spec_disable_args.check_support(self)", at="end")
)


def _refuse_with(call: str) -> Part:
    """From 0.5.14, this is the first place at which the options are final."""
    return Part(Insert(f"{ARGS}.check_server_args", f"spec_disable_args.{call}", at="start"))


REFUSALS_BEFORE_1_0 = _refuse_with("check_support(self)")
REFUSALS_SINCE_1_0 = _refuse_with("check_support(self, since_1_0=True)")


def annotated_flag_and_hook(address: str, help: str, namespace: str = "") -> Part:
    """From 0.5.14, in place of the edits in `patch.py`. SGLang makes the flag from the field."""
    argument = f'Arg(help="{help}", type_parser=spec_disable_args.number_or_auto)'
    annotation = f'{argument}, NS("{namespace}")' if namespace else argument
    return Part(
        AddField(
            address,
            f"speculative_disable_batch_threshold: A[int | str, {annotation}] = 0",
            after="speculative_accept_threshold_acc",
        ),
        Insert(
            f"{SCHEDULER}:Scheduler.init_model_worker",
            "spec_disable_control.install(self)",
            before="self.init_all_cuda_graphs()",
        ),
    )


PARSER_IN_GROUP = Part(AddImport(GROUP_MODULE, f"from {SPEC} import spec_disable_args"))


def _reserve_memory(address: str, args: str) -> Insert:
    """`address` has the code that computes the default --mem-fraction-static from `args`."""
    return Insert(
        address,
        f"reserved_mem += spec_disable_args.graph_memory_mib({args})",
        after="if gpu_mem is not None and gpu_mem > 60 * 1024: ...",
    )


MEMORY_IN_SERVER_ARGS = Part(_reserve_memory(f"{ARGS}._handle_gpu_memory_settings", "self"))
MEMORY_IN_HOOK = Part(
    AddImport(MEMORY_HOOK, f"from {SPEC} import spec_disable_args"),
    _reserve_memory(MEMORY_HOOK, "server_args"),
)
