"""A tiny config.json for each architecture. `shim/tiny_weights.py` gives it weights."""

import json

COMMON = {
    "hidden_size": 64,
    "intermediate_size": 64,
    "vocab_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "num_nextn_predict_layers": 1,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
    "torch_dtype": "float32",
}
MLA = {
    "q_lora_rank": 32,
    "kv_lora_rank": 32,
    "qk_nope_head_dim": 16,
    "qk_rope_head_dim": 16,
    "v_head_dim": 32,
}
EXPERTS = {
    "n_routed_experts": 4,
    "n_shared_experts": 1,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "first_k_dense_replace": 1,
    "moe_layer_freq": 1,
    "n_group": 1,
    "topk_group": 1,
    "topk_method": "noaux_tc",
    "scoring_func": "sigmoid",
    "norm_topk_prob": True,
    "routed_scaling_factor": 1.0,
}
GATED_DELTA_NET = {
    "head_dim": 32,
    "full_attention_interval": 2,
    "rope_parameters": {"rope_type": "default", "rope_theta": 10000.0},
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 32,
}


def config(architecture, model_type, **fields):
    return COMMON | {"architectures": [architecture], "model_type": model_type} | fields


CONFIGS = {
    "DeepSeek-V3": config("DeepseekV3ForCausalLM", "deepseek_v3", **MLA, **EXPERTS),
    "Qwen3-Next": config("Qwen3NextForCausalLM", "qwen3_next", **GATED_DELTA_NET),
    "Qwen3.5": config("Qwen3_5MoeForCausalLM", "qwen3_5_moe_text", **GATED_DELTA_NET),
    "Qwen3.5-dense": config("Qwen3_5ForCausalLM", "qwen3_5_text", **GATED_DELTA_NET),
    "Nemotron-H": config(
        "NemotronHForCausalLM",
        "nemotron_h",
        hybrid_override_pattern="M*-",
        mtp_hybrid_override_pattern="*",
        num_hidden_layers=3,
        head_dim=32,
        ssm_state_size=16,
        mamba_num_heads=4,
        n_groups=2,
        mamba_n_groups=2,
        mamba_head_dim=32,
        mamba_chunk_size=16,
    ),
    "Ling-3": config(
        "BailingMoeV3ForCausalLM",
        "bailing_hybrid",
        **MLA,
        **EXPERTS,
        num_experts=4,
        head_dim=32,
        layer_group_size=2,
        short_conv_kernel_size=4,
        pad_token_id=0,
        eos_token_id=2,
    ),
    "GLM-5-Next": config(
        "Glm5NextForConditionalGeneration",
        "glm5_next",
        **MLA | {"qk_rope_head_dim": 0},
        **EXPERTS,
        layer_types=["linear_attention", "full_attention"],
        linear_head_dim=32,
        linear_num_heads=2,
        language_model_only=True,
        vision_config={
            "depth": 1,
            "hidden_size": 64,
            "num_heads": 2,
            "out_hidden_size": 64,
            "intermediate_size": 64,
            "swiglu_limit": 10.0,
            "projection_intermediate_size": 64,
        },
    ),
}


def write_config(folder, fields):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(fields))
    return folder
