"""What a config leaves unsaid because its `model_type` implies it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Family:
    gated_mlp: bool = True
    tied_embeddings: bool = False
    learned_positions: bool = False
    # Which of "qkv", "output", "mlp" and "norm" carry a bias.
    biases: tuple[str, ...] = ()
    biased_experts: bool = False
    norms_per_layer: int = 2
    # With a sliding window, every nth layer still attends to everything; 0 means that none does.
    full_attention_every: int = 0
    has_experts: bool = False
    # The kind of layer that a hybrid has between its attention layers.
    mixer: str = ""
    # Whether its config lists mixers and MLPs as layers of their own.
    lists_blocks: bool = False
    gated_attention: bool = False
    # Whether its published 4-bit checkpoints leave attention in 16 bits.
    wide_attention: bool = False
    fp4_format: str = "fp4"
    # Values of fields that a config may leave out.
    defaults: Mapping[str, int | bool] = field(default_factory=dict)
    # A nested text_config is saved without any size that equals the library's default.
    nested_defaults: Mapping[str, int] = field(default_factory=dict)


_EVERY_BIAS = ("qkv", "output", "mlp", "norm")
_SEVEN_BILLION = {
    "hidden_size": 4096,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "vocab_size": 32000,
}
_GPT = Family(gated_mlp=False, tied_embeddings=True, learned_positions=True, biases=_EVERY_BIAS)
_ROTARY_GPT = Family(gated_mlp=False, biases=_EVERY_BIAS)
_LLAMA = Family()
_MOE = Family(has_experts=True)
_QWEN2 = Family(biases=("qkv",), defaults={"use_sliding_window": False, "max_window_layers": 28})
_QWEN3 = Family(defaults={**_QWEN2.defaults, "head_dim": 128})
_QWEN3_MOE = replace(_MOE, defaults={"use_sliding_window": False})
_GEMMA = Family(tied_embeddings=True, defaults={"head_dim": 256})
_GEMMA3 = replace(
    _GEMMA,
    norms_per_layer=4,
    full_attention_every=6,
    defaults={**_GEMMA.defaults, "positions_are_scaled": True},
    nested_defaults={"num_attention_heads": 8, "num_key_value_heads": 4, "vocab_size": 262208},
)
_ERNIE_MOE = replace(_MOE, tied_embeddings=True, defaults={"moe_layer_start_index": 1})
_DEEPSEEK = replace(_MOE, wide_attention=True)
_QWEN3_NEXT = Family(
    mixer="gated delta", gated_attention=True, defaults={"full_attention_interval": 4}
)
_MINIMAX = replace(_MOE, mixer="lightning", defaults={"full_attention_interval": 2})

FAMILIES: Mapping[str, Family] = {
    "gpt2": _GPT,
    "openai-gpt": _GPT,
    "gpt_neo": replace(_GPT, biases=("output", "mlp", "norm"), full_attention_every=2),
    "gpt_bigcode": replace(_GPT, defaults={"multi_query": True}),
    "opt": _GPT,
    "gpt_neox": _ROTARY_GPT,
    "gptj": replace(_ROTARY_GPT, biases=("mlp", "norm"), norms_per_layer=1),
    "phi": replace(_ROTARY_GPT, norms_per_layer=1),
    "bloom": replace(_ROTARY_GPT, tied_embeddings=True),
    "starcoder2": replace(_ROTARY_GPT, tied_embeddings=True),
    "mpt": Family(gated_mlp=False, tied_embeddings=True),
    "nemotron": Family(gated_mlp=False, biases=("norm",)),
    "llama": Family(nested_defaults={**_SEVEN_BILLION, "intermediate_size": 11008}),
    "llama4_text": replace(_MOE, full_attention_every=4, defaults={"n_shared_experts": 1}),
    "mistral": Family(
        nested_defaults={**_SEVEN_BILLION, "intermediate_size": 14336, "num_key_value_heads": 8}
    ),
    "ministral": _LLAMA,
    "ministral3": _LLAMA,
    "mixtral": replace(_MOE, defaults={"num_experts_per_tok": 2}),
    "phi3": _LLAMA,
    "granite": _LLAMA,
    "internlm2": _LLAMA,
    "olmo2": _LLAMA,
    "olmoe": _MOE,
    "smollm3": Family(tied_embeddings=True, defaults={"use_sliding_window": False}),
    "gemma": _GEMMA,
    "gemma2": replace(_GEMMA, norms_per_layer=4, full_attention_every=2),
    "gemma3_text": _GEMMA3,
    "qwen2": _QWEN2,
    "qwen2_vl": _QWEN2,
    "qwen2_vl_text": _QWEN2,
    "qwen2_5_vl": _QWEN2,
    "qwen2_5_vl_text": _QWEN2,
    "qwen2_moe": replace(_QWEN2, has_experts=True),
    "qwen3": _QWEN3,
    "qwen3_vl_text": _QWEN3,
    "qwen3_moe": _QWEN3_MOE,
    "qwen3_vl_moe_text": _QWEN3_MOE,
    "deepseek": _MOE,
    "deepseek_v2": _DEEPSEEK,
    "deepseek_v3": _DEEPSEEK,
    "deepseek_v32": _DEEPSEEK,
    "kimi_k2": _DEEPSEEK,
    "glm4_moe": _MOE,
    "glm4_moe_lite": _DEEPSEEK,
    "glm_moe_dsa": _DEEPSEEK,
    "minimax_m2": _MOE,
    "gpt_oss": replace(
        _MOE,
        biases=("qkv", "output"),
        biased_experts=True,
        full_attention_every=2,
        wide_attention=True,
        fp4_format="mxfp4",
        defaults={"head_dim": 64},
    ),
    "qwen3_next": replace(_QWEN3_NEXT, has_experts=True),
    "qwen3_5_text": _QWEN3_NEXT,
    "qwen3_5_moe_text": replace(_QWEN3_NEXT, has_experts=True),
    "kimi_linear": replace(_DEEPSEEK, mixer="kimi delta"),
    "minimax": _MINIMAX,
    "minimax_m1": _MINIMAX,
    "minimax_text_01": _MINIMAX,
    "nemotron_h": Family(gated_mlp=False, mixer="mamba2", lists_blocks=True),
    "bamba": Family(mixer="mamba2"),
    "granitemoehybrid": Family(mixer="mamba2"),
    "falcon_h1": Family(mixer="mamba2", defaults={"mixers_side_by_side": True}),
    "jamba": Family(mixer="mamba"),
    "lfm2": Family(
        tied_embeddings=True, mixer="short convolution", defaults={"block_auto_adjust_ff_dim": True}
    ),
    "ernie4_5": Family(tied_embeddings=True, defaults={"head_dim": 128}),
    "ernie4_5_moe": _ERNIE_MOE,
    "ernie4_5_moe_vl": _ERNIE_MOE,
    "ernie4_5_vl_moe": _ERNIE_MOE,
    "ernie4_5_vl_moe_text": _ERNIE_MOE,
}

_REFUSED = {
    "a state-space or recurrent model": "mamba mamba2 falcon_mamba rwkv rwkv5 rwkv6 rwkv7 xlstm",
    "a hybrid whose layers share their attention": "zamba zamba2",
    "a hybrid with gated linear recurrences": "recurrent_gemma",
    "an encoder": (
        "bert roberta xlm-roberta distilbert albert electra deberta deberta-v2 modernbert mpnet"
        " ernie ernie_m vit clip"
    ),
    "an encoder-decoder model": "t5 mt5 umt5 bart mbart marian pegasus whisper switch_transformers",
    "a model with compressed attention": "deepseek_v4",
    "a model whose layers differ in shape": "nemotron-nas deci openelm gemma3n_text",
    "a model with cross-attention layers": "mllama mllama_text_model",
}
# Architectures whose costs follow other laws, and what to call each when refusing it.
REFUSED: Mapping[str, str] = {
    model_type: kind for kind, types in _REFUSED.items() for model_type in types.split()
}
