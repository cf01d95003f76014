"""Checks of --speculative-disable-batch-threshold, made before any weights load.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

from typing import Any

FLAG = "--speculative-disable-batch-threshold"
METHODS = ("ngram", "ngram_gpu", "eagle", "eagle3", "mtp", "dflash", "draft_model")


def check_value(threshold: object) -> None:
    if type(threshold) is not int or threshold < 0:
        raise ValueError(f"{FLAG} must be a whole number, 0 or more; got {threshold!r}.")


def check_speculation(threshold: int, speculation: Any) -> None:
    """Runs before `declare_widths`, so a table found here is the user's own."""
    if threshold == 0:
        return
    if speculation is None:
        raise ValueError(f"{FLAG} needs --speculative-config. Set one, or drop the flag.")
    method = getattr(speculation, "custom_method", None) or speculation.method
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
            # These draft in the very pass that keeps their cache in step.
            "parallel_drafting": speculation.parallel_drafting and method != "dflash",
            "multi-module MTP": _says(speculation, "use_multi_module_mtp"),
            "Step-3.5 MTP": _says(speculation, "use_step3p5_mtp"),
        }
    )


def check_engine(config: Any) -> None:
    """Runs on the finished configuration, where the platform has had its say."""
    if config.speculative_disable_batch_threshold == 0:
        return
    model, parallel = config.model_config, config.parallel_config
    _refuse(
        {
            # Ranks would have to agree on the number of drafter passes, or they deadlock.
            "data parallelism with a MoE model": parallel.data_parallel_size > 1 and model.is_moe,
            # Several batches are in flight, so no one step is the decode batch.
            "--pipeline-parallel-size": parallel.pipeline_parallel_size > 1,
            # A step without drafts can read the state from before the last accepted drafts.
            "models with Mamba or linear attention": model.is_hybrid or model.is_attention_free,
            # Other classes need not have the hooks.
            "--scheduler-cls": config.scheduler_config.scheduler_cls is not None,
            f"the worker class {parallel.worker_cls}": not _is_upstream(parallel.worker_cls),
            "draft_model on the V2 model runner (VLLM_USE_V2_MODEL_RUNNER=0 serves it)": (
                config.speculative_config.method == "draft_model"
                and getattr(config, "use_v2_model_runner", False)
            ),
        }
    )


def declare_widths(config: Any) -> None:
    """State the threshold as vLLM's own table, from which the V2 runner captures its graphs."""
    threshold, speculation = config.speculative_disable_batch_threshold, config.speculative_config
    # On the V1 runner the table would only take the full CUDA graphs away.
    if threshold and speculation and getattr(config, "use_v2_model_runner", True):
        speculation.num_speculative_tokens_per_batch_size = [
            (1, threshold, speculation.num_speculative_tokens),
            (threshold + 1, max(threshold + 1, config.scheduler_config.max_num_seqs), 0),
        ]


def _says(speculation: Any, question: str) -> bool:
    return hasattr(speculation, question) and getattr(speculation, question)()


def _is_upstream(worker: object) -> bool:
    return str(worker).startswith(
        tuple(f"vllm.v1.worker.{it}_worker." for it in ("gpu", "cpu", "xpu"))
    )


def _refuse(in_use: dict[str, object]) -> None:
    if conflicts := [feature for feature, used in in_use.items() if used]:
        raise ValueError(f"{FLAG} does not support {', '.join(conflicts)}. Drop that, or the flag.")
