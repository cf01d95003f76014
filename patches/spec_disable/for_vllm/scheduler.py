"""The scheduler's hooks: it decides each step, and tells the workers."""

from pathlib import Path

from patchkit import AddField, AddImport, AddModule, Insert

from . import choices
from .flag import CONFIG
from .part import Part

HERE = Path(__file__).parent
SCHED = "vllm.v1.core.sched"
SCHEDULER = f"{SCHED}.scheduler:Scheduler"

# With the threshold at 0 there is no gate, and `skip_drafting` is never set.
GATE = Part(
    AddModule(f"{SCHED}.spec_disable_log", HERE.parent / "switch_log.py"),
    AddModule(f"{SCHED}.spec_disable_gate", HERE / "added/gate.py"),
    AddImport(f"{SCHED}.scheduler", f"from {SCHED} import spec_disable_gate"),
    AddField(f"{SCHED}.output:SchedulerOutput", "skip_drafting: bool = False"),
    Insert(f"{SCHEDULER}.__init__", "self.spec_gate = spec_disable_gate.install(self)", at="end"),
    Insert(
        f"{SCHEDULER}.schedule",
        """
        if self.spec_gate:
            self.spec_gate.decide(scheduler_output, self.requests)
        """,
        before="return scheduler_output",
    ),
    relies_on=[
        f"{SCHED}.output:SchedulerOutput.num_scheduled_tokens",
        f"{SCHEDULER}.num_spec_tokens",
        "vllm.v1.request:Request.spec_token_ids",
    ],
    in_use=[choices.scheduler(f"{SCHEDULER}.schedule")],
)

# A drafter that stopped early hands back filler, which must not be verified.
DROP_FILLER = Part(
    Insert(
        f"{SCHEDULER}.update_draft_token_ids",
        """
        if self.spec_gate and self.spec_gate.skipping:
            return
        """,
        at="start",
    )
)

# The gate fills in the scheduler's own table of drafts per batch size, where there is one.
SCHEDULER_TABLE = Part(
    relies_on=[
        f"{SCHEDULER}.dynamic_sd_lookup",
        f"{SCHED}.output:SchedulerOutput.num_spec_tokens_to_schedule",
    ]
)

# The table in the configuration gets full CUDA graphs for steps without drafts. Before 0.32 it
# must stay unset: from an entry of 0 the drafter derives graphs of a negative width.
CONFIG_TABLE = Part(
    Insert(
        f"{CONFIG}.__post_init__",
        """
        from vllm.config import spec_disable_args

        spec_disable_args.declare_widths(self)
        """,
        after="self._maybe_disable_dynamic_sd_for_data_parallel()",
    ),
    relies_on=[
        "vllm.config.speculative:SpeculativeConfig.num_speculative_tokens_per_batch_size",
        "vllm.v1.worker.gpu.model_runner:ExecuteModelState.num_spec_tokens_to_schedule",
    ],
)
