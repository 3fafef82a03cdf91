"""Reads a model's shape from its Hugging Face `config.json`, as published."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from myriad.errors import InvalidInput, suggest
from myriad_hwsim.models.families import FAMILIES, REFUSED, Family
from myriad_hwsim.models.fields import Fields
from myriad_hwsim.models.quantization import read_quantization
from myriad_hwsim.models.recurrent import RECURRENT_LAYER_TYPES, block_pattern, read_recurrent
from myriad_hwsim.models.shape import Experts, LatentAttention, ModelShape, SparseAttention

_UNSUPPORTED = "UNSUPPORTED_ARCHITECTURE"
_NESTED_SECTIONS = ("text_config", "llm_config", "language_config")
_STATE_SPACE_FIELDS = ("ssm_cfg", "state_size", "mamba_d_state", "hybrid_override_pattern")
_WINDOW_LAYER_TYPES = ("sliding_attention", "chunked_attention")
_FULL_LAYER_TYPES = (
    "full_attention",
    "attention",
    "indexed_attention",
    "deepseek_sparse_attention",
)


def read_shape(config: Mapping[str, Any], name: str) -> ModelShape:
    """The shape that `config` describes, or `InvalidInput` naming what cannot be modelled."""
    if not isinstance(config, Mapping):
        raise InvalidInput(f"Model {name!r}: its config must be a JSON object of fields.")
    outer = Fields(config, name)
    fields, family = _language_model(outer)
    pattern = block_pattern(fields) if family.lists_blocks else ""
    layers = pattern.count("-") + pattern.count("E") or fields.count("num_hidden_layers")
    hidden, heads = fields.count("hidden_size"), fields.count("num_attention_heads")
    latent = _latent_attention(fields)
    head_dim, value_dim = _head_sizes(fields, hidden, heads, latent)
    window, window_layers = (0, 0) if family.mixer else _sliding_window(fields, family, layers)
    gated_mlp = fields.flag("gated_mlp", family.gated_mlp)
    experts = _experts(fields, family, layers, pattern)
    quantized = outer.section("quantization_config") or fields.section("quantization_config")
    positions = fields.count("max_position_embeddings", 0) if family.learned_positions else 0
    shape = ModelShape(
        name=name,
        layers=layers,
        hidden=hidden,
        heads=heads,
        kv_heads=heads if latent else _kv_heads(fields, heads),
        head_dim=head_dim,
        value_dim=value_dim,
        mlp_width=0 if experts and experts.layers == layers else _mlp_width(fields, gated_mlp),
        gated_mlp=gated_mlp,
        vocab=fields.count("vocab_size"),
        tied_embeddings=fields.flag(
            "tie_word_embeddings", outer.flag("tie_word_embeddings", family.tied_embeddings)
        ),
        latent=latent,
        experts=experts,
        window=window,
        window_layers=window_layers,
        prediction_layers=fields.count("num_nextn_predict_layers", 0, minimum=0),
        learned_positions=positions,
        gated_attention=family.gated_attention,
        recurrent=read_recurrent(fields, family.mixer, layers, pattern) if family.mixer else None,
        sparse=_sparse_attention(fields, layers, latent),
        quantization=read_quantization(quantized) if quantized else None,
        wide_attention=family.wide_attention,
        fp4_format=family.fp4_format,
        context_tokens=_context_tokens(fields),
    )
    return replace(
        shape,
        layer_vector_parameters=_vector_parameters(shape, family),
        vision_parameters=_vision_tower(outer) + _vision_experts(fields, shape),
    )


def _language_model(outer: Fields) -> tuple[Fields, Family]:
    """The part of the config that describes the text model, with its family's defaults."""
    nested = next(filter(None, map(outer.section, _NESTED_SECTIONS)), None)
    fields = nested or outer
    model_type = str(fields.raw("model_type") or outer.raw("model_type") or "")[:100].lower()
    _refuse_other_architectures(outer, fields, model_type)
    family = FAMILIES.get(model_type) or (Family() if fields.has("gated_mlp") else None)
    if family is None:
        named = f"model_type {model_type!r} is unknown" if model_type else "it has no model_type"
        raise fields.invalid(
            f"{named}, so its architecture would be a guess. If it is a standard decoder-only "
            'transformer, add "gated_mlp": true or false to the config. '
            + suggest(model_type, FAMILIES),
            _UNSUPPORTED,
        )
    if attention := fields.section("attn_config"):
        multi_query = attention.raw("attn_type") == "multiquery_attention"
        grouped = attention.raw("attn_type") == "grouped_query_attention"
        kv_heads = attention.raw("kv_n_heads") if grouped else None
        fields = fields.with_defaults({"multi_query": multi_query, "kv_n_heads": kv_heads})
    fields = fields.with_defaults(family.defaults)
    return fields.with_defaults(family.nested_defaults) if nested else fields, family


