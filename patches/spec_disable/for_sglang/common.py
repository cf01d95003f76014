"""The edits that every era of SGLang gets: the added modules, and the scheduler's hooks."""

from pathlib import Path

from patchkit import AddImport, AddModule, Check, Insert, Wrap

HERE = Path(__file__).parent
ADDED = HERE / "added"
SERVER_ARGS = "sglang.srt.server_args"
ARGS = f"{SERVER_ARGS}:ServerArgs"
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
