import pytest

from myriad.errors import InvalidInput
from myriad_hwsim.models import read_shape
from myriad_hwsim.models.shape import Quantization
from tests.hwsim.models.configs import GEMMA3, LLAMA


def groups(*weights, **others):
    listed = {f"group_{n}": {"weights": it} for n, it in enumerate(weights)}
    return {"quant_method": "compressed-tensors", "config_groups": listed, **others}


FP8, FP4 = {"num_bits": 8, "type": "float"}, {"num_bits": 4, "type": "float", "group_size": 16}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"quant_method": "fp8", "weight_block_size": [128, 128]}, ("fp8", 128)),
        ({"quant_method": "fbgemm_fp8"}, ("fp8",)),
        ({"quant_method": "awq", "bits": 4, "group_size": 128}, ("int4", 128)),
        ({"quant_method": "gptq", "bits": 8, "group_size": -1}, ("int8",)),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, ("int4",)),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, ("nvfp4",)),
        (
            {"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]},
            ("mxfp4", 1, True),
        ),
        (groups(FP8 | {"block_structure": [128, 128]}), ("fp8", 128)),
        (
            groups({"num_bits": 4, "group_size": 32}, ignore=["re:.*self_attn.*"]),
            ("int4", 32, True),
        ),
        (groups(FP8, FP4), ("nvfp4", 1, True)),
        (
            {"quantized_layers": {"a": {"quant_algo": "FP8"}, "b": {"quant_algo": "NVFP4"}}},
            ("nvfp4", 1, True),
        ),
    ],
)
def test_the_stored_format_is_read(settings, expected):
    shape = read_shape(LLAMA | {"quantization_config": settings}, "m")
    assert shape.quantization == Quantization(*expected)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"quant_method": "aqlm"}, "'aqlm', whose weights' size is unknown"),
        ({"quant_method": "fp8", "weight_block_size": [0, 128]}, "weight_block_size is 0"),
        ("fp8", "must be a mapping"),
    ],
)
def test_an_unknown_format_is_refused(settings, words):
    with pytest.raises(InvalidInput, match=words):
        read_shape(LLAMA | {"quantization_config": settings}, "m")


@pytest.mark.parametrize(
    ("rope", "tokens"),
    [
        (None, 40_960),
        ({"type": "yarn", "factor": 4, "original_max_position_embeddings": 32_768}, 131_072),
        ({"rope_type": "yarn", "factor": 10, "original_max_position_embeddings": 4096}, 40_960),
        ({"rope_type": "llama3", "factor": 8}, 40_960),
        ({"type": "linear", "factor": 2.0}, 81_920),
    ],
)
def test_the_context_counts_rope_scaling_once(rope, tokens):
    fields = LLAMA | {"max_position_embeddings": 40_960, "rope_scaling": rope}
    assert read_shape(fields, "m").context_tokens == tokens


def test_gemma_states_its_context_as_already_scaled():
    scaled = {"max_position_embeddings": 131_072, "rope_scaling": {"type": "linear", "factor": 8}}
    fields = GEMMA3 | {"text_config": GEMMA3["text_config"] | scaled}
    assert read_shape(fields, "m").context_tokens == 131_072
