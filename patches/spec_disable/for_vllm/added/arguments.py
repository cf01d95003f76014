"""Checks --speculative-disable-batch-threshold, before any weights load.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

import os
from typing import Any

FLAG = "--speculative-disable-batch-threshold"
ADMIN_KEY = "PATCHKIT_ADMIN_KEY"
NO_AUTO_ACROSS_RANKS = (
    "auto does not support data parallelism with a MoE model: the ranks must draft together, "
    "but each would choose from its own measurements"
)
METHODS = ("ngram", "ngram_gpu", "eagle", "eagle3", "mtp", "dflash", "dspark", "draft_model")
# The methods that have been tested in each of these configurations.
HYBRID_METHODS = ("mtp", "dflash", "dspark")
DATA_PARALLEL_METHODS = ("ngram", "eagle3", "mtp", "dspark", "draft_model")
# In a step without drafts, a recurrent layer must still start from the last accepted draft. Each
# family does that in code of its own. These are the ones whose layers have been tested.
RECURRENT_MODELS = (
    "BailingMoeV3ForCausalLM",
    "InternS2PreviewForConditionalGeneration",
    "KimiK3ForConditionalGeneration",
    "KimiLinearForCausalLM",
    "NemotronHForCausalLM",
    "Qwen3NextForCausalLM",
    "Qwen3_5ForCausalLM",
    "Qwen3_5ForConditionalGeneration",
    "Qwen3_5MoeForCausalLM",
    "Qwen3_5MoeForConditionalGeneration",
)


def number_or_auto(text: str) -> int | str:
    return text if text == "auto" else int(text)


def admin_key() -> str:
    return os.environ.get(ADMIN_KEY, "").strip()


def check_value(threshold: object) -> None:
    if threshold != "auto" and (type(threshold) is not int or threshold < 0):
        raise ValueError(f"{FLAG} must be a whole number, 0 or more, or auto; got {threshold!r}.")


def check_speculation(threshold: int | str, speculation: Any) -> None:
    """Runs before `declare_widths`, so a table found here is the user's own."""
    if threshold == 0:
        return
    if speculation is None:
        raise ValueError(f"{FLAG} needs --speculative-config. Set one, or drop the flag.")
    method = getattr(speculation, "custom_method", None) or speculation.method
    needs_no_pass = method in ("dflash", "dspark")  # to keep its cache up to date
    options = (
        # These choose the number of drafts themselves.
        "num_speculative_tokens_per_batch_size",
        "enable_adaptive_verification",
        "prefill_context_kv_only",
        "prefill_skip_draft_verification",
    )
    _refuse(
        {
            f"the speculative method {method!r}": method not in METHODS,
            **{option: getattr(speculation, option, None) for option in options},
            # These draft in the same pass that updates their cache, so nothing can be skipped.
            "parallel_drafting": speculation.parallel_drafting and not needs_no_pass,
            "multi-module MTP": _call_if_present(speculation, "use_multi_module_mtp"),
            "Step-3.5 MTP": _call_if_present(speculation, "use_step3p5_mtp"),
        }
    )


def check_engine(config: Any) -> None:
    """Runs on the finished configuration, after the platform has adjusted it."""
    if config.speculative_disable_batch_threshold == 0:
        return
    parallel, scheduler = config.parallel_config, config.scheduler_config
    own_scheduler = "vllm.v1.core.sched." + (
        "async_scheduler.AsyncScheduler" if scheduler.async_scheduling else "scheduler.Scheduler"
    )
    _refuse(
        {
            # Several batches are in flight, so no single step holds the whole decode batch.
            "--pipeline-parallel-size": parallel.pipeline_parallel_size > 1,
            # Other classes may not have the hooks.
            f"--scheduler-cls other than {own_scheduler}": (
                scheduler.scheduler_cls not in (None, own_scheduler)
            ),
            f"the worker class {parallel.worker_cls}": not _is_upstream(parallel.worker_cls),
        }
    )


