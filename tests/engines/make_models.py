"""make_models.py FOLDER: a tiny random Llama, and three drafts that often guess it."""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

WIDTH, VOCABULARY, LAYERS = 128, 512, 7  # EAGLE3's default layers are distinct from 7 on
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "vocab_size": VOCABULARY,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "torch_dtype": "float32",
}


def matrix(rows=WIDTH, columns=WIDTH, gain=1.0):
    return torch.randn(rows, columns) * gain / columns**0.5


def layer(prefix, inputs=WIDTH):
    return {
        **{
            f"{prefix}.self_attn.{it}_proj.weight": matrix(columns=inputs, gain=1.3) for it in "qkv"
        },
        f"{prefix}.self_attn.o_proj.weight": matrix(gain=0.4),
        **{f"{prefix}.mlp.{it}_proj.weight": matrix(gain=0.6) for it in ("gate", "up", "down")},
        f"{prefix}.input_layernorm.weight": torch.ones(WIDTH),
        f"{prefix}.post_attention_layernorm.weight": torch.ones(WIDTH),
    }


def save(name, weights, **config):
    folder = Path(sys.argv[1], name)
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(CONFIG | config))
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


torch.manual_seed(7)
layers = {key: it for n in range(LAYERS) for key, it in layer(f"model.layers.{n}").items()}
ends = {
    "model.embed_tokens.weight": matrix(VOCABULARY, gain=WIDTH**0.5),
    "model.norm.weight": torch.ones(WIDTH),
    "lm_head.weight": matrix(VOCABULARY, gain=4),
}
save("target", ends | layers)
save(
    "STANDALONE", ends | {key: it * (1 + 0.05 * torch.randn_like(it)) for key, it in layers.items()}
)

# The target's own layers, fed the token and a little of the hidden state.
eagle = {key.removeprefix("model."): it for key, it in layers.items()}
del eagle["layers.0.input_layernorm.weight"]
eagle["fc.weight"] = torch.cat([torch.eye(WIDTH), matrix(gain=0.03)], dim=1)
eagle["fc.bias"] = torch.zeros(WIDTH)
save("EAGLE", eagle, architectures=["LlamaForCausalLMEagle"])

# One layer whose attention finds the current token and copies its embedding.
eagle3 = layer("midlayer", inputs=2 * WIDTH)
embedding_half = torch.cat([torch.eye(WIDTH), torch.zeros(WIDTH, WIDTH)], dim=1)
eagle3 |= {f"midlayer.self_attn.{it}_proj.weight": embedding_half.clone() for it in "qkv"}
eagle3 |= {
    "midlayer.self_attn.o_proj.weight": torch.eye(WIDTH),
    "midlayer.hidden_norm.weight": torch.ones(WIDTH),
    "fc.weight": matrix(columns=3 * WIDTH, gain=0.1),
    "norm.weight": torch.ones(WIDTH),
    "lm_head.weight": ends["lm_head.weight"],
}
save(
    "EAGLE3",
    eagle3,
    architectures=["LlamaForCausalLMEagle3"],
    num_hidden_layers=1,
    draft_vocab_size=VOCABULARY,
    eagle_config={"eagle_aux_hidden_state_layer_ids": [0, 2, 5]},  # not the default ones
)
