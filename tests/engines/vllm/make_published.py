"""A config.json for each model of launches.tsv, and for its draft model.

No checkpoint's own file was read: which architecture a model has is model-labelled, and the sizes
are the defaults of that architecture's class of settings.
"""

import json
import re

ONE_MTP_LAYER = {"num_nextn_predict_layers": 1}
QWEN_MTP = {"text_config": {"mtp_num_hidden_layers": 1}}
KDA = {
    "kda_layers": [1, 2, 3],
    "full_attn_layers": [4],
    "num_heads": 32,
    "head_dim": 128,
    "short_conv_kernel_size": 4,
    "use_full_rank_gate": True,
}
MLA = {"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128}
KIMI_K3 = MLA | {
    "num_hidden_layers": 4,
    "linear_attn_config": KDA,
    "num_experts": 64,
    "num_experts_per_token": 8,
}
GEMMA = {"vision_config": {}}
GEMMA_EXPERTS = {"text_config": {"enable_moe_block": True, "num_experts": 128, "top_k_experts": 8}}

# The start of a model's name: its architecture, its model_type, and other settings.
MODELS = {
    "gemma-4-31B": ("Gemma4ForConditionalGeneration", "gemma4", GEMMA),
    "gemma-4-26B": ("Gemma4ForConditionalGeneration", "gemma4", GEMMA | GEMMA_EXPERTS),
    "MiniMax-M3": ("MiniMaxM3SparseForConditionalGeneration", "minimax_m3_vl", {}),
    "Qwen3-Next": ("Qwen3NextForCausalLM", "qwen3_next", ONE_MTP_LAYER),
    "Qwen3-VL": ("Qwen3VLMoeForConditionalGeneration", "qwen3_vl_moe", {}),
    r"Qwen3\.\d-27B": ("Qwen3_5ForConditionalGeneration", "qwen3_5", QWEN_MTP),
    r"Qwen3\.\d-.*-A": ("Qwen3_5MoeForConditionalGeneration", "qwen3_5_moe", QWEN_MTP),
    "MiMo-V2.5": ("MiMoV2ForCausalLM", "mimo_v2", {}),
    "ERNIE-4.5": ("Ernie4_5_MoeForCausalLM", "ernie4_5_moe", ONE_MTP_LAYER),
    "DeepSeek-V3.2": ("DeepseekV32ForCausalLM", "deepseek_v32", ONE_MTP_LAYER),
    "DeepSeek-V4": ("DeepseekV4ForCausalLM", "deepseek_v4", ONE_MTP_LAYER),
    "dots3-note": ("Dots3NoteForCausalLM", "dots3_note", {"layer_types": ["full_attention"] * 61}),
    "Ling-3.0": ("BailingMoeV3ForCausalLM", "bailing_hybrid", ONE_MTP_LAYER),
    "Intern-S2": ("InternS2PreviewForConditionalGeneration", "intern_s2_preview", QWEN_MTP),
    "Llama-3.1": ("LlamaForCausalLM", "llama", {}),
    "Muse-Glimmer": ("MuseGlimmerForConditionalGeneration", "muse_glimmer", {}),
    "Macaron-V1|GLM-5": ("GlmMoeDsaForCausalLM", "glm_moe_dsa", ONE_MTP_LAYER),
    "Mistral-Medium": ("Mistral3ForConditionalGeneration", "mistral3", {}),
    "Mistral-Small-4": ("MistralLarge3ForCausalLM", "deepseek_v3", {}),
    "Kimi-K2": ("KimiK25ForConditionalGeneration", "kimi_k25", {}),
    "Kimi-K3": ("KimiK3ForConditionalGeneration", "kimi_k3", {"text_config": KIMI_K3}),
    "NVIDIA-Nemotron-3": ("NemotronHForCausalLM", "nemotron_h", ONE_MTP_LAYER),
    "gpt-oss": ("GptOssForCausalLM", "gpt_oss", {}),
    "Laguna": ("LagunaForCausalLM", "laguna", {}),
    "Step-3.5": ("Step3p5ForCausalLM", "step3p5", {"num_nextn_predict_layers": 3}),
    "Step-3.7": (
        "Step3p7ForConditionalGeneration",
        "step3p7",
        {"text_config": {"num_nextn_predict_layers": 3}},
    ),
    "Hy3": ("HYV3ForCausalLM", "hy_v3", ONE_MTP_LAYER),
    "Inkling": (
        "InklingForConditionalGeneration",
        "inkling_mm_model",
        {"mtp_config": {"num_nextn_predict_layers": 8}},
    ),
    "GLM-4": ("Glm4MoeForCausalLM", "glm4_moe", ONE_MTP_LAYER),
    "GLM-OCR": ("GlmOcrForConditionalGeneration", "glm_ocr", ONE_MTP_LAYER),
}
# These bring a class of settings with their checkpoint. One of a similar model stands in for it.
REMOTE_CODE = {
    "mimo_v2": "MiMoV2FlashConfig",
    "bailing_hybrid": "DeepseekV3Config",
    "intern_s2_preview": "Qwen3_5MoeConfig",
}

ONE_LAYER = {"num_hidden_layers": 1}
BLOCK = ONE_LAYER | {"mask_token_id": 0, "target_layer_ids": [1], "markov_rank": 256}
# A method and the start of a model's name. None means that the target's checkpoint has the draft.
DRAFTS = {
    "mtp gemma-4": ("Gemma4AssistantForCausalLM", "gemma4_assistant", {}),
    "mtp": None,
    "eagle Mistral-Medium": ("EagleMistralForCausalLM", "mistral", ONE_LAYER),
    "eagle Mistral-Small-4": ("EagleMistralLarge3ForCausalLM", "deepseek_v3", ONE_LAYER),
    "eagle3": ("LlamaForCausalLMEagle3", "llama", ONE_LAYER),
    "draft_model NVIDIA": ("NemotronHForCausalLM", "nemotron_h", {}),
    "dflash": ("DFlashDraftModel", "qwen3", ONE_LAYER | {"dflash_config": BLOCK}),
    "dspark DeepSeek-V4": None,
    "dspark Kimi-K3": ("K3DSparkModel", "k3_dspark", BLOCK | {"num_target_layers": 1}),
    "dspark": ("Qwen3DSparkModel", "qwen3", BLOCK),
}


def look_up(table, name):
    for start, entry in table.items():
        if re.match(start, name):
            return entry
    raise LookupError(f"{__file__} has no entry for {name}")


def save(folder, architecture, model_type, settings):
    folder.mkdir(parents=True, exist_ok=True)
    config = {"architectures": [architecture], "model_type": model_type, "dtype": "bfloat16"}
    if base := REMOTE_CODE.get(model_type):
        config["auto_map"] = {"AutoConfig": "settings.Config"}
        code = (
            f"import transformers\nclass Config(transformers.{base}): model_type = {model_type!r}\n"
        )
        (folder / "settings.py").write_text(code)
    (folder / "config.json").write_text(json.dumps(config | settings))
    return folder


def save_target(model, folder):
    return save(folder / model, *look_up(MODELS, model))


def save_draft(model, method, folder):
    entry = look_up(DRAFTS, f"{method} {model}")
    return entry and save(folder / f"{model}-{method}", *entry)
