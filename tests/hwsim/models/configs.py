"""The sizes of published models, under the field names of their families."""


def config(model_type, hidden, layers, heads, mlp, vocab, **more):
    return {
        "model_type": model_type,
        "hidden_size": hidden,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "intermediate_size": mlp,
        "vocab_size": vocab,
        **more,
    }


LLAMA = config("llama", 4096, 32, 32, 11008, 32000, num_key_value_heads=None, head_dim=None)
QWEN2 = config("qwen2", 3584, 28, 28, 18944, 152064, num_key_value_heads=4, sliding_window=131072)
GPT2 = {"model_type": "gpt2", "n_embd": 768, "n_layer": 12, "n_head": 12, "vocab_size": 50257}
MPT = {"model_type": "mpt", "d_model": 4096, "n_layers": 32, "n_heads": 32, "vocab_size": 50432}
DEEPSEEK_LITE = config("deepseek_v2", 2048, 27, 16, 10944, 102400) | {
    "q_lora_rank": None,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "n_routed_experts": 64,
    "n_shared_experts": 2,
    "num_experts_per_tok": 6,
    "moe_intermediate_size": 1408,
    "first_k_dense_replace": 1,
    "moe_layer_freq": 1,
}
QWEN2_MOE = config("qwen2_moe", 2048, 24, 16, 5632, 151936) | {
    "num_experts": 60,
    "num_experts_per_tok": 4,
    "moe_intermediate_size": 1408,
    "shared_expert_intermediate_size": 5632,
    "decoder_sparse_step": 1,
}
ERNIE_VL = config("ernie4_5_moe_vl", 8192, 54, 64, 28672, 103424) | {
    "num_key_value_heads": 8,
    "tie_word_embeddings": False,
    "moe_num_experts": [64, 64],
    "moe_intermediate_size": [3584, 1536],
    "moe_layer_start_index": [3, 3],
    "moe_layer_end_index": [53, 53],
    "moe_k": 8,
    "vision_config": {"depth": 32, "embed_dim": 1280, "mlp_ratio": 4},
}
GEMMA3 = {
    "model_type": "gemma3",
    "text_config": {
        "model_type": "gemma3_text",
        "hidden_size": 2560,
        "intermediate_size": 10240,
        "num_hidden_layers": 34,
        "sliding_window": 1024,
    },
    "vision_config": {"hidden_size": 1152, "intermediate_size": 4304, "num_hidden_layers": 27},
}
GPTJ = GPT2 | {"model_type": "gptj", "n_embd": 4096, "n_layer": 28, "n_head": 16, "n_inner": None}