def _refuse_other_architectures(outer: Fields, fields: Fields, model_type: str) -> None:
    layer_types = fields.items("layer_types")
    is_hybrid = model_type in FAMILIES and FAMILIES[model_type].mixer
    known = _FULL_LAYER_TYPES + (RECURRENT_LAYER_TYPES if is_hybrid else _WINDOW_LAYER_TYPES)
    strange = [kind for kind in layer_types if kind not in known]
    if model_type in REFUSED:
        kind = REFUSED[model_type]
    elif outer.flag("is_encoder_decoder", False):
        kind = "an encoder-decoder model"
    elif not is_hybrid and any(map(fields.has, _STATE_SPACE_FIELDS)):
        kind = "a model with state-space layers"
    elif strange:
        kind = f"a model with {strange[0]!r:.40} layers"
    else:
        return
    raise fields.invalid(
        f"{model_type or 'it'} is {kind}, which Myriad cannot model. "
        "Only decoder-only transformers, and the hybrids that it knows, can be estimated.",
        _UNSUPPORTED,
    )


def _latent_attention(fields: Fields) -> LatentAttention | None:
    if not fields.has("kv_lora_rank"):
        return None
    return LatentAttention(
        query_rank=fields.count("q_lora_rank", 0, minimum=0),
        kv_rank=fields.count("kv_lora_rank"),
        rope_dim=fields.count("qk_rope_head_dim", minimum=0),
    )


def _sparse_attention(
    fields: Fields, layers: int, latent: LatentAttention | None
) -> SparseAttention | None:
    if not fields.has("index_topk"):
        return None
    hidden = fields.count("hidden_size")
    heads, head_dim = fields.count("index_n_heads"), fields.count("index_head_dim")
    query_rank = (latent.query_rank if latent else 0) or hidden
    return SparseAttention(
        top_k=fields.count("index_topk"),
        layers=layers - fields.items("indexer_types")[:layers].count("shared"),
        heads=heads,
        head_dim=head_dim,
        parameters=query_rank * heads * head_dim + hidden * (head_dim + heads),
    )


def _context_tokens(fields: Fields) -> int:
    """Rope scaling may stretch the positions that a config states, or be counted in them."""
    positions = fields.count("max_position_embeddings", 0, minimum=0)
    rope = fields.section("rope_scaling")
    if not (positions and rope) or fields.flag("positions_are_scaled", False):
        return positions
    if rope.raw("rope_type") not in ("yarn", "linear", "dynamic"):
        return positions
    original = rope.count("original_max_position_embeddings", positions)
    return max(positions, int(original * rope.ratio("factor", 1, most=2**20)))


