"""make_more_models.py FOLDER: adds Qwen3-MoE targets and DFlash drafts to those of make_models.py.

Llama has no DP attention and no experts. These are the same target, with each MLP as two experts.
"""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

models = Path(sys.argv[1])
config = json.loads((models / "target" / "config.json").read_text())
width, head = config["hidden_size"], config["hidden_size"] // config["num_attention_heads"]


def save(name, weights, **changes):
    (models / name).mkdir()
    (models / name / "config.json").write_text(json.dumps(config | {"head_dim": head} | changes))
    save_file(
        {key: value.clone() for key, value in weights.items()}, models / name / "model.safetensors"
    )


torch.manual_seed(7)
weights = {}
for name, weight in load_file(models / "target" / "model.safetensors").items():
    if ".mlp." in name:
        for expert in range(2):
            noise = 1 + 0.1 * torch.randn_like(weight)
            weights[name.replace(".mlp.", f".mlp.experts.{expert}.")] = weight * noise
    else:
        weights[name] = weight
for layer in range(config["num_hidden_layers"]):
    weights[f"model.layers.{layer}.mlp.gate.weight"] = torch.randn(2, width) / width**0.5
    for norm in ("q_norm", "k_norm"):
        weights[f"model.layers.{layer}.self_attn.{norm}.weight"] = torch.ones(head)
for name in weights:  # weaker layers, so that a draft which knows one token is often right
    if "o_proj" in name or "down_proj" in name:
        weights[name] *= 0.25

moe = {
    "architectures": ["Qwen3MoeForCausalLM"],
    "model_type": "qwen3_moe",
    "num_experts": 2,
    "num_experts_per_tok": 2,
    "norm_topk_prob": True,
    "moe_intermediate_size": config["intermediate_size"],
}
save("Qwen3-MoE", weights, **moe)

# DFlash drafts a whole block in one pass. That can be right if the target repeats itself.
embedding = weights["model.embed_tokens.weight"]
embedding[0] = 0  # the mask token
weights["lm_head.weight"] += embedding * 1.6 / width**0.5
save("Qwen3-MoE-repeating", weights, **moe)

# Its attention copies the last few tokens, so each draft depends on the cache.
same, zeros, near = torch.eye(width), torch.zeros(width, width), torch.ones(width)
attention = {
    **{f"{name}_proj.weight": zeros for name in "qk"},
    **{f"{name}_proj.bias": near for name in "qk"},
    **{f"{name}_proj.weight": same for name in "vo"},
    **{f"{name}_proj.bias": zeros[0] for name in "vo"},
    **{f"{name}_norm.weight": torch.full([head], 1.5) for name in "qk"},
}
norms = ("norm", "hidden_norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm")
draft = {
    **{f"layers.0.self_attn.{name}": weight for name, weight in attention.items()},
    **{f"layers.0.mlp.{name}_proj.weight": zeros for name in ("gate", "up", "down")},
    **{f"{name}.weight": torch.ones(width) for name in norms},
    "fc.weight": torch.cat([same, same], dim=1),
}
dflash = {
    "model_type": "qwen3",
    "num_hidden_layers": 1,
    "attention_bias": True,
    "dflash_config": {"mask_token_id": 0, "target_layer_ids": [1, 3]},
}
save("DFLASH", draft, architectures=["DFlashDraftModel"], **dflash)

# With a sliding window in every layer, SGLang keeps the draft's cache in a ring for each request.
save(
    "DFLASH-ring",
    draft | {f"aux_hidden_norms.{number}.weight": torch.ones(width) for number in range(2)},
    architectures=["DFlashLagunaForCausalLM"],
    gating=False,
    layer_types=["sliding_attention"],
    use_sliding_window=True,
    sliding_window=16,
    **dflash,
)
