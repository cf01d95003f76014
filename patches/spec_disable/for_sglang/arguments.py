"""Checks of --speculative-disable-batch-threshold, made before any weights load.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

from typing import Any

from sglang.srt.environ import envs

FLAG = "--speculative-disable-batch-threshold"


def check_value(args: Any) -> None:
    threshold = args.speculative_disable_batch_threshold
    if not isinstance(threshold, int) or threshold < 0:
        raise ValueError(f"{FLAG} must be a whole number, 0 or more; got {threshold!r}.")


def check_support(args: Any) -> None:
    if args.speculative_disable_batch_threshold == 0:
        return
    if args.speculative_algorithm is None:
        raise ValueError(f"{FLAG} needs --speculative-algorithm. Set one, or drop the flag.")
    if conflicts := _conflicts(args):
        raise ValueError(f"{FLAG} does not support {', '.join(conflicts)}. Drop that, or the flag.")


def _conflicts(args: Any) -> list[str]:
    in_use = {
        # These have workers of their own, which have no gate.
        f"--speculative-algorithm {args.speculative_algorithm}": (
            args.speculative_algorithm not in ("EAGLE", "EAGLE3", "STANDALONE")
        ),
        "multi-layer EAGLE": args.enable_multi_layer_eagle,
        # Ranks would have to agree on the width of a step, or pad to a shared one.
        "--enable-dp-attention": args.enable_dp_attention,
        "--moe-a2a-backend": args.moe_a2a_backend != "none",
        "--moe-dense-tp-size": args.moe_dense_tp_size is not None,
        "--attention-context-parallel-size": args.attn_cp_size > 1,
        "--pipeline-parallel-size": args.pp_size > 1,
        "--disaggregation-mode": args.disaggregation_mode != "null",
        # These keep backends, graphs or buffers that are built for one width only.
        "--enable-two-batch-overlap": args.enable_two_batch_overlap,
        "--enable-pdmux": args.enable_pdmux,
        "--enable-piecewise-cuda-graph": args.enable_piecewise_cuda_graph,
        "LoRA": args.enable_lora or args.lora_paths,
        "--kt-weight-path": args.kt_weight_path,
        "models with Mamba or linear attention": _has_recurrent_state(args),
        f"--device {args.device}": args.device.partition(":")[0] not in ("cuda", "cpu"),
        # That stream would read the one-token tree before the main stream has written it.
        "SGLANG_ENABLE_OVERLAP_PLAN_STREAM": (
            envs.SGLANG_ENABLE_OVERLAP_PLAN_STREAM.get() and not args.disable_overlap_schedule
        ),
    }
    return [feature for feature, used in in_use.items() if used]


def _has_recurrent_state(args: Any) -> bool:
    model = args.get_model_config()
    # On the class, because reading this property needs the process groups.
    configs = (model.hf_config, model.hf_text_config)
    return any(hasattr(type(config), "mamba2_cache_params") for config in configs)
