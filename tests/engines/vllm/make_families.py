"""make_families.py FOLDER: tiny hybrid and MoE targets, and a DSpark draft for them.

Each is only a config.json. They load as `dummy`, and shim/seeded_weights.py gives them weights.
"""

import json
import sys
from pathlib import Path

models = Path(sys.argv[1])
llama = json.loads((models / "target" / "config.json").read_text())
BASE = llama | {"num_hidden_layers": 4, "head_dim": 64, "tie_word_embeddings": False}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 32}
DELTA_NET = {
    "layer_types": ["linear_attention", "full_attention"] * 2,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 1,
    "linear_num_value_heads": 2,
}


def save(name, architecture, model_type, **changes):
    config = BASE | {"architectures": [architecture], "model_type": model_type} | changes
    (models / name).mkdir(exist_ok=True)
    (models / name / "config.json").write_text(json.dumps(config))


def save_kimi(name, **options):
    """Without its MLA layers, whose kernels are compiled."""
    layers = {"kda_layers": [1, 2], "full_attn_layers": [], "short_conv_kernel_size": 4}
    attention = layers | {"num_heads": 2, "head_dim": 32} | options
    save(
        name,
        "KimiLinearForCausalLM",
        "kimi_linear",
        num_hidden_layers=2,
        linear_attn_config=attention,
    )


save(
    "qwen3_next",
    "Qwen3NextForCausalLM",
    "qwen3_next",
    num_experts=4,
    shared_expert_intermediate_size=32,
    num_nextn_predict_layers=1,
    **DELTA_NET | EXPERTS,
)
save("qwen3_5", "Qwen3_5ForCausalLM", "qwen3_5_text", mtp_num_hidden_layers=1, **DELTA_NET)
save(
    "nemotron_h",
    "NemotronHForCausalLM",
    "nemotron_h",
    hybrid_override_pattern="M*M-",
    mtp_hybrid_override_pattern="*",
    num_nextn_predict_layers=1,
    mamba_num_heads=2,
    mamba_head_dim=16,
    ssm_state_size=16,
    n_groups=1,
    chunk_size=16,
)
save_kimi("kimi_k3", use_full_rank_gate=True, gate_lower_bound=-5.0)
save_kimi("kimi_linear")
# Ling's own class of settings comes with its checkpoint, so Llama's carries them.
save(
    "ling",
    "BailingMoeV3ForCausalLM",
    "llama",
    num_hidden_layers=2,
    layer_group_size=2,
    short_conv_kernel_size=4,
    no_kda_lora=True,
    use_bias=False,
    num_experts=4,
    num_shared_experts=1,
    moe_shared_expert_intermediate_size=32,
    first_k_dense_replace=1,
    n_group=1,
    topk_group=1,
    num_nextn_predict_layers=1,
    **EXPERTS,
)
# The layers that EAGLE3 reads are distinct from 7 on.
save("qwen3_moe", "Qwen3MoeForCausalLM", "qwen3_moe", num_hidden_layers=7, num_experts=4, **EXPERTS)
# Its MTP layer has experts too, so each pass of the drafter needs every rank.
save(
    "glm4_moe",
    "Glm4MoeForCausalLM",
    "glm4_moe",
    num_hidden_layers=2,
    n_routed_experts=4,
    num_nextn_predict_layers=1,
    **EXPERTS,
)
save(
    "DSPARK",
    "Qwen3DSparkModel",
    "qwen3",
    num_hidden_layers=1,
    markov_rank=llama["hidden_size"],
    mask_token_id=0,
    target_layer_ids=[0, 1],
)
