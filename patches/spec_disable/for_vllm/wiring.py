"""Adds the modules, passes the flag's value to them, and hooks the gate into the scheduler."""

from pathlib import Path

from patchkit import (
    AddField,
    AddImport,
    AddKeyword,
    AddMethod,
    AddModule,
    Check,
    Edit,
    Insert,
    Replace,
    Wrap,
)

from ..part import Part, shared_modules
from . import in_use
from .drafters import V2_RUNNER

HERE = Path(__file__).parent
ARGS = "vllm.engine.arg_utils"
CONFIG = "vllm.config.vllm:VllmConfig"
CREATE = f"{ARGS}:EngineArgs.create_engine_config"
FIELD = "speculative_disable_batch_threshold"
SCHED = "vllm.v1.core.sched"
SCHEDULER = f"{SCHED}.scheduler:Scheduler"
LOGGERS = "vllm.v1.metrics.loggers"
STATS = "vllm.v1.metrics.stats"
WORKER = "vllm.v1.worker.gpu_worker"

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
    AddField(CONFIG, f"{FIELD}: int | str = 0", before="speculative_config"),
    AddKeyword(CREATE, "VllmConfig(...)", f"{FIELD}=self.{FIELD}", after="speculative_config"),
    # Decided once, here, so that the engine and its workers agree whatever their environment.
    AddField(CONFIG, "spec_disable_can_change: bool = False", before="speculative_config"),
    AddKeyword(
        CREATE,
        "VllmConfig(...)",
        f"spec_disable_can_change=spec_disable_args.can_change(self.{FIELD})",
        after="speculative_config",
    ),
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

REFUSALS_BEFORE_0_36 = Part(
    Insert(CREATE, "spec_disable_args.check_before_0_36(config)", before="return config")
)

REFUSALS_FROM_0_36 = Part(
    Insert(CREATE, "spec_disable_args.check_from_0_36(config)", before="return config"),
    relies_on=[
        f"{CONFIG}.kv_transfer_config",
        "vllm.config.cache:CacheConfig.use_replayssm",
        "vllm.config.kernel:KernelConfig.monokernel",
        "vllm.config.model:ModelConfig.architecture",
        "vllm.config.parallel:ParallelConfig.decode_context_parallel_size",
        "vllm.config.parallel:ParallelConfig.enable_elastic_ep",
        "vllm.config.parallel:ParallelConfig.enable_eplb",
        "vllm.config.parallel:ParallelConfig.enable_fault_tolerance",
        "vllm.config.parallel:ParallelConfig.use_ubatching",
    ],
)

WORKER_CHECKS = Part(
    AddModule("vllm.v1.worker.spec_disable_worker", HERE / "added/worker.py"),
    AddImport(WORKER, "from vllm.v1.worker import spec_disable_worker"),
    Insert(
        f"{WORKER}:init_worker_distributed_environment",
        "spec_disable_worker.check_ranks(vllm_config)",
        after="ensure_model_parallel_initialized(...)",
    ),
    Insert(
        f"{WORKER}:Worker.compile_or_warm_up_model",
        "spec_disable_worker.check_graphs(self.vllm_config)",
        at="start",
    ),
)

GATE = Part(
    *shared_modules(SCHED),
    AddModule(f"{SCHED}.spec_disable_gate", HERE / "added/gate.py"),
    AddImport(f"{SCHED}.scheduler", f"from {SCHED} import spec_disable_gate"),
    AddField(f"{SCHED}.output:SchedulerOutput", "skip_drafting: bool = False"),
    Insert(f"{SCHEDULER}.__init__", "self.spec_gate = spec_disable_gate.install(self)", at="end"),
    # `auto` and `patchkit sweep` go by each step's result.
    Insert(
        f"{SCHEDULER}.update_from_output",
        """
        if self.vllm_config.spec_disable_can_change:
            self.spec_gate.observe(scheduler_output, model_runner_output)
        """,
        at="start",
    ),
    relies_on=[
        f"{SCHED}.output:SchedulerOutput.num_scheduled_tokens",
        f"{SCHED}.output:SchedulerOutput.preempted_req_ids",
        f"{SCHED}.output:SchedulerOutput.scheduled_spec_decode_tokens",
        f"{SCHEDULER}.num_spec_tokens",
        "vllm.v1.outputs:ModelRunnerOutput.sampled_token_ids",
        "vllm.v1.request:Request.spec_token_ids",
    ],
    in_use=[in_use.scheduler(f"{SCHEDULER}.schedule")],
)

