"""Checks --speculative-disable-batch-threshold and reserves its memory, before any weights load.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

from sglang.srt.environ import envs

FLAG = "--speculative-disable-batch-threshold"

# These tables map each option to its value when off. Not every release has every option.
UNSUPPORTED_OPTIONS = {
    # These have their own worker, or their own way to choose a step's width.
    "enable_multi_layer_eagle": False,
    "speculative_adaptive": False,
    "decoupled_spec_role": "null",
    # Ranks would have to agree on the width of a step, or pad to a shared one.
    "attn_cp_size": 1,
    "dcp_size": 1,
    "enable_nsa_prefill_context_parallel": False,
    "pp_size": 1,
    "dwdp_size": 1,
    "elastic_ep_backend": None,
    # These keep backends, graphs or buffers that are built for one width only.
    "enable_two_batch_overlap": False,
    "enable_pdmux": False,
    "enable_nvidia_megakernel": False,
    "enable_amd_monokernel": False,
    "enable_piecewise_cuda_graph": False,
    "enable_hisparse": False,
    "enable_paged_experts": False,
    "enable_lora": False,
    "lora_paths": None,
    "kt_weight_path": None,
    "kt_amx_weight_path": None,
}
# These have been tested on 1.0.1 only, and the code behind them differs in every earlier release.
UNSUPPORTED_BEFORE_1_0 = {
    "enable_dp_attention": False,
    "attn_dp_size": 1,
    "moe_a2a_backend": "none",
    "speculative_moe_a2a_backend": "none",
    "moe_dense_tp_size": None,
    "disaggregation_mode": "null",
}
# On 1.0.1 these have been tested with EAGLE and MTP, but not with the algorithm named.
UNSUPPORTED_WITH: dict[str, Mapping[str, object]] = {
    "EAGLE3": UNSUPPORTED_BEFORE_1_0,
    "STANDALONE": UNSUPPORTED_BEFORE_1_0,
    "DFLASH": {
        "attn_dp_size": 1,
        "disaggregation_mode": "null",
        "speculative_draft_window_size": None,
    },
}
# These keep or move a recurrent state in ways that have not been tested at two widths.
UNSUPPORTED_WITH_HYBRIDS = {
    "attn_dp_size": 1,
    "disaggregation_mode": "null",
    "mamba_backend": "triton",
    "enable_linear_replayssm": False,
    "enable_linear_replayssm_spec": False,
    "enable_unified_memory": False,
}
UNSUPPORTED_VARIABLES = (
    "SGLANG_ENABLE_EAGLE_POST_VERIFY_CUDA_GRAPH",  # its graphs are built for one width
    "SGLANG_SCHEDULER_SKIP_ALL_GATHER",  # ranks would not learn each other's batch sizes
    "SGLANG_ENABLE_DP_SPEC_PREFILL_COORDINATION",  # its steps draft without asking the gate
)
# By `model_type`. Each has had its state kernels run at both widths.
HYBRID_MODELS = (
    "qwen3_next",
    "qwen3_5_text",
    "qwen3_5_moe_text",
    "nemotron_h",
    "bailing_hybrid",
    "glm5_next_text",
)
DFLASH_DRAFTS = ("DFlashDraftModel", "DFlashLagunaForCausalLM")
A2A_BACKENDS = ("none", "deepep", "megamoe")
_FLAG_NAMES = {
    "attn_cp_size": "attention-context-parallel-size",
    "pp_size": "pipeline-parallel-size",
}


def number_or_auto(text: str) -> int | str:
    return text if text == "auto" else int(text)


def check_value(args: Any) -> None:
    threshold = args.speculative_disable_batch_threshold
    if threshold != "auto" and (not isinstance(threshold, int) or threshold < 0):
        raise ValueError(f"{FLAG} must be a whole number, 0 or more, or auto; got {threshold!r}.")


def check_support(args: Any, *, since_1_0: bool = False) -> None:
    """Refuse a launch that uses a feature which the gate does not support."""
    if args.speculative_disable_batch_threshold == 0:
        return
    options, model = _resolved(args)
    if options.speculative_algorithm is None:
        raise ValueError(f"{FLAG} needs --speculative-algorithm. Set one, or drop the flag.")
    release_conflicts = _conflicts_since_1_0 if since_1_0 else _conflicts_before_1_0
    conflicts = [*_conflicts(options, model), *release_conflicts(options, model)]
    if conflicts:
        raise ValueError(f"{FLAG} does not support {', '.join(conflicts)}. Drop that, or the flag.")


def graph_memory_mib(args: Any) -> float:
    """What the one-token backends and graphs add to the default --mem-fraction-static's reserve."""
    if args.speculative_disable_batch_threshold == 0:
        return 0
    options, model = _resolved(args)
    graphs = getattr(options, "cuda_graph_config", None)
    largest_graph = graphs.decode.max_bs if graphs else options.cuda_graph_max_bs
    requests = min(largest_graph, options.max_running_requests or 48)  # SGLang's cap
    # For each of the two models: a row of logits, and FlashAttention's four page tables.
    bytes_per_request = 2 * 4 * (model.vocab_size + 4 * model.context_len)
    # SGLang itself allows 512 MiB for a backend's workspace, and 2 MiB per request for graphs.
    return float(512 + requests * (2 + bytes_per_request / 2**20))


