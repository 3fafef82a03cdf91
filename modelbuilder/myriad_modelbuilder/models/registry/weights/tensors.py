"""The tensors of safetensors files, read in blocks of rows, so that memory stays small."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGMLQuantizationType, quants
from numpy.typing import NDArray

from myriad.errors import InvalidInput

Floats = NDArray[np.float32]

_BLOCK_VALUES = 2**22
_FLOAT_TYPES = ("F32", "F16", "BF16")


@dataclass(frozen=True, slots=True)
class Tensor:
    name: str
    path: Path
    dtype: str
    shape: tuple[int, ...]
    start_byte: int
    size_bytes: int

    def blocks(self, multiple: int = 1) -> Iterator[slice]:
        """Runs of rows that cover it. Each has a `multiple` of rows."""
        rows = max(_BLOCK_VALUES // (math.prod(self.shape[1:]) * multiple or 1), 1) * multiple
        return (slice(at, min(at + rows, self.shape[0])) for at in range(0, self.shape[0], rows))

    def read(self, rows: slice | None = None) -> Floats:
        if self.dtype not in _FLOAT_TYPES or not self.shape or not self.size_bytes:
            raise InvalidInput(
                f"{self.name[:100]} is {self.dtype}, and only whole 16- or 32-bit floats can be "
                "rewritten. Use a model that is not quantised.",
                "UNSUPPORTED_MODEL",
            )
        rows, row_bytes = rows or slice(0, self.shape[0]), self.size_bytes // self.shape[0]
        offset, count = rows.start * row_bytes, (rows.stop - rows.start) * row_bytes
        raw = np.fromfile(self.path, np.uint8, count, offset=self.start_byte + offset)
        values = quants.dequantize(raw, GGMLQuantizationType[self.dtype])
        return values.reshape(-1, *self.shape[1:])


def encoded(values: Floats, dtype: str) -> NDArray[Any]:
    """Rounded to the nearest number of that type."""
    return quants.quantize(np.ascontiguousarray(values, np.float32), GGMLQuantizationType[dtype])


def tensors_in(path: Path) -> dict[str, Tensor]:
    """The registry has checked the header already."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_byte = file.tell()
    header.pop("__metadata__", None)
    found = {}
    for name, entry in header.items():
        start, end = entry["data_offsets"]
        shape = tuple(entry["shape"])
        found[name] = Tensor(name, path, entry["dtype"], shape, data_byte + start, end - start)
    return found


def weights_of(folder: Path) -> dict[str, Tensor]:
    """From the files that transformers would load, in a folder that may hold others too."""
    config = json.loads((folder / "config.json").read_bytes())
    single = (folder / "model.safetensors").exists()
    usual = "model.safetensors" if single else "model.safetensors.index.json"
    path = folder / (config.get("transformers_weights") or usual)
    if path.suffix != ".json":
        return tensors_in(path)
    shards = sorted(set(json.loads(path.read_bytes())["weight_map"].values()))
    return {name: tensor for shard in shards for name, tensor in tensors_in(folder / shard).items()}


def interleaved(values: Floats, head_rows: int | None) -> Floats:
    """transformers rotates a head's two halves together, and llama.cpp's Llama its neighbours."""
    if not head_rows:
        return values
    halves = values.reshape(-1, 2, head_rows // 2, *values.shape[1:])
    return halves.swapaxes(1, 2).reshape(values.shape)