def check_before_0_36(config: Any) -> None:
    """Refuse what has been tested only on later releases, and a drafter that cannot stop."""
    if config.speculative_disable_batch_threshold == 0:
        return
    method = config.speculative_config.method
    _refuse(
        {
            "DSpark before vLLM 0.36": method == "dspark",
            "data parallelism with a MoE model before vLLM 0.36": shares_experts(config),
            "models with Mamba or linear attention before vLLM 0.36": _is_recurrent(config),
            "draft_model on the V2 model runner (set VLLM_USE_V2_MODEL_RUNNER=0)": (
                method == "draft_model" and getattr(config, "use_v2_model_runner", False)
            ),
        }
    )


def check_from_0_36(config: Any) -> None:
    """Refuse the untested uses of DSpark, hybrid models and data parallelism."""
    if config.speculative_disable_batch_threshold == 0:
        return
    from vllm.platforms import current_platform as platform

    parallel, method = config.parallel_config, config.speculative_config.method
    splits_context = parallel.decode_context_parallel_size > 1
    if method == "dspark":
        _refuse({"--decode-context-parallel-size with DSpark": splits_context})
    if _is_recurrent(config):
        name = config.model_config.architecture
        _refuse(
            {
                f"the Mamba or linear-attention layers of {name}": name not in RECURRENT_MODELS,
                # These have other kernels for the state, or keep it in other ways.
                "a hybrid model on ROCm, XPU or a CPU": (
                    platform.is_rocm() or platform.is_xpu() or platform.is_cpu()
                ),
                "--use-replayssm": config.cache_config.use_replayssm,
                "--monokernel with a hybrid model": config.kernel_config.monokernel,
                f"{method} with a hybrid model": method not in HYBRID_METHODS,
                "--kv-transfer-config with a hybrid model": config.kv_transfer_config,
                "--decode-context-parallel-size with a hybrid model": splits_context,
            }
        )
    if shares_experts(config):
        if config.speculative_disable_batch_threshold == "auto":
            raise ValueError(f"{FLAG} {NO_AUTO_ACROSS_RANKS}. Give a batch size.")
        _refuse(
            {
                f"{method} with data parallelism": method not in DATA_PARALLEL_METHODS,
                # These split a step, or change the ranks or their experts between steps.
                "--enable-dbo or --ubatch-size with data parallelism": parallel.use_ubatching,
                "--enable-eplb with data parallelism": parallel.enable_eplb,
                "--enable-elastic-ep": parallel.enable_elastic_ep,
                "--enable-fault-tolerance": parallel.enable_fault_tolerance,
            }
        )


def can_change(threshold: int | str) -> bool:
    """Whether the threshold can move after launch, by itself or on request."""
    return threshold == "auto" or bool(threshold and admin_key())


def shares_experts(config: Any) -> bool:
    """Only the data-parallel ranks of a MoE model step together. Others are separate engines."""
    return bool(config.parallel_config.data_parallel_size > 1 and config.model_config.is_moe)


def declare_widths(config: Any) -> None:
    """Express the threshold as vLLM's own table, from which the V2 runner captures its graphs."""
    threshold, speculation = config.speculative_disable_batch_threshold, config.speculative_config
    max_batch = config.scheduler_config.max_num_seqs
    if config.spec_disable_can_change:
        threshold = max(max_batch - 1, 1)  # so that both widths occur in the table
    # On the V1 runner the table would only take the full CUDA graphs away.
    if threshold and speculation and getattr(config, "use_v2_model_runner", True):
        speculation.num_speculative_tokens_per_batch_size = [
            (1, threshold, speculation.num_speculative_tokens),
            (threshold + 1, max(threshold + 1, max_batch), 0),
        ]


def _is_recurrent(config: Any) -> bool:
    return bool(config.model_config.is_hybrid or config.model_config.is_attention_free)


def _call_if_present(speculation: Any, method: str) -> bool:
    return hasattr(speculation, method) and getattr(speculation, method)()


def _is_upstream(worker: object) -> bool:
    modules = tuple(f"vllm.v1.worker.{device}_worker." for device in ("gpu", "cpu", "xpu"))
    return str(worker).startswith(modules)


def _refuse(in_use: dict[str, object]) -> None:
    if conflicts := [feature for feature, used in in_use.items() if used]:
        raise ValueError(f"{FLAG} does not support {', '.join(conflicts)}. Drop that, or the flag.")
