"""make_drafts.py FOLDER: adds the models that only vLLM needs to those of make_models.py."""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

models = Path(sys.argv[1])
config = json.loads((models / "target" / "config.json").read_text())


def save(name, weights, **changes):
    folder = models / name
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config | changes))
    save_file(
        {key: weight.clone() for key, weight in weights.items()}, folder / "model.safetensors"
    )


# The same EAGLE, under the target's architecture name and without a bias.
eagle = load_file(models / "EAGLE" / "model.safetensors")
del eagle["fc.bias"]
save("EAGLE-for-vllm", eagle)

# A DFlash whose positions attend mostly to the one before. So its first draft is often right, and
# every draft depends on the cached context.
width, heads, theta = config["hidden_size"], config["num_attention_heads"], 10000
head = width // heads
angles = theta ** -(torch.arange(head // 2) / (head // 2))
same, zeros = torch.eye(width), torch.zeros(width, width)

torch.manual_seed(7)
attention = {
    "q_proj.weight": zeros,
    "q_proj.bias": torch.cat([angles.cos(), -angles.sin()]).repeat(heads),  # turned back by one
    "k_proj.weight": zeros,
    "k_proj.bias": torch.cat([torch.ones(head // 2), torch.zeros(head // 2)]).repeat(heads),
    "v_proj.weight": same,
    "v_proj.bias": zeros[0],
    "o_proj.weight": same * 4,
    "o_proj.bias": zeros[0],
    "q_norm.weight": torch.full([head], 2.5),
    "k_norm.weight": torch.full([head], 2.5),
}
norms = ("norm", "hidden_norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm")
weights = {
    **{f"layers.0.self_attn.{name}": weight for name, weight in attention.items()},
    **{f"layers.0.mlp.{name}_proj.weight": zeros for name in ("gate", "up", "down")},
    **{f"{name}.weight": torch.ones(width) for name in norms},
    "fc.weight": torch.randn(width, 2 * width),
}
save(
    "DFLASH",
    weights,
    architectures=["DFlashDraftModel"],
    model_type="qwen3",
    num_hidden_layers=1,
    head_dim=head,
    attention_bias=True,
    rope_theta=theta,
    dflash_config={"mask_token_id": 0, "target_layer_ids": [1, 3]},
)

# These are refused before weights load, so they have none.
save("MOE", {}, architectures=["MixtralForCausalLM"], model_type="mixtral", num_local_experts=2)
save("MAMBA", {}, architectures=["Mamba2ForCausalLM"], model_type="mamba2", num_heads=4)
