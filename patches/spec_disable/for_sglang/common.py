"""The edits that every era of SGLang gets: the added modules, and the scheduler's hooks."""

from pathlib import Path

from patchkit import AddImport, AddModule, Check, Insert, Wrap

HERE = Path(__file__).parent
ADDED = HERE / "added"
SERVER_ARGS = "sglang.srt.server_args"
ARGS = f"{SERVER_ARGS}:ServerArgs"
MEMORY_HOOK = "sglang.srt.arg_groups.memory_hook"
SPEC = "sglang.srt.speculative"
SCHEDULER = "sglang.srt.managers.scheduler"
V1 = f"{SPEC}.eagle_worker:EAGLEWorker"
V2 = f"{SPEC}.eagle_worker_v2:EAGLEWorkerV2"

HELP = "Do not draft while the decode batch is larger than this. 0 always speculates."
CHECKS = [Check("the flag parses, and a negative value is refused", SERVER_ARGS, HERE / "check.py")]

EVERY_ERA = [
    AddModule(f"{SPEC}.spec_disable_args", ADDED / "arguments.py"),
    AddModule(f"{SPEC}.spec_disable_log", HERE.parent / "switch_log.py"),
    AddModule(f"{SPEC}.spec_disable_gate", ADDED / "gate.py"),
    AddModule(f"{SPEC}.spec_disable_control", ADDED / "control.py"),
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


def reserve_memory(address: str, args: str) -> Insert:
    """`address` has the code that works out the default --mem-fraction-static from `args`."""
    return Insert(
        address,
        f"reserved_mem += spec_disable_args.graph_memory_mib({args})",
        after="if gpu_mem is not None and gpu_mem > 60 * 1024: ...",
    )


MEMORY_IN_SERVER_ARGS = [reserve_memory(f"{ARGS}._handle_gpu_memory_settings", "self")]
MEMORY_IN_ITS_OWN_MODULE = [
    AddImport(MEMORY_HOOK, f"from {SPEC} import spec_disable_args"),
    reserve_memory(MEMORY_HOOK, "server_args"),
]
