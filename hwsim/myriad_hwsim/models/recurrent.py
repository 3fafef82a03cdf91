"""Reads the layers of a hybrid model that keep a fixed state in place of a KV cache."""

import math
from collections.abc import Callable, Mapping

from myriad_hwsim.models.fields import Fields
from myriad_hwsim.models.shape import Recurrent

RECURRENT_LAYER_TYPES = ("linear_attention", "mamba", "conv")
# Nemotron-H lists mixers and MLPs as layers of their own, each by a letter or a word.
_BLOCKS = {"mamba": "M", "linear_attention": "M", "attention": "*", "full_attention": "*"}
_BLOCKS |= {"mlp": "-", "moe": "E"}


def block_pattern(fields: Fields) -> str:
    """A letter for each block: Mamba, attention, an MLP or experts."""
    words = fields.items("layers_block_type")
    pattern = fields.raw("hybrid_override_pattern") or "".join(
        _BLOCKS.get(str(word), "?") for word in words
    )
    if not isinstance(pattern, str) or set(pattern) - set("M*-E") or not set(pattern) & set("-E"):
        raise fields.invalid(
            "hybrid_override_pattern must have an M, *, - or E for each block, and some MLPs."
        )
    return pattern


def read_recurrent(fields: Fields, mixer: str, layers: int, pattern: str) -> Recurrent | None:
    if pattern:
        count, attending = pattern.count("M"), pattern.count("*")
    elif fields.flag("mixers_side_by_side", False):
        count = attending = layers
    else:
        attending = _attention_layers(fields, layers)
        count = layers - attending
    if not attending:
        raise fields.invalid("none of its layers has attention, which Myriad cannot model.")
    return Recurrent(count, attending, *_MIXERS[mixer](fields)) if count else None


def _attention_layers(fields: Fields, layers: int) -> int:
    if kinds := fields.items("layer_types"):
        return sum(kind not in RECURRENT_LAYER_TYPES for kind in kinds[:layers])
    if kinds := fields.items("attn_type_list"):
        return kinds[:layers].count(1)
    listed = fields.section("linear_attn_config") or fields
    if listed.has("attn_layer_indices"):
        return len(listed.items("attn_layer_indices")[:layers])
    period = fields.count("full_attention_interval")
    return len(range(fields.count("attn_layer_offset", period - 1, minimum=0), layers, period))


# One layer's heads, parameters and numbers of state.
_Sizes = tuple[int, int, int]


def _gated_delta(fields: Fields) -> _Sizes:
    key_heads, heads = fields.count("linear_num_key_heads"), fields.count("linear_num_value_heads")
    key_dim = fields.count("linear_key_head_dim")
    keys, values = key_heads * key_dim, heads * fields.count("linear_value_head_dim")
    width = 2 * keys + 3 * values + 2 * heads
    return key_heads, fields.count("hidden_size") * width, key_dim * values


def _kimi_delta(fields: Fields) -> _Sizes:
    if section := fields.section("linear_attn_config"):
        heads, head_dim = section.count("num_heads"), section.count("head_dim")
    else:
        heads, head_dim = fields.count("linear_num_heads"), fields.count("linear_head_dim")
    hidden, inner = fields.count("hidden_size"), heads * head_dim
    gates = 2 * head_dim * (hidden + inner) + hidden * heads
    return heads, 4 * hidden * inner + gates, inner * head_dim


def _lightning(fields: Fields) -> _Sizes:
    hidden, heads = fields.count("hidden_size"), fields.count("num_attention_heads")
    head_dim = fields.count("head_dim", hidden // heads)
    return heads, 5 * hidden * heads * head_dim, heads * head_dim**2


def _mamba2(fields: Fields) -> _Sizes:
    hidden, heads = fields.count("hidden_size"), fields.count("mamba_n_heads")
    inner = fields.count("mamba_d_ssm", hidden * fields.count("mamba_expand", 2))
    if fields.has("mamba_head_dim"):
        inner = heads * fields.count("mamba_head_dim")
    state = fields.count("mamba_d_state")
    width = 3 * inner + 2 * fields.count("mamba_n_groups", 1) * state + heads
    return heads, hidden * width, inner * state


def _mamba(fields: Fields) -> _Sizes:
    hidden, state = fields.count("hidden_size"), fields.count("mamba_d_state")
    inner = hidden * fields.count("mamba_expand", 2)
    is_auto = fields.raw("mamba_dt_rank") in (None, "auto")
    rank = math.ceil(hidden / 16) if is_auto else fields.count("mamba_dt_rank")
    return inner, inner * (3 * hidden + 2 * rank + 3 * state), inner * state


def _short_convolution(fields: Fields) -> _Sizes:
    hidden = fields.count("hidden_size")
    return hidden, 4 * hidden**2, hidden * fields.count("conv_L_cache", 3)


_MIXERS: Mapping[str, Callable[[Fields], _Sizes]] = {
    "gated delta": _gated_delta,
    "kimi delta": _kimi_delta,
    "lightning": _lightning,
    "mamba2": _mamba2,
    "mamba": _mamba,
    "short convolution": _short_convolution,
}
