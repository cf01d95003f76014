"""Checks --speculative-disable-batch-threshold and reserves its memory, before any weights load.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

from sglang.srt.environ import envs

FLAG = "--speculative-disable-batch-threshold"

# Each option with the value at which it is off. Not every release has every one.
UNSUPPORTED_OPTIONS = {
    # These have a worker, or a way to choose a step's width, of their own.
    "enable_multi_layer_eagle": False,
    "speculative_adaptive": False,
    "decoupled_spec_role": "null",
    # Its verify step fails without a draft distribution.
    "speculative_use_rejection_sampling": False,
    # Ranks would have to agree on the width of a step, or pad to a shared one.
    "enable_dp_attention": False,
    "attn_dp_size": 1,
    "attn_cp_size": 1,
    "dcp_size": 1,
    "enable_nsa_prefill_context_parallel": False,
    "pp_size": 1,
    "moe_a2a_backend": "none",
    "speculative_moe_a2a_backend": "none",
    "moe_dense_tp_size": None,
    "disaggregation_mode": "null",
    # These keep backends, graphs or buffers that are built for one width only.
    "enable_two_batch_overlap": False,
    "enable_pdmux": False,
    "enable_piecewise_cuda_graph": False,
    "enable_hisparse": False,
    "enable_paged_experts": False,
    "enable_lora": False,
    "lora_paths": None,
    "kt_weight_path": None,
    "kt_amx_weight_path": None,
}
_SPELLED = {
    "attn_cp_size": "attention-context-parallel-size",
    "pp_size": "pipeline-parallel-size",
}


def check_value(args: Any) -> None:
    threshold = args.speculative_disable_batch_threshold
    if not isinstance(threshold, int) or threshold < 0:
        raise ValueError(f"{FLAG} must be a whole number, 0 or more; got {threshold!r}.")


def check_support(args: Any) -> None:
    if args.speculative_disable_batch_threshold == 0:
        return
    options, model = _resolved(args)
    if options.speculative_algorithm is None:
        raise ValueError(f"{FLAG} needs --speculative-algorithm. Set one, or drop the flag.")
    if conflicts := ", ".join(_conflicts(options, model)):
        raise ValueError(f"{FLAG} does not support {conflicts}. Drop that, or the flag.")


def graph_memory_mib(args: Any) -> float:
    """What the one-token backends and graphs add to the default --mem-fraction-static's reserve."""
    if args.speculative_disable_batch_threshold == 0:
        return 0
    options, model = _resolved(args)
    graphs = getattr(options, "cuda_graph_config", None)
    largest_graph = graphs.decode.max_bs if graphs else options.cuda_graph_max_bs
    requests = min(largest_graph, options.max_running_requests or 48)  # SGLang's cap
    # For each of the two models: a row of logits, and FlashAttention's four page tables.
    bytes_a_request = 2 * 4 * (model.vocab_size + 4 * model.context_len)
    # SGLang itself allows 512 MiB for a backend's workspace, and 2 MiB a request for graphs.
    return float(512 + requests * (2 + bytes_a_request / 2**20))


def _resolved(args: Any) -> tuple[Any, Any]:
    """The options after SGLang's own adjustments, and the model's configuration."""
    if hasattr(args, "get_model_config"):
        return args, args.get_model_config()
    # From 0.5.19, ServerArgs keeps what the user typed. No import statement fits both eras.
    resolution = import_module("sglang.srt.arg_groups.model_override_base")
    return resolution.resolved_view(args), resolution.model_config_of(args)


def _conflicts(options: Any, model: Any) -> Iterator[str]:
    if options.speculative_algorithm not in ("EAGLE", "EAGLE3", "STANDALONE"):
        yield f"--speculative-algorithm {options.speculative_algorithm}"
    if options.device.partition(":")[0] not in ("cuda", "cpu"):
        yield f"--device {options.device}"
    for name, off in UNSUPPORTED_OPTIONS.items():
        if (getattr(options, name, None) or off) != off:
            yield "--" + _SPELLED.get(name, name.replace("_", "-"))
    # That stream would read the one-token tree before the main stream has written it.
    if _is_set("SGLANG_ENABLE_OVERLAP_PLAN_STREAM") and not options.disable_overlap_schedule:
        yield "SGLANG_ENABLE_OVERLAP_PLAN_STREAM"
    if _is_set("SGLANG_ENABLE_EAGLE_POST_VERIFY_CUDA_GRAPH"):
        yield "SGLANG_ENABLE_EAGLE_POST_VERIFY_CUDA_GRAPH"
    # On the class, because reading this property needs the process groups.
    configs = (model.hf_config, model.hf_text_config)
    if any(hasattr(type(config), "mamba2_cache_params") for config in configs):
        yield "models with Mamba or linear attention"
    if model.hf_config.architectures[0].startswith("Ernie5_5"):
        yield "ERNIE 5.5, whose draft backends are built for one width"


def _is_set(variable: str) -> bool:
    return hasattr(envs, variable) and getattr(envs, variable).get()
