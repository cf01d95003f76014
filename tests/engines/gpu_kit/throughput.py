"""The model and the load that throughput is measured on, and the table of results."""

import json
import random
from statistics import harmonic_mean, median

BATCH_SIZES = [1, 8, 32, 64, 128, 256]
PROMPT_TOKENS, OUTPUT_TOKENS, REPEATS = 256, 64, 3
AUTO_SECONDS = 8  # at each size, from the first step that `auto` takes there
DRAFTS = 3
TOKENS_A_STEP = 2  # simulated, since random weights accept no drafts

# Mistral-7B's shape, as a Llama.
TARGET = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "vocab_size": 32000,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 32768,
    "torch_dtype": "bfloat16",
}
DRAFT = {
    "architectures": ["LlamaForCausalLMEagle3"],
    "num_hidden_layers": 1,
    "draft_vocab_size": 32000,
}
# For a rehearsal. The cache keeps its shape, for which kernels are compiled.
TINY = {"hidden_size": 1024, "intermediate_size": 256, "num_attention_heads": 8, "vocab_size": 512}
TINY |= {"num_hidden_layers": 7, "max_position_embeddings": 512}


def write_models(machine):
    """Configurations without weights: the frameworks draw those at random."""
    target = TARGET | TINY if machine.is_rehearsal else TARGET
    draft = target | DRAFT | {"draft_vocab_size": target["vocab_size"]}
    for name, config in {"7B": target, "7B-EAGLE3": draft}.items():
        (machine.models / name).mkdir()
        (machine.models / name / "config.json").write_text(json.dumps(config))


def load_for(machine):
    sizes, length, output = BATCH_SIZES, PROMPT_TOKENS, OUTPUT_TOKENS
    if machine.is_rehearsal:
        sizes, length, output = [1, 2], 8, 32
    rng = random.Random(5)
    prompts = [[rng.randrange(3, 500) for _ in range(length)] for _ in range(max(sizes))]
    load = {"sizes": sizes, "output_tokens": output, "prompts": prompts}
    return load | {"repeats": REPEATS, "auto_seconds": AUTO_SECONDS}


def steady_rate(steps, size, output_tokens):
    """Of the steps in which the whole batch decodes, less a few at either end."""
    steady = [
        step
        for step in steps
        if step["size"] == size and step["fewest"] >= 6 and step["most"] <= output_tokens - 6
    ]
    seconds = steady[-1]["time"] - steady[0]["time"]
    return {
        "step_ms": round(1000 * seconds / (len(steady) - 1), 3),
        "tokens_per_second": round((steady[-1]["tokens"] - steady[0]["tokens"]) / seconds, 1),
    }


def averages(runs_by_size, average=median):
    return {
        int(size): average([run["tokens_per_second"] for run in runs])
        for size, runs in runs_by_size.items()
    }


def last_win(on, off):
    """The largest batch size at which drafting is faster."""
    return max((size for size in on if on[size] > off.get(size, 0)), default=0)


def best_threshold(measured, sizes):
    """For an engine whose threshold is fixed at launch. It leaves a size on either side."""
    crossing = last_win(averages(measured.get("stock", {})), averages(measured.get("plain", {})))
    return min(max(crossing, sizes[0]), sizes[-2])


def table(measured, plain, stock, patched):
    """The patched engine drafts up to its best threshold, and not above it."""
    names = [plain, stock, f"{patched}, on", f"{patched}, off"]
    columns = without, always, on, off = [averages(measured[name]) for name in names]
    # Not the median, which would leave out the runs in which it tries the slower side.
    auto = averages(measured.get(f"{patched}, auto", {}), harmonic_mean)
    threshold = last_win(on, off)
    lines = [
        f"{patched}, N = {threshold}: tokens a second, at a simulated {TOKENS_A_STEP} a step",
        "batch    plain    stock       on      off  off/plain  of best     auto  of best",
    ]
    for size in without:
        rates = "".join(f"{rates[size]:9,.0f}" if size in rates else " " * 9 for rates in columns)
        overhead = f"{off[size] / without[size]:.1%}" if size in off else ""
        best = max(without[size], always[size])
        share = (on if size <= threshold else off)[size] / best
        automatic = f"{auto[size]:9,.0f}{auto[size] / best:9.1%}" if size in auto else ""
        lines.append(f"{size:5}{rates}{overhead:>11}{share:9.1%}{automatic}")
    return "\n".join(lines)
