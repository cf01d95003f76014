"""A config.json for each model in launches.tsv, as far as SGLang's argument checks read one.

The architectures are model-labelled, and the sizes are typical ones: no checkpoint was read.
"""

from architectures import config

SIZES = {
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "vocab_size": 151552,
    "num_hidden_layers": 48,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "torch_dtype": "bfloat16",
}
EXPERTS = {"n_routed_experts": 256, "num_experts_per_tok": 8, "moe_intermediate_size": 2048}
MLA = EXPERTS | {
    "num_key_value_heads": 64,
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
}
SPARSE_MLA = MLA | {"index_topk": 2048, "index_head_dim": 128, "index_n_heads": 64}
GATED_DELTA_NET = {"full_attention_interval": 4}
WINDOWS = {"sliding_window": 128, "layer_types": ["sliding_attention", "full_attention"] * 24}
MIMO = EXPERTS | {"hybrid_layer_pattern": [1, 0] * 24, "sliding_window_size": 128, "head_dim": 192}


def text(architecture, model_type, **fields):
    return config(architecture, model_type, **SIZES | fields)


def multimodal(architecture, model_type, text_type=None, **fields):
    language = text(architecture, text_type or f"{model_type}_text", **fields)
    del language["architectures"]
    return {"architectures": [architecture], "model_type": model_type, "text_config": language}


DEEPSEEK_V3 = text("DeepseekV3ForCausalLM", "deepseek_v3", **MLA)
DEEPSEEK_V4 = text(
    "DeepseekV4ForCausalLM",
    "deepseek_v4",
    **EXPERTS,
    num_key_value_heads=1,
    head_dim=512,
    sliding_window=128,
    qk_rope_head_dim=64,
    index_head_dim=128,
    index_topk=512,
    index_n_heads=64,
    compress_ratios=[4, 128] * 24,
)
GLM_4 = text("Glm4MoeForCausalLM", "glm4_moe", **EXPERTS)
GLM_5 = text("GlmMoeDsaForCausalLM", "glm_moe_dsa", **SPARSE_MLA)
QWEN_3_5 = multimodal("Qwen3_5MoeForConditionalGeneration", "qwen3_5_moe", **GATED_DELTA_NET)
GEMMA_4 = ("Gemma4ForConditionalGeneration", "gemma4")

PUBLISHED = {
    **dict.fromkeys(["DeepSeek-V3", "DeepSeek-V3.1", "DeepSeek-R1"], DEEPSEEK_V3),
    "DeepSeek-V3.2": text("DeepseekV32ForCausalLM", "deepseek_v32", **SPARSE_MLA),
    "DeepSeek-V4": DEEPSEEK_V4,
    "DeepSeek-V4.1": DEEPSEEK_V4 | {"model_type": "deepseek_v41"},
    "Gemma-4 (dense)": multimodal(*GEMMA_4, **WINDOWS),
    "Gemma-4 (MoE)": multimodal(*GEMMA_4, **WINDOWS, enable_moe_block=True, num_experts=128),
    **dict.fromkeys(["GLM-4.5", "GLM-4.6", "GLM-4.7"], GLM_4),
    "GLM-4.7-Flash": text("Glm4MoeLiteForCausalLM", "glm4_moe_lite", **MLA),
    **dict.fromkeys(["GLM-5", "GLM-5.1", "GLM-5.2", "GLM-5.3"], GLM_5),
    "GLM-5.3-Flash": multimodal(
        "Glm5NextForConditionalGeneration", "glm5_next", **SPARSE_MLA | {"qk_rope_head_dim": 0}
    ),
    "GLM-OCR": multimodal("GlmOcrForConditionalGeneration", "glm_ocr"),
    "gpt-oss": text("GptOssForCausalLM", "gpt_oss", **WINDOWS),
    "Hy3": text("HYV3ForCausalLM", "hy_v3"),
    "Kimi-K2.5": multimodal("KimiK25ForConditionalGeneration", "kimi_k25", "deepseek_v3", **MLA),
    "Laguna-S-2.1": text("LagunaForCausalLM", "laguna", **WINDOWS),
    "Ling-3.1-flash": text(
        "BailingMoeV3ForCausalLM",
        "bailing_hybrid",
        **MLA,
        layer_group_size=4,
        short_conv_kernel_size=4,
    ),
    "Llama-3.1": text("LlamaForCausalLM", "llama"),
    "Llama-4": multimodal("Llama4ForConditionalGeneration", "llama4"),
    "MiMo-V2-Flash": text("MiMoV2FlashForCausalLM", "mimo_v2_flash", **MIMO),
    "MiMo-V2.6": text("MiMoV2ForCausalLM", "mimo_v2_flash", **MIMO),
    "Mistral-Small-4": text("MistralLarge3ForCausalLM", "deepseek_v3", **MLA),
    "Nemotron-3-Super": text(
        "NemotronHForCausalLM", "nemotron_h", hybrid_override_pattern="ME*E" * 12
    ),
    "Qwen3-30B-A3B": text("Qwen3MoeForCausalLM", "qwen3_moe"),
    "Qwen3-Next": text("Qwen3NextForCausalLM", "qwen3_next", **GATED_DELTA_NET),
    "Qwen3.5 (dense)": multimodal("Qwen3_5ForConditionalGeneration", "qwen3_5", **GATED_DELTA_NET),
    **dict.fromkeys(["Qwen3.5 (MoE)", "Qwen3.6"], QWEN_3_5),
    "Qwen3.8-Flash-Next": multimodal(
        "Qwen4ExpForConditionalGeneration", "qwen4_exp", **GATED_DELTA_NET
    ),
    "Step-3.5-Flash": text("Step3p5ForCausalLM", "step3p5", **WINDOWS),
}


def draft_of(model, method):
    """The draft's config.json, or None if the target's checkpoint holds the draft."""
    if method == "EAGLE3":
        return text("LlamaForCausalLMEagle3", "llama", num_hidden_layers=1)
    if method == "DFLASH":
        kind = "DFlashLagunaForCausalLM" if model.startswith("Laguna") else "DFlashDraftModel"
        return text(kind, "qwen3", num_hidden_layers=5, block_size=16)
    if model.startswith("Gemma-4"):
        return multimodal("Gemma4AssistantForCausalLM", "gemma4", **WINDOWS)
    if model == "Mistral-Small-4":
        return text("MistralLarge3ForCausalLMEagle", "deepseek_v3", **MLA)
    return None
