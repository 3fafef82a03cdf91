"""The shapes that can be named without a config: one file each in `builtin/`."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from myriad.errors import InvalidInput, suggest
from myriad_hwsim.models.config import read_shape
from myriad_hwsim.models.shape import ModelShape

_FOLDER = Path(__file__).parent / "builtin"


@cache
def builtin_names() -> tuple[str, ...]:
    """The models that `builtin_shape` knows."""
    return tuple(sorted(path.stem for path in _FOLDER.glob("*.json")))


def builtin_config(name: str) -> dict[str, Any]:
    """The config of a built-in shape, in Hugging Face's field names."""
    names = builtin_names()
    if name.lower() not in names:
        raise InvalidInput(
            f"There is no built-in model {name!r:.100}. {suggest(name, names)}", "UNKNOWN_MODEL"
        )
    config: dict[str, Any] = json.loads((_FOLDER / f"{name.lower()}.json").read_bytes())
    return config


@cache
def builtin_shape(name: str) -> ModelShape:
    """The shape of a built-in model, such as `llama3-70b`."""
    return read_shape(builtin_config(name), name.lower())
