import pickle

import pytest

from myriad.errors import InvalidInput
from myriad_hwsim.models import builtin_config, builtin_shape, read_shape
from tests.hwsim.models.configs import (
    DEEPSEEK_LITE,
    ERNIE_VL,
    GEMMA3,
    GPT2,
    GPTJ,
    LLAMA,
    MPT,
    QWEN2,
    QWEN2_MOE,
    config,
)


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
        ({"model_type": "zamba2"}, "zamba2 is a hybrid"),
        ({"model_type": "bert"}, "bert is an encoder"),
        ({"model_type": "t5"}, "t5 is an encoder-decoder"),
        ({"layer_types": ["linear_attention"]}, "'linear_attention' layers"),
        ({"model_type": "lama"}, "'lama' is unknown.*Did you mean 'llama'"),
        ({"model_type": None}, "no model_type"),
        ({"text_config": {"model_type": "zamba"}}, "zamba is a hybrid"),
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
