"""Weights for `--load-format dummy` that repeat from run to run, and whose drafts are often right.

A target's layers change a token's embedding by little, so the next token mostly follows from the
last. Every drafter has the target's embeddings and head, and so guesses several tokens in a row.
"""

import re
from zlib import crc32

from hooks import around, on_import


def weights_for(name, shape):
    import torch
    from vllm.distributed import get_tp_group

    ranks = get_tp_group()

    def normal(seed, shape=shape):
        return torch.randn(shape, generator=torch.Generator().manual_seed(crc32(seed.encode())))

    def matrix(gain, seed=name):
        return normal(seed) * gain / shape[-1] ** 0.5

    if re.search("embed_tokens|embeddings|markov_w1", name):
        return normal("embeddings")
    if re.search(r"lm_head|shared_head\.head|markov_w2", name):
        return matrix(4, seed="head")
    if re.search(r"(\bfc|eh_proj)\.weight", name) and shape[1] == 2 * shape[0] * ranks.world_size:
        # An MTP layer's input: the token, then the state. Each rank has a share of the rows.
        takes_token = torch.eye(shape[1] // 2, shape[1])
        return takes_token.chunk(ranks.world_size)[ranks.rank_in_group] + matrix(0.03)
    # Experts repeat a block, so that the model is the same however two ranks divide them.
    if name.endswith("w13_weight"):
        block = normal(name, (2, 2, 16, shape[2])) / shape[2] ** 0.5
        return block.repeat(shape[0] // 2, 1, shape[1] // 32, 1).flatten(1, 2)
    if name.endswith("w2_weight"):
        return normal(name, (2, shape[1], 16)).repeat(shape[0] // 2, 1, shape[2] // 16) * 0.02
    if re.search("A_log|dt_bias", name):
        return torch.full(shape, -1.5)  # a recurrent state that fades slowly
    if name.endswith(".A"):
        return torch.full(shape, -0.2)
    if name.endswith("bias"):
        return torch.zeros(shape)
    if len(shape) == 1:
        return torch.ones(shape)
    return matrix(0.08 if re.search(r"\b(o|out|down)_proj|\bdense\b", name) else 1)


@on_import("vllm.model_executor.model_loader.dummy_loader")
def seeded(module):
    @around(module.DummyModelLoader, "load_weights")
    def by_name(load, loader, model, config):
        load(loader, model, config)
        for name, parameter in model.named_parameters():
            if parameter.is_floating_point():
                parameter.data.copy_(weights_for(name, parameter.shape))
        adjust(model)


def adjust(model):
    import torch

    for layer in model.modules():
        if "Gemma" in type(layer).__name__:
            layer.weight.data.zero_()  # this norm adds 1 to its weight
    if "DSpark" in type(model).__name__:  # drafts mostly by its Markov head
        model.model.norm.weight.data.mul_(0.1)
    if "Eagle3" in type(model).__name__:  # attends to the current token, and copies its embedding
        attention, width = model.model.layers[0].self_attn, model.config.hidden_size
        attention.qkv_proj.weight.data.copy_(torch.eye(width, 2 * width).repeat(3, 1))
        attention.o_proj.weight.data.copy_(torch.eye(width))
        model.model.fc.weight.data.mul_(0.1)
