"""The flag, its way to the scheduler, and the refusal of what the gate cannot serve."""

from pathlib import Path

from patchkit import AddArgument, AddField, AddImport, AddKeyword, AddModule, Check, Insert

from .part import Part

HERE = Path(__file__).parent
ARGS = "vllm.engine.arg_utils"
CONFIG = "vllm.config.vllm:VllmConfig"
CREATE = f"{ARGS}:EngineArgs.create_engine_config"
FIELD = "speculative_disable_batch_threshold"

CHECK = Check("the flag parses, and a negative value is refused", ARGS, HERE / "check.py")

FLAG = Part(
    AddModule("vllm.config.spec_disable_args", HERE / "added/arguments.py"),
    AddImport(ARGS, "from vllm.config import spec_disable_args"),
    AddField(f"{ARGS}:EngineArgs", f"{FIELD}: int = 0", after="speculative_config"),
    AddArgument(
        f"{ARGS}:EngineArgs.add_cli_args",
        "--speculative-disable-batch-threshold",
        type="int",
        default=f"EngineArgs.{FIELD}",
        help="Do not draft while the decode batch is larger than this. 0 always speculates.",
        after="--speculative-config",
    ),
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
)
