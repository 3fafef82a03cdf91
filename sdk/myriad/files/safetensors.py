"""The header of a safetensors file, checked without loading a tensor."""

import math
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from myriad.errors import InvalidInput

Shapes = dict[str, tuple[int, ...]]

_LARGEST_HEADER_BYTES = 16_000_000
_BITS = {
    **dict.fromkeys(("BOOL", "U8", "I8", "F8_E5M2", "F8_E4M3", "F8_E8M0"), 8),
    **dict.fromkeys(("U16", "I16", "F16", "BF16"), 16),
    **dict.fromkeys(("U32", "I32", "F32"), 32),
    **dict.fromkeys(("U64", "I64", "F64"), 64),
}
_OTHER_FORMATS = {
    b"PK\x03\x04": "it is a pickle archive from torch.save, which can run code",
    b"version https://git-lfs": "it is a Git LFS pointer. Run `git lfs pull` in its folder",
    b"GGUF": "it is GGUF",
}


def read_shapes(path: Path, name: str) -> Shapes:
    """Each tensor's shape. The tensors must fill the file exactly. Errors call it `name`."""
    with path.open("rb") as file:
        start = file.read(32)
        length = int.from_bytes(start[:8], "little")
        data_bytes = path.stat().st_size - 8 - length
        if start[8:9] != b"{" or length > _LARGEST_HEADER_BYTES:
            known = (why for mark, why in _OTHER_FORMATS.items() if start.startswith(mark))
            raise _refusal(name, next(known, "it does not start with a header"))
        file.seek(8)
        raw = file.read(length)
    try:
        shapes, expected_bytes = _layout(from_json(raw, allow_inf_nan=False))
    except (ValueError, TypeError, LookupError, AttributeError):
        raise _refusal(name, "its header is damaged") from None
    if expected_bytes != data_bytes:
        sizes = f"its header describes {expected_bytes:,} bytes, and {data_bytes:,} follow"
        raise _refusal(name, f"{sizes}. Copy it again")
    return shapes


def _layout(header: Any) -> tuple[Shapes, int]:
    metadata = header.pop("__metadata__", None)
    if metadata is not None and not all(isinstance(text, str) for text in metadata.values()):
        raise ValueError
    shapes, end = {}, 0
    for name, tensor in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        shape = shapes[name] = tuple(tensor["shape"])
        numbers = tensor["shape"] + tensor["data_offsets"]
        if len(shape) > 16 or not all(type(n) is int and 0 <= n < 2**63 for n in numbers):
            raise ValueError
        start, end = end, end + math.prod(shape) * _BITS[tensor["dtype"]] // 8
        if tensor["data_offsets"] != [start, end]:
            raise ValueError
    return shapes, end


def _refusal(name: str, why: str) -> InvalidInput:
    return InvalidInput(f"{name} is not a valid safetensors file: {why}.", "NOT_SAFETENSORS")
