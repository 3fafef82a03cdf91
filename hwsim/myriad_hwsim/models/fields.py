"""Checked access to a config's fields, under whichever name its family gives them."""

from collections.abc import Mapping
from typing import Any

from myriad.errors import InvalidInput

_OTHER_NAMES = {
    "hidden_size": ("n_embd", "n_embed", "d_model"),
    "num_hidden_layers": ("n_layer", "n_layers", "num_layers"),
    "num_attention_heads": ("n_head", "n_heads", "num_heads"),
    "num_key_value_heads": ("kv_n_heads",),
    "head_dim": ("kv_channels", "attention_head_dim"),
    "intermediate_size": ("n_inner", "ffn_dim", "ffn_hidden_size", "block_ff_dim"),
    "max_position_embeddings": ("n_positions", "max_seq_len", "model_max_length"),
    "sliding_window": ("window_size", "attention_chunk_size"),
    "num_experts": ("num_local_experts", "n_routed_experts", "moe_num_experts"),
    "num_experts_per_tok": ("experts_per_token", "num_experts_per_token", "moe_k"),
    "n_shared_experts": ("moe_num_shared_experts", "num_shared_experts"),
    "shared_expert_intermediate_size": (
        "moe_shared_expert_intermediate_size",
        "shared_intermediate_size",
    ),
    "moe_latent_size": ("routed_expert_hidden_size",),
    "num_nextn_predict_layers": ("mtp_num_hidden_layers",),
    "moe_layer_start_index": ("first_k_dense_replace",),
    "moe_layer_interval": ("moe_layer_freq", "expert_layer_period"),
    "decoder_sparse_step": ("interleave_moe_layer_step",),
    "depth": ("num_hidden_layers",),
    "full_attention_interval": ("attn_layer_period",),
    "attn_layer_indices": ("full_attn_idxs", "full_attn_layers"),
    "mamba_n_heads": ("mamba_num_heads",),
    "mamba_n_groups": ("n_groups",),
    "mamba_d_state": ("ssm_state_size",),
    "rope_scaling": ("rope_parameters",),
    "rope_type": ("type",),
    "num_bits": ("bits", "w_bit", "nbits"),
    "group_size": ("q_group_size",),
    "weight_block_size": ("block_structure",),
    "modules_to_not_convert": ("ignore", "ignored_layers", "exclude_modules"),
}
# Far above any published model, and low enough that every product stays a sane float.
_LIMITS = {
    "num_hidden_layers": 4096,
    "num_attention_heads": 16_384,
    "num_experts": 65_536,
    "num_nextn_predict_layers": 64,
    "vocab_size": 2**24,
    "max_position_embeddings": 2**31,
    "original_max_position_embeddings": 2**31,
    "sliding_window": 2**31,
}
_DEFAULT_LIMIT = 2**21


class Fields:
    """A config in which null means the same as absent."""

    def __init__(self, values: Mapping[str, Any], model: str) -> None:
        self._values = {key: value for key, value in values.items() if value is not None}
        self.model = model

    def with_defaults(self, defaults: Mapping[str, Any]) -> "Fields":
        missing = {name: value for name, value in defaults.items() if not self.has(name)}
        return Fields({**self._values, **missing}, self.model)

    def invalid(self, problem: str, reason: str = "INVALID_MODEL_CONFIG") -> InvalidInput:
        return InvalidInput(f"Model {self.model!r}: {problem}", reason)

    def has(self, name: str) -> bool:
        return self._spelling(name) in self._values

    def raw(self, name: str) -> Any:
        return self._values.get(self._spelling(name))

    def values(self) -> list[Any]:
        return list(self._values.values())

    def section(self, name: str) -> "Fields | None":
        value = self.raw(name)
        if value is not None and not isinstance(value, Mapping):
            raise self._wrong(name, value, "a mapping of fields")
        return Fields(value, self.model) if value else None

    def flag(self, name: str, default: bool) -> bool:
        value = self._values.get(name, default)
        if not isinstance(value, bool):
            raise self._wrong(name, value, "true or false")
        return value

    def items(self, name: str) -> list[Any]:
        value = self._values.get(self._spelling(name), [])
        if not isinstance(value, list | tuple):
            raise self._wrong(name, value, "a list")
        return list(value)

    def count(self, name: str, default: int | None = None, minimum: int = 1) -> int:
        """A whole number. Where a multimodal config lists one for each modality, the text's."""
        if counts := self.counts(name, minimum):
            return counts[0]
        if default is None:
            others = " or ".join(_OTHER_NAMES.get(name, ()))
            also = f" (also called {others})" if others else ""
            raise self.invalid(f"its config lacks {name}{also}. Add that field.")
        return default

    def counts(self, name: str, minimum: int = 1) -> list[int]:
        if (value := self.raw(name)) is None:
            return []
        listed = value if isinstance(value, list | tuple) else [value]
        if len(listed) > 1 and not name.startswith(("moe_", "num_experts", "weight_block")):
            raise self._wrong(name, value, "one number, the same for every layer")
        limit = _LIMITS.get(name, _DEFAULT_LIMIT)
        listed = [float(n) if isinstance(n, str) and n.isdecimal() else n for n in listed]
        for number in listed:
            numeric = isinstance(number, int | float) and not isinstance(number, bool)
            if not (numeric and minimum <= number <= limit and number == int(number)):
                raise self._wrong(name, number, f"a whole number from {minimum} to {limit:,}")
        return [int(number) for number in listed]

    def ratio(self, name: str, default: float, most: int = 64) -> float:
        value = self._values.get(name, default)
        if type(value) not in (int, float) or not 0.1 <= value <= most:
            raise self._wrong(name, value, f"a number from 0.1 to {most:,}")
        return float(value)

    def _spelling(self, name: str) -> str:
        spellings = (name, *_OTHER_NAMES.get(name, ()))
        return next((spelling for spelling in spellings if spelling in self._values), name)

    def _wrong(self, name: str, value: object, wanted: str) -> InvalidInput:
        return self.invalid(f"{self._spelling(name)} is {value!r:.40}, but must be {wanted}.")
