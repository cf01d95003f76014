"""Adds the modules, passes the flag's value to them, and hooks the gate into the scheduler."""

from pathlib import Path

from patchkit import AddField, AddImport, AddKeyword, AddModule, Check, Insert

from ..part import Part
from . import in_use

HERE = Path(__file__).parent
ARGS = "vllm.engine.arg_utils"
CONFIG = "vllm.config.vllm:VllmConfig"
CREATE = f"{ARGS}:EngineArgs.create_engine_config"
FIELD = "speculative_disable_batch_threshold"
SCHED = "vllm.v1.core.sched"
SCHEDULER = f"{SCHED}.scheduler:Scheduler"

ARGUMENTS = Part(
    AddModule("vllm.config.spec_disable_args", HERE / "added/arguments.py"),
    AddImport(ARGS, "from vllm.config import spec_disable_args"),
    Insert(
        f"{ARGS}:EngineArgs.__post_init__",
        f"spec_disable_args.check_value(self.{FIELD})",
        at="start",
    ),
    Insert(
        CREATE,
        f"spec_disable_args.check_speculation(self.{FIELD}, speculative_config)",
        before="config = VllmConfig(...)",
    ),
    AddField(CONFIG, f"{FIELD}: int = 0", before="speculative_config"),
    AddKeyword(CREATE, "VllmConfig(...)", f"{FIELD}=self.{FIELD}", after="speculative_config"),
    Insert(CREATE, "spec_disable_args.check_engine(config)", before="return config"),
    relies_on=[
        "vllm.config.model:ModelConfig.is_attention_free",
        "vllm.config.model:ModelConfig.is_hybrid",
        "vllm.config.model:ModelConfig.is_moe",
        "vllm.config.parallel:ParallelConfig.worker_cls",
        "vllm.config.scheduler:SchedulerConfig.scheduler_cls",
        "vllm.config.speculative:SpeculativeConfig.parallel_drafting",
    ],
    checks=[Check("the flag parses, and a negative value is refused", ARGS, HERE / "check.py")],
)

GATE = Part(
    AddModule(f"{SCHED}.spec_disable_log", HERE.parent / "switch_log.py"),
    AddModule(f"{SCHED}.spec_disable_gate", HERE / "added/gate.py"),
    AddImport(f"{SCHED}.scheduler", f"from {SCHED} import spec_disable_gate"),
    AddField(f"{SCHED}.output:SchedulerOutput", "skip_drafting: bool = False"),
    Insert(f"{SCHEDULER}.__init__", "self.spec_gate = spec_disable_gate.install(self)", at="end"),
    relies_on=[
        f"{SCHED}.output:SchedulerOutput.num_scheduled_tokens",
        f"{SCHEDULER}.num_spec_tokens",
        "vllm.v1.request:Request.spec_token_ids",
    ],
    in_use=[in_use.scheduler(f"{SCHEDULER}.schedule")],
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
