"""With TINY_WEIGHTS set, `--load-format dummy` makes a target whose MTP layer often guesses it.

The next token depends mostly on the last one, which the MTP layer passes through, and partly on the
context. This works for any architecture, so a model needs only a config.json.
"""

import os
import re
import zlib

from hooks import around, on_import

MTP_INPUT = re.compile(r"(^|\.)(fc|eh_proj)\.weight$")
LAYER_OUTPUT = re.compile(r"(o_proj|out_proj|down_proj|dense)\.weight$|w2_weight$")
LAYER_GAIN = 0.12


@on_import("sglang.srt.model_loader.loader")
def dummy_weights(module):
    @around(module, "initialize_dummy_weights")
    def initialize(original, model, *args, **kwargs):
        if not os.environ.get("TINY_WEIGHTS"):
            original(model, *args, **kwargs)
            return
        is_draft = any(MTP_INPUT.search(name) for name, _ in model.named_parameters())
        for owner_name, owner in model.named_modules():
            for name, weight in owner.named_parameters(owner_name, recurse=False):
                fill(owner, name, weight, gain=0.02 if is_draft else LAYER_GAIN)


def fill(owner, name, weight, gain):
    import torch

    def random(*shape, seed=""):
        generator = torch.Generator().manual_seed(zlib.crc32(f"{name}{seed}".encode()))
        return torch.randn(shape, generator=generator, device="cpu")

    columns = weight.shape[-1] if weight.dim() else 1
    if hasattr(owner, "org_vocab_size"):  # whole, or every rank would hold the same tokens
        scale = 4 / columns**0.5 if "head" in name else 1
        owner.weight_loader(weight, random(owner.org_vocab_size, columns) * scale)
    elif MTP_INPUT.search(name):  # the token's embedding comes first
        whole = torch.eye(columns // 2, columns)
        getattr(weight, "weight_loader", torch.Tensor.copy_)(weight.data, whole)
    elif "norm" in name.lower() and name.endswith("weight"):
        if "Gemma" in type(owner).__name__:  # these add 1
            getattr(weight, "weight_loader", torch.Tensor.copy_)(weight.data, torch.zeros(columns))
        else:
            weight.data.fill_(1)
    elif name.endswith(("A_log", ".A")):  # a slow decay, so that a wrong state lasts
        weight.data.fill_(-3 if name.endswith("A_log") else -0.05)
    elif weight.dim() < 2:
        weight.data.zero_()
    else:
        # Tensor-parallel ranks make the same share, so their outputs add up in full.
        ranks = getattr(owner, "moe_tp_size", getattr(owner, "input_size", columns) / columns)
        scale = (gain / ranks if LAYER_OUTPUT.search(name) else 1) / columns**0.5
        weight.data.copy_(random(*weight.shape, seed=getattr(owner, "moe_ep_rank", "")) * scale)