def _head_sizes(
    fields: Fields, hidden: int, heads: int, latent: LatentAttention | None
) -> tuple[int, int]:
    if latent:
        return fields.count("qk_nope_head_dim") + latent.rope_dim, fields.count("v_head_dim")
    if hidden % heads and not fields.has("head_dim"):
        raise fields.invalid(
            f"its hidden size of {hidden} does not divide into {heads} heads. "
            "Correct one of them, or give head_dim."
        )
    head_dim = fields.count("head_dim", hidden // heads)
    return head_dim, fields.count("v_head_dim", head_dim)


def _kv_heads(fields: Fields, heads: int) -> int:
    kv_heads = fields.count(
        "num_key_value_heads", 1 if fields.flag("multi_query", False) else heads
    )
    if heads % kv_heads:
        raise fields.invalid(
            f"num_key_value_heads is {kv_heads}, but must divide its {heads} attention heads."
        )
    return kv_heads


def _mlp_width(fields: Fields, gated_mlp: bool) -> int:
    if fields.has("intermediate_size_mlp"):
        return fields.count("intermediate_size_mlp")
    # Only the GPT tradition has a customary width; a gated MLP's is anyone's choice.
    customary = round(fields.count("hidden_size") * fields.ratio("expansion_ratio", 4))
    width = fields.count("intermediate_size", None if gated_mlp else customary)
    if fields.flag("block_auto_adjust_ff_dim", False):
        unit = fields.count("block_multiple_of", 256)
        return unit * -(-int(2 * width // 3 * fields.ratio("block_ffn_dim_multiplier", 1)) // unit)
    return width


def _sliding_window(fields: Fields, family: Family, layers: int) -> tuple[int, int]:
    """The window in tokens and the number of layers that use it; zeros when none does."""
    if not fields.flag("use_sliding_window", True):
        return 0, 0
    window = fields.count("sliding_window", 0, minimum=0)
    if layer_types := fields.items("layer_types"):
        windowed = sum(kind in _WINDOW_LAYER_TYPES for kind in layer_types[:layers])
    elif every := fields.count("sliding_window_pattern", family.full_attention_every):
        windowed = layers - layers // every
    else:
        windowed = max(0, layers - fields.count("max_window_layers", 0, minimum=0))
    return (window, windowed) if window and windowed else (0, 0)


def _experts(fields: Fields, family: Family, layers: int, pattern: str) -> Experts | None:
    # A count under a name that we do not know must not make the model a dense one.
    has_experts = family.has_experts or fields.count("num_experts_per_tok", 0, minimum=0) > 1
    count = fields.count("num_experts", None if has_experts else 0, minimum=0)
    if count <= 1:
        return None
    if not (expert_layers := pattern.count("E") if pattern else _expert_layers(fields, layers)):
        return None
    active = fields.count("num_experts_per_tok")
    if active > count:
        raise fields.invalid(f"each token visits {active} experts, but there are only {count}.")
    named_apart = fields.has("moe_intermediate_size")
    width = fields.count("moe_intermediate_size" if named_apart else "intermediate_size")
    shared = width * fields.count("n_shared_experts", 0, minimum=0)
    shared_width = fields.count("shared_expert_intermediate_size", shared, minimum=0)
    latent_size = fields.count("moe_latent_size", 0)
    return Experts(
        count, active, width, shared_width, expert_layers, latent_size, family.biased_experts
    )


def _expert_layers(fields: Fields, layers: int) -> int:
    if kinds := fields.items("mlp_layer_types"):
        return kinds[:layers].count("sparse")
    first = fields.count("moe_layer_start_index", 0, minimum=0)
    last = fields.count("moe_layer_end_index", -1, minimum=-1)
    period = fields.count("moe_layer_interval", 1) * fields.count("decoder_sparse_step", 1)
    dense = fields.items("mlp_only_layers")[:layers]
    candidates = range(first, layers if last < 0 else min(last + 1, layers))
    return sum((layer + 1) % period == 0 and layer not in dense for layer in candidates)


def _vector_parameters(shape: ModelShape, family: Family) -> int:
    norms = family.norms_per_layer * shape.hidden
    biases = {
        "qkv": shape.attention_matrices[0].outputs,
        "output": shape.hidden,
        "mlp": shape.mlp_width + shape.hidden,
        "norm": norms,
    }
    return norms + sum(biases[part] for part in family.biases)


def _vision_tower(outer: Fields) -> int:
    """The matrices of a ViT's blocks, which are nearly all of it; 0 where sizes are left out."""
    vision = outer.section("vision_config")
    if vision is None:
        return 0
    width = vision.count("embed_dim", 0) or vision.count("hidden_size", 0)
    mlp_width = vision.count("intermediate_size", round(width * vision.ratio("mlp_ratio", 4)))
    return vision.count("depth", 0) * (4 * width + 2 * mlp_width) * width


def _vision_experts(fields: Fields, shape: ModelShape) -> int:
    """Experts for image tokens alone, whose width ERNIE's VL models list after the text's."""
    widths = fields.counts("moe_intermediate_size")
    if shape.experts is None or len(widths) < 2:
        return 0
    count = fields.counts("num_experts", minimum=0)[-1]
    return shape.expert_layers * count * shape.mlp_parameters(widths[1])
