"""make_models.py FOLDER: tiny random targets, drafts that often guess them, and a tokenizer."""

import json
import string
import sys
from itertools import product
from pathlib import Path

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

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
        f"{prefix}.self_attn.q_proj.weight": matrix(columns=inputs, gain=1.3),
        f"{prefix}.self_attn.k_proj.weight": matrix(columns=inputs, gain=1.3),
        f"{prefix}.self_attn.v_proj.weight": matrix(columns=inputs, gain=1.3),
        f"{prefix}.self_attn.o_proj.weight": matrix(gain=0.4),
        **{f"{prefix}.mlp.{name}_proj.weight": matrix(gain=0.6) for name in ("gate", "up", "down")},
        f"{prefix}.input_layernorm.weight": torch.ones(WIDTH),
        f"{prefix}.post_attention_layernorm.weight": torch.ones(WIDTH),
    }


def save(name, weights, **config):
    folder = Path(sys.argv[1], name)
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(CONFIG | config))
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


torch.manual_seed(7)
layers = {}
for number in range(LAYERS):
    layers |= layer(f"model.layers.{number}")
ends = {
    "model.embed_tokens.weight": matrix(VOCABULARY, gain=WIDTH**0.5),
    "model.norm.weight": torch.ones(WIDTH),
    "lm_head.weight": matrix(VOCABULARY, gain=4),
}
save("target", ends | layers)
noisy = {key: weight * (1 + 0.05 * torch.randn_like(weight)) for key, weight in layers.items()}
save("STANDALONE", ends | noisy)

# The target's own layers, fed the token and a little of the hidden state.
eagle = {key.removeprefix("model."): weight for key, weight in layers.items()}
del eagle["layers.0.input_layernorm.weight"]
eagle["fc.weight"] = torch.cat([torch.eye(WIDTH), matrix(gain=0.03)], dim=1)
eagle["fc.bias"] = torch.zeros(WIDTH)
save("EAGLE", eagle, architectures=["LlamaForCausalLMEagle"])

# One layer whose attention finds the current token and copies its embedding.
eagle3 = layer("midlayer", inputs=2 * WIDTH)
embedding_half = torch.cat([torch.eye(WIDTH), torch.zeros(WIDTH, WIDTH)], dim=1)
eagle3 |= {f"midlayer.self_attn.{name}_proj.weight": embedding_half.clone() for name in "qkv"}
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

# A target whose checkpoint holds its own MTP layer, laid out as MiMo's. It passes tokens through.
mtp = "model.mtp_layers.0"
mimo = ends | {key: weight for key, weight in layers.items() if key.startswith("model.layers.0.")}
mimo |= {key: weight * 0.5 if "proj" in key else weight for key, weight in mimo.items()}
mimo |= {
    key.replace("model.layers.0", mtp): weight.clone()
    for key, weight in mimo.items()
    if "layers" in key
}
mimo |= {
    key.replace("weight", "bias"): torch.zeros(WIDTH)
    for key in mimo
    if key.endswith(("q_proj.weight", "k_proj.weight", "v_proj.weight"))
}
mimo |= {
    f"{mtp}.{name}_layernorm.weight": torch.ones(WIDTH) for name in ("token", "hidden", "final")
}
mimo[f"{mtp}.input_proj.weight"] = torch.cat([matrix(gain=0.03), torch.eye(WIDTH)], dim=1)
save(
    "NEXTN",
    mimo,
    architectures=["MiMoForCausalLM"],
    model_type="qwen2",
    num_hidden_layers=1,
    num_nextn_predict_layers=1,
)

# For grammars: every byte, then pairs of letters.
pairs = ("".join(pair) for pair in product(string.ascii_lowercase, repeat=2))
pieces = ["<unk>", "<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet()), *pairs]
tokenizer = Tokenizer(
    models.BPE({piece: n for n, piece in enumerate(pieces[:VOCABULARY])}, merges=[])
)
tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
tokenizer.decoder = decoders.ByteLevel()
folder = Path(sys.argv[1], "tokenizer")
folder.mkdir()
tokenizer.save(str(folder / "tokenizer.json"))
(folder / "tokenizer_config.json").write_text(
    json.dumps(
        {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
    )
)