ROUTES = Part(
    AddModule("vllm.entrypoints.serve.spec_disable_control", HERE / "added/control.py"),
    Insert(
        "vllm.entrypoints.serve:register_vllm_serve_api_routers",
        """
        from vllm.entrypoints.serve import spec_disable_control

        spec_disable_control.attach_routes(app)
        """,
        at="end",
    ),
    AddMethod(
        "vllm.v1.engine.core:EngineCoreProc",
        """
        def spec_disable(self, setting):
            gate = getattr(self.scheduler, "spec_gate", None)
            if gate and setting is not None:
                gate.change(setting)
                # An idle engine sends no statistics, so /metrics would keep the old value.
                outputs = EngineCoreOutputs(scheduler_stats=self.scheduler.make_stats())
                self.output_queue.put_nowait((0, outputs))
            return gate.state() if gate else None
        """,
    ),
    relies_on=[
        f"{SCHEDULER}.get_request_counts",
        "vllm.v1.engine.core_client:AsyncMPClient._call_utility_async",
        "vllm.v1.engine.core_client:MPClient.core_engines",
    ],
)

# The scheduler's statistics carry the values to the API server. An unset field is not sent.
METRICS = Part(
    AddImport(STATS, "from msgspec import UNSET, UnsetType"),
    AddField(f"{STATS}:SchedulerStats", "spec_disable: dict[str, int] | UnsetType = UNSET"),
    Wrap(
        f"{SCHEDULER}.make_stats",
        "SchedulerStats(...)",
        "spec_disable_gate.with_metrics(self, ...)",
    ),
    AddImport(LOGGERS, f"from {SCHED} import spec_disable_gate"),
    Insert(
        f"{LOGGERS}:PrometheusStatLogger.__init__",
        "self.spec_disable = spec_disable_gate.metrics_for(self, labelnames)",
        at="end",
    ),
    Insert(
        f"{LOGGERS}:PrometheusStatLogger.record",
        """
        update = getattr(scheduler_stats, "spec_disable", None)
        if self.spec_disable and isinstance(update, dict):
            self.spec_disable.record(self.per_engine_labelvalues[engine_idx], update)
        """,
        at="start",
    ),
)

# A drafter that stopped early returns placeholder tokens, which must not be verified.
DROP_PLACEHOLDERS = Part(
    Insert(
        f"{SCHEDULER}.update_draft_token_ids",
        """
        if self.spec_gate and self.spec_gate.skipping:
            return
        """,
        at="start",
    )
)

# What the gate sets in releases that have a table of drafts per batch size.
SCHEDULER_TABLE = Part(
    relies_on=[
        f"{SCHEDULER}.dynamic_sd_lookup",
        f"{SCHED}.output:SchedulerOutput.num_spec_tokens_to_schedule",
    ]
)


def _config_table(all_sizes: Edit, after: str | None = None, before: str | None = None) -> Part:
    """Set the table in the configuration, so that steps without drafts get full CUDA graphs.

    Before 0.32 it must stay unset: from an entry of 0 the drafter derives a negative width. Those
    steps then run in piecewise graphs, which one user found about 14% slower (vLLM #49548).

    vLLM captures each width only up to the largest batch that has it in the table. That would slow
    one side of a threshold that moves, so `all_sizes` extends both widths to the largest batch.
    """
    code = """
    from vllm.config import spec_disable_args

    spec_disable_args.declare_widths(self)
    """
    return Part(
        Insert(f"{CONFIG}.__post_init__", code, after=after, before=before),
        all_sizes,
        relies_on=[
            "vllm.config.speculative:SpeculativeConfig.num_speculative_tokens_per_batch_size",
            "vllm.v1.worker.gpu.model_runner:ExecuteModelState.num_spec_tokens_to_schedule",
        ],
    )


