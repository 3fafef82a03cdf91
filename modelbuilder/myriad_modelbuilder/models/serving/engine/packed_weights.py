"""Lays a linear layer's weights out once, for the processor, without changing any of them.

A step of a few rows spends its time fetching weights from memory. A plain product also rearranges
them on every call.
"""

from collections.abc import Callable
from typing import Any

import torch

Product = Callable[[Any], Any]

# oneDNN picks a layout for this many rows. It is as quick as the plain one for a long prompt.
_USUAL_ROWS = 8
_FP16_TOP_EXPONENT = 15


def packed(weight: Any, bias: Any) -> Product | None:
    """What `linear(inputs, weight, bias)` computes, or None if this machine has no quicker way."""
    if weight.device.type != "cpu":
        return None
    return _in_half_the_bytes(weight, bias) or _blocked(weight, bias)


def _in_half_the_bytes(weight: Any, bias: Any) -> Product | None:
    """Most models are published in 16 bits, so half of each fp32 weight is zeros.

    FBGEMM keeps weights as fp16 and computes in fp32. Scaled by a power of two, a row of bf16 fits
    fp16's range. A layer takes this path only if every weight comes back bit for bit.
    """
    if torch.backends.quantized.engine not in ("x86", "fbgemm"):
        return None
    exponents = weight.abs().amax(1).frexp().exponent - _FP16_TOP_EXPONENT
    scales = torch.ldexp(weight.new_ones(len(weight)), exponents)
    scaled = (weight / scales[:, None]).half().float()
    if not torch.equal(scaled * scales[:, None], weight):
        return None
    stored = torch.ops.quantized.linear_prepack_fp16(scaled.contiguous(), None)
    linear = torch.ops.quantized.linear_dynamic_fp16.op
    if bias is None:
        return lambda inputs: linear(inputs, stored).mul_(scales)
    return lambda inputs: torch.addcmul(bias, linear(inputs, stored), scales)


def _blocked(weight: Any, bias: Any) -> Product | None:
    if not torch.backends.mkldnn.is_available():
        return None
    stored = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _USUAL_ROWS)
    linear = torch.ops.mkldnn._linear_pointwise.default
    return lambda inputs: linear(inputs, stored, bias, "none", [], "")
