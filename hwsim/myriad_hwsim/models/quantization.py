"""Reads how a checkpoint stores its weights, from the `quantization_config` of its config."""

import math
from collections.abc import Mapping

from myriad_hwsim.models.fields import Fields
from myriad_hwsim.models.shape import Quantization

# What a method's or an algorithm's name may hold, narrowest format first.
_NAMES = {
    "nvfp4": "nvfp4",
    "mxfp4": "mxfp4",
    "fp4": "fp4",
    "int4": "int4",
    "w4a": "int4",
    "mxfp8": "mxfp8",
    "fp8": "fp8",
    "int8": "int8",
    "w8a": "int8",
    "eetq": "int8",
}
_NARROWEST_FIRST = list(_NAMES.values())
_SKIPPED_FIELDS = ("modules_to_not_convert", "exclude_modules")
_ATTENTION_NAMES = ("self_attn", "self_attn*", "self_attn.*", ".attn.*")


def read_quantization(settings: Fields) -> Quantization:
    """Where layers differ, the narrowest format is the MLPs', and attention counts as 16-bit."""
    groups = [
        weights
        for group in _sections(settings, "config_groups")
        if (weights := group.section("weights"))
    ]
    named = [settings, *_sections(settings, "quantized_layers")]
    formats = set(map(_format_by_bits, groups)) or set(map(_format_by_name, named))
    formats = formats - {None} or {_format_by_bits(settings)} - {None}
    if not formats:
        method = settings.raw("quant_method") or settings.raw("quant_algo")
        raise settings.invalid(
            f"its quantization_config has the method {method!r:.40}, whose weights' size is "
            "unknown. Remove that section, and give the job a precision."
        )
    precision = next(name for name in _NARROWEST_FIRST if name in formats)
    skipped = (str(it) for name in _SKIPPED_FIELDS for it in settings.items(name))
    return Quantization(
        precision,
        block=math.lcm(*(_block(it, precision) for it in (settings, *groups))),
        wide_attention=len(formats) > 1 or any(it.endswith(_ATTENTION_NAMES) for it in skipped),
    )


def _sections(fields: Fields, name: str) -> list[Fields]:
    if not (listed := fields.section(name)):
        return []
    return [Fields(it, fields.model) for it in listed.values() if isinstance(it, Mapping)]


def _format_by_name(fields: Fields) -> str | None:
    label = f"{fields.raw('quant_algo')} {fields.raw('quant_method')}".lower()
    return next((precision for name, precision in _NAMES.items() if name in label), None)


def _format_by_bits(fields: Fields) -> str | None:
    loaded = 4 * fields.flag("load_in_4bit", False) or 8 * fields.flag("load_in_8bit", False)
    if not 0 < (bits := fields.count("num_bits", loaded)) <= 8:
        return None
    if fields.raw("type") != "float":
        return "int4" if bits <= 4 else "int8"
    is_microscaled = fields.raw("group_size") == 32
    if bits <= 4:
        return "mxfp4" if is_microscaled else "nvfp4"
    return "mxfp8" if is_microscaled else "fp8"


def _block(fields: Fields, precision: str) -> int:
    """Engines pad the small groups of the 4-bit float formats, but no others."""
    if precision.startswith("int"):
        return max(1, fields.count("group_size", 1, minimum=-1))
    return math.lcm(*fields.counts("weight_block_size"))