# With two runners, this must come after vLLM has chosen between them.
CONFIG_TABLE = _config_table(
    Insert(
        f"{CONFIG}._set_cudagraph_sizes",
        """
        if self.spec_disable_can_change:
            widest_batch = dict.fromkeys(widest_batch, max_num_seqs)
        """,
        before="decode_tiers = list(widest_batch.items())",
    ),
    after="self._maybe_disable_dynamic_sd_for_data_parallel()",
)
# From 0.34, a model's own settings can size its graphs from the table, as gpt-oss's do.
EARLY_CONFIG_TABLE = _config_table(
    Insert(
        f"{CONFIG}.get_decode_cudagraph_query_lens",
        """
        if self.spec_disable_can_change:
            return {decode_query_len: max_num_seqs, num_new_sampled_tokens: max_num_seqs}
        """,
        before="dense_schedule = ...",
    ),
    before="self.try_verify_and_update_config()",
)

# What Mamba layers need in a step without drafts.
MAMBA_LAYERS = Part(
    # The layers can run such a step, but an assertion would stop its CUDA graph capture.
    Replace(
        "vllm.v1.attention.backends.mamba_attn:BaseMambaAttentionMetadataBuilder"
        ".build_for_cudagraph_capture",
        "m.max_query_len == 1 + self.num_spec_tokens",
        f"m.max_query_len == 1 + self.num_spec_tokens or self.vllm_config.{FIELD}",
    ),
    # Mamba layers treat every request after the first prefill as a prefill, which ignores accepted
    # drafts. vLLM sorts a prefill chunk of exactly K+1 tokens before decodes that have no drafts,
    # so move the prefill chunks to the end.
    Insert(
        f"{V2_RUNNER}.gather_batch_req_state",
        f"""
        if self.vllm_config.{FIELD}:
            req_ids.sort(key=lambda req: num_tokens_per_req[req] > 1 and not draft_tokens.get(req))
        """,
        after="req_ids = sort_batch_req_ids(...)",
    ),
)

# Data parallelism with a MoE model: the gates vote, as added/gate.py describes.
RANKS_VOTE = Part(
    # vLLM drops a table because ranks could differ. Here it only gives the graphs their widths.
    Insert(
        f"{CONFIG}._maybe_disable_dynamic_sd_for_data_parallel",
        f"""
        if self.{FIELD}:
            return
        """,
        at="start",
    ),
    Replace(
        "vllm.model_executor.models.config:GptOssForCausalLMConfig.verify_and_update_config",
        "vllm_config.parallel_config.data_parallel_size == 1",
        f"vllm_config.parallel_config.data_parallel_size == 1 or vllm_config.{FIELD}",
    ),
    # The workers exchange their batch sizes in every step. Each tells its gate the largest.
    AddField("vllm.v1.outputs:ModelRunnerOutput", "largest_batch: int = 0"),
    Insert(
        f"{V2_RUNNER}.sample_tokens",
        """
        if dp_sync_state is not None:
            model_runner_output.largest_batch = dp_sync_state.num_reqs
        """,
        after="model_runner_output = ModelRunnerOutput(...)",
    ),
    Insert(
        f"{SCHEDULER}.update_from_output",
        """
        if self.spec_gate and scheduler_output.num_scheduled_tokens:
            self.spec_gate.largest_batch = model_runner_output.largest_batch
        """,
        at="start",
    ),
    # An idle rank runs a dummy step, in which vLLM votes to skip. It must be as wide as the steps
    # of the others, since a full CUDA graph needs one width on all ranks.
    AddField(V2_RUNNER, "skipped_drafts = False"),
    Insert(
        f"{V2_RUNNER}.execute_model", "self.skipped_drafts = skip_drafts", after="skip_drafts = ..."
    ),
    Insert(
        f"{V2_RUNNER}._dummy_run",
        f"""
        if self.vllm_config.{FIELD} and allow_skip_drafts and self.skipped_drafts:
            num_tokens, uniform_decode = 1, False
        """,
        at="start",
    ),
    relies_on=[
        f"{SCHED}.output:SchedulerOutput.skip_drafts",
        "vllm.v1.worker.gpu.dp_utils:DPSyncState.num_reqs",
        "vllm.v1.worker.gpu.dp_utils:DPSyncState.skip_drafts",
    ],
)
