import pytest

from myriad.errors import InvalidInput
from myriad_hwsim.models import builtin_config, builtin_names, builtin_shape


@pytest.mark.parametrize(
    ("name", "total", "active"),
    [
        ("gpt3-175b", 175e9, 175e9),
        ("llama3-8b", 8.03e9, 8.03e9),
        ("llama3-405b", 405e9, 405e9),
        ("nemotron4-15b", 15.6e9, 15.6e9),
        ("qwen3-32b", 32.8e9, 32.8e9),
        ("qwen3-235b-a22b", 235e9, 22e9),
        ("mixtral-8x7b", 46.7e9, 12.9e9),
        ("deepseek-v3", 671e9, 37e9),
        ("ernie-4.5-300b-a47b", 300e9, 47e9),
    ],
)
def test_builtin_counts_match_the_published_ones(name, total, active):
    shape = builtin_shape(name)
    assert shape.parameters == pytest.approx(total, rel=0.005)
    assert shape.active_parameters == pytest.approx(active, rel=0.02)


def test_gpt_oss_publishes_its_active_count_without_the_embedding():
    shape = builtin_shape("gpt-oss-120b")
    assert shape.parameters == pytest.approx(116.8e9, rel=0.001)
    assert shape.active_parameters - shape.head_parameters == pytest.approx(5.13e9, rel=0.001)


def test_every_builtin_has_a_shape():
    assert all(builtin_shape(name).parameters > 1e8 for name in builtin_names())


@pytest.mark.parametrize("name", ["llama3-70", "../fit"])
def test_an_unknown_name_gets_a_suggestion(name):
    with pytest.raises(InvalidInput, match="llama3-70b"):
        builtin_config(name)


def test_kv_cache_by_kind_of_attention():
    sizes = {
        builtin_shape(name).attention_kind: builtin_shape(name).kv_bytes(1)
        for name in ("llama2-7b", "llama3-70b", "deepseek-v3")
    }
    assert sizes == {"mha": 512 * 1024, "gqa": 320 * 1024, "mla": 61 * 576 * 2}


def test_a_window_caps_the_cache_and_the_attention():
    shape = builtin_shape("mistral-7b")
    assert shape.kv_bytes(100_000) == shape.kv_bytes(4096) == 4096 * shape.kv_bytes(1)
    exact = sum(shape.keys_attended(position) for position in range(10_000)) / 10_000
    assert shape.mean_keys_attended(10_000) == pytest.approx(exact, rel=1e-3)
