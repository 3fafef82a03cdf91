import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from myriad.errors import InvalidInput
from myriad_hwsim.models import builtin_config, builtin_shape, read_shape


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


@pytest.mark.parametrize(
    ("fields", "published"),
    [
        (GPT2 | {"n_positions": 1024}, 124.4e6),
        (GPTJ | {"vocab_size": 50400}, 6.05e9),
        (config("gpt_neox", 6144, 44, 64, 24576, 50432), 20.55e9),
        (MPT | {"expansion_ratio": 4, "attn_config": {"attn_type": "multihead_attention"}}, 6.65e9),
        (LLAMA, 6.74e9),
        (QWEN2, 7.61e9),
        (QWEN2_MOE, 14.3e9),
        (DEEPSEEK_LITE, 15.7e9),
        (ERNIE_VL, 424e9),
        (GEMMA3, 4.3e9),
    ],
    ids=lambda value: value["model_type"] if isinstance(value, dict) else "",
)
def test_counts_match_the_published_ones(fields, published):
    assert read_shape(fields, "m").parameters == pytest.approx(published, rel=0.005)


def test_field_names_and_number_types_do_not_change_the_shape():
    as_floats = {key: float(v) if isinstance(v, int) else v for key, v in LLAMA.items()}
    as_floats["vocab_size"] = "32000"
    nested = {"model_type": "llava", "text_config": {"model_type": "llama"}}
    shapes = [read_shape(fields, str(n)) for n, fields in enumerate((LLAMA, as_floats, nested))]
    assert set(shapes) == {builtin_shape("llama2-7b")}
    assert type(shapes[1].hidden) is int
    assert pickle.loads(pickle.dumps(shapes[0])) == shapes[0]


@pytest.mark.parametrize(
    ("fields", "window", "layers"),
    [
        (QWEN2, 0, 0),
        (QWEN2 | {"use_sliding_window": True, "max_window_layers": 21}, 131072, 7),
        (LLAMA | {"model_type": "mistral", "sliding_window": 4096}, 4096, 32),
        (LLAMA | {"model_type": "mistral", "sliding_window": None}, 0, 0),
        (builtin_config("gpt-oss-120b"), 128, 18),
        (GEMMA3, 1024, 29),
    ],
)
def test_sliding_windows(fields, window, layers):
    shape = read_shape(fields, "m")
    assert (shape.window, shape.window_layers) == (window, layers)


def test_layers_that_keep_a_dense_mlp():
    assert read_shape(QWEN2_MOE | {"decoder_sparse_step": 2}, "m").expert_layers == 12
    assert read_shape(QWEN2_MOE | {"mlp_only_layers": [0, 1]}, "m").dense_layers == 2


def test_mpt_keeps_its_kv_heads_in_a_section():
    grouped = MPT | {"attn_config": {"attn_type": "grouped_query_attention", "kv_n_heads": 8}}
    assert read_shape(grouped, "m").kv_heads == 8


def test_vision_experts_are_held_but_not_active():
    shape, text_only = read_shape(ERNIE_VL, "m"), builtin_shape("ernie-4.5-300b-a47b")
    assert shape.active_parameters == text_only.active_parameters


def test_an_unknown_family_is_read_once_it_states_its_mlp():
    assert read_shape(LLAMA | {"model_type": "new", "gated_mlp": True}, "m") == read_shape(
        LLAMA, ""
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model_type": "mamba", "gated_mlp": True}, "mamba is a state-space"),
        ({"model_type": "nemotron_h"}, "nemotron_h is a hybrid"),
        ({"model_type": "bert"}, "bert is an encoder"),
        ({"model_type": "t5"}, "t5 is an encoder-decoder"),
        ({"layer_types": ["linear_attention"]}, "'linear_attention' layers"),
        ({"model_type": "lama"}, "'lama' is unknown.*Did you mean 'llama'"),
        ({"model_type": None}, "no model_type"),
        ({"text_config": {"model_type": "qwen3_next"}}, "qwen3_next is a hybrid"),
    ],
)
def test_other_architectures_are_refused_by_name(change, words):
    with pytest.raises(InvalidInput, match=words) as refusal:
        read_shape(LLAMA | change, "m")
    assert refusal.value.reason == "UNSUPPORTED_ARCHITECTURE"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"hidden_size": None}, "lacks hidden_size"),
        ({"intermediate_size": None}, "lacks intermediate_size"),
        ({"num_hidden_layers": 0}, "num_hidden_layers is 0"),
        ({"num_hidden_layers": 10**9}, "from 1 to 4,096"),
        ({"hidden_size": 4096.5}, "whole number"),
        ({"hidden_size": float("nan")}, "whole number"),
        ({"vocab_size": "many"}, "vocab_size is 'many'"),
        ({"num_attention_heads": 33}, "does not divide into 33 heads"),
        ({"num_key_value_heads": 5}, "must divide"),
        ({"intermediate_size": [1024, 2048]}, "the same for every layer"),
        ({"model_type": "mixtral"}, "lacks num_experts"),
        ({"num_local_experts": 4, "num_experts_per_tok": 8}, "only 4"),
    ],
)
def test_absurd_or_missing_values_are_named(change, words):
    with pytest.raises(InvalidInput, match=words):
        read_shape(LLAMA | change, "m")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("depth"), inner),
    max_leaves=3,
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from([DEEPSEEK_LITE, ERNIE_VL, GEMMA3, MPT]), st.data())
def test_any_value_gives_a_shape_or_a_message(fields, data):
    key = data.draw(st.sampled_from([*fields, "layer_types", "attn_config", "text_config"]))
    try:
        shape = read_shape(fields | {key: data.draw(JSON)}, "m")
    except InvalidInput as error:
        assert "'m'" in str(error)
    else:
        assert 0 < shape.active_parameters <= shape.parameters
