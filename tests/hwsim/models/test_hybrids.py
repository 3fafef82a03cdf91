import pytest

from myriad.errors import InvalidInput
from myriad_hwsim import TrainingRun
from myriad_hwsim.models import builtin_config, builtin_shape, read_shape
from tests.hwsim.models.configs import config

MAMBA = {"mamba_n_heads": 128, "mamba_d_state": 256, "num_key_value_heads": 8}
NEMOTRON = config("nemotron_h", 8192, 118, 64, 32768, 131072) | {
    "hybrid_override_pattern": "M-" * 54 + "*" * 10,
    "mamba_num_heads": 256,
    "mamba_head_dim": 64,
    "n_groups": 8,
    "ssm_state_size": 256,
    "num_key_value_heads": 8,
}
KIMI = config("kimi_linear", 2304, 27, 32, 9216, 163840) | {
    "linear_attn_config": {"num_heads": 32, "head_dim": 128, "full_attn_layers": [*range(6)]},
    "kv_lora_rank": 512,
    "qk_rope_head_dim": 64,
    "qk_nope_head_dim": 128,
    "v_head_dim": 128,
    "num_experts": 256,
    "num_experts_per_token": 8,
    "num_shared_experts": 1,
    "moe_intermediate_size": 1024,
    "first_k_dense_replace": 1,
}
JAMBA = config("jamba", 4096, 32, 32, 14336, 65536) | {
    "attn_layer_period": 8,
    "attn_layer_offset": 4,
    "expert_layer_period": 2,
    "num_experts": 16,
    "num_experts_per_tok": 2,
    "mamba_d_state": 16,
    "num_key_value_heads": 8,
}
MINIMAX = config("minimax", 4096, 32, 32, 14336, 32000) | {
    "attn_type_list": [1, 0] * 16,
    "num_key_value_heads": 8,
    "num_local_experts": 8,
    "num_experts_per_tok": 2,
}
BAMBA = config("bamba", 4096, 32, 32, 14336, 128000) | MAMBA | {"attn_layer_indices": [9, 18, 27]}
FALCON = config("falcon_h1", 4096, 32, 32, 14336, 128000) | MAMBA | {"mamba_d_ssm": 1024}
LFM = config("lfm2", 2560, 32, 32, 12288, 65536) | {
    "full_attn_idxs": [2, 5, 8],
    "num_key_value_heads": 8,
}
SPARSE = builtin_config("deepseek-v3") | {
    "model_type": "deepseek_v32",
    "index_topk": 2048,
    "index_n_heads": 64,
    "index_head_dim": 128,
}


# The counts are those of the models that `transformers` builds, but Nemotron's published one.
@pytest.mark.parametrize(
    ("fields", "parameters", "attention_layers"),
    [
        (builtin_config("qwen3-next-80b-a3b"), 79.674e9, 12),
        (NEMOTRON, 56.3e9, 10),
        (KIMI, 49.133e9, 6),
        (JAMBA, 51.570e9, 4),
        (MINIMAX, 47.374e9, 16),
        (BAMBA, 9.809e9, 3),
        (FALCON, 8.515e9, 32),
        (LFM, 2.991e9, 3),
    ],
    ids=lambda value: value["model_type"] if isinstance(value, dict) else "",
)
def test_hybrids_are_counted(fields, parameters, attention_layers):
    shape = read_shape(fields, "m")
    assert shape.parameters == pytest.approx(parameters, rel=0.001)
    assert shape.attention_layers == attention_layers


def test_a_hybrid_keeps_a_fixed_state_and_caches_only_its_attention_layers():
    shape = builtin_shape("qwen3-next-80b-a3b")
    assert shape.kv_bytes(0) == 36 * 32 * 128 * 128 * 4
    assert shape.kv_bytes(1000) - shape.kv_bytes(0) == 1000 * 12 * 2 * 512 * 2


def test_sparse_attention_reads_few_keys_and_caches_all():
    shape = read_shape(SPARSE, "m")
    assert shape.keys_attended(100_000) == 61 * 2048
    assert shape.kv_bytes(100_000, 1) == 100_000 * 61 * (576 + 128)
    exact = sum(shape.keys_attended(position) for position in range(10_000)) / 10_000
    assert shape.mean_keys_attended(10_000) == pytest.approx(exact, rel=1e-3)


@pytest.mark.parametrize("fields", [JAMBA, SPARSE])
def test_training_them_is_refused_rather_than_guessed(fields):
    with pytest.raises(InvalidInput, match="serving it, but not training it"):
        TrainingRun(read_shape(fields, "m"), 4096, 8)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (NEMOTRON | {"hybrid_override_pattern": "M?-"}, "for each block"),
        (NEMOTRON | {"hybrid_override_pattern": 7}, "for each block"),
        (BAMBA | {"attn_layer_indices": []}, "none of its layers has attention"),
        (JAMBA | {"mamba_d_state": None}, "lacks mamba_d_state"),
    ],
)
def test_a_broken_hybrid_is_named(fields, words):
    with pytest.raises(InvalidInput, match=words):
        read_shape(fields, "m")