def _resolved(args: Any) -> tuple[Any, Any]:
    """The options after SGLang's own adjustments, and the model's configuration."""
    if hasattr(args, "get_model_config"):
        return args, args.get_model_config()
    # From 0.5.19, ServerArgs keeps what the user typed. Earlier releases lack this module.
    resolution = import_module("sglang.srt.arg_groups.model_override_base")
    return resolution.resolved_view(args), resolution.model_config_of(args)


def _conflicts(options: Any, model: Any) -> Iterator[str]:
    if options.speculative_algorithm not in ("EAGLE", "EAGLE3", "STANDALONE", "DFLASH"):
        yield f"--speculative-algorithm {options.speculative_algorithm}"
    if options.device.partition(":")[0] not in ("cuda", "cpu"):
        yield f"--device {options.device}"
    yield from _in_use(UNSUPPORTED_OPTIONS, options)
    # That stream would read the one-token tree before the main stream has written it.
    if _is_set("SGLANG_ENABLE_OVERLAP_PLAN_STREAM") and not options.disable_overlap_schedule:
        yield "SGLANG_ENABLE_OVERLAP_PLAN_STREAM"
    yield from filter(_is_set, UNSUPPORTED_VARIABLES)
    if model.hf_config.architectures[0].startswith("Ernie5_5"):
        yield "ERNIE 5.5, whose draft backends are built for one width"


def _conflicts_before_1_0(options: Any, model: Any) -> Iterator[str]:
    for option in _in_use(UNSUPPORTED_BEFORE_1_0, options):
        yield f"{option} before SGLang 1.0.1"
    if options.speculative_algorithm == "DFLASH":
        yield "DFLASH before SGLang 1.0.1"
    if _is_hybrid(model):
        yield "models with Mamba or linear attention before SGLang 1.0.1"


def _conflicts_since_1_0(options: Any, model: Any) -> Iterator[str]:
    for backend in sorted({options.moe_a2a_backend, options.speculative_moe_a2a_backend} - {None}):
        if backend not in A2A_BACKENDS:
            yield f"the all-to-all backend {backend}"
    algorithm = options.speculative_algorithm
    for option in _in_use(UNSUPPORTED_WITH.get(algorithm, {}), options):
        yield f"{option} with {algorithm}"
    if algorithm == "DFLASH":
        yield from _dflash_conflicts(options)
    if _is_hybrid(model):
        yield from _hybrid_conflicts(options, model)


def _dflash_conflicts(options: Any) -> Iterator[str]:
    """Other drafts have a selector, a corrector or a recurrent head, which a step must feed."""
    hook = import_module("sglang.srt.arg_groups.speculative_hook")
    dflash = import_module("sglang.srt.speculative.dflash_utils")
    draft = hook._load_draft_hf_config(options)
    parts = dflash.parse_dflash_draft_config(draft_hf_config=draft)
    has_extra_parts = parts.projector_type or parts.corrector or dflash.is_dmtp_draft_config(draft)
    if has_extra_parts or draft.architectures[0] not in DFLASH_DRAFTS:
        yield "DFLASH drafts other than plain DFlash"


def _hybrid_conflicts(options: Any, model: Any) -> Iterator[str]:
    if options.speculative_algorithm != "EAGLE":  # which NEXTN has become by now
        yield f"{options.speculative_algorithm} with a hybrid model"
    config = model.hf_text_config
    # Without KDA, a bailing_hybrid model has lightning attention.
    if config.model_type not in HYBRID_MODELS or not getattr(config, "use_kda", True):
        yield f"the Mamba or linear attention of this {config.model_type} model"
    for option in _in_use(UNSUPPORTED_WITH_HYBRIDS, options):
        yield f"{option} with a hybrid model"
    # ROCm has other kernels for the state.
    if import_module("sglang.srt.runtime_context").get_platform().is_hip:
        yield "a hybrid model on ROCm"
    # Only Triton's verify kernel has been tested at one token.
    # Unless it is given, the verify kernel is FlashInfer's if the decode kernel is.
    decode = options.linear_attn_decode_backend or options.linear_attn_backend
    verify = options.linear_attn_verify_backend or (decode if decode == "flashinfer" else "triton")
    if verify != "triton":
        yield f"{verify}'s linear attention (set --linear-attn-verify-backend triton)"


def _in_use(off_values: Mapping[str, object], options: Any) -> Iterator[str]:
    """The flags of those options that are set to something other than their off value."""
    for name, off in off_values.items():
        if (getattr(options, name, None) or off) != off:
            yield "--" + _FLAG_NAMES.get(name, name.replace("_", "-"))


def _is_hybrid(model: Any) -> bool:
    # On the class, because reading this property needs the process groups.
    configs = (model.hf_config, model.hf_text_config)
    return any(hasattr(type(config), "mamba2_cache_params") for config in configs)


def _is_set(variable: str) -> bool:
    return hasattr(envs, variable) and getattr(envs, variable).get()
