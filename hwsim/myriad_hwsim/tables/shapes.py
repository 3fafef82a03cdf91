"""Finds the shape that a table's `model` column names."""

from functools import lru_cache
from pathlib import Path

from myriad.errors import InvalidInput, suggest
from myriad.files.documents import read_document
from myriad_hwsim.models import ModelShape, builtin_names, builtin_shape, read_shape
from myriad_hwsim.tables.kind import Context


def shape_named(name: str, context: Context) -> ModelShape:
    """From `NAME.json` or `NAME/config.json` in the models folder, or else built in.

    The folder is the one that the user named, or `models/` beside the table.
    """
    folder = context.models or context.table.parent / "models"
    configs = _configs_in(folder, folder.stat().st_mtime_ns) if folder.is_dir() else {}
    if path := configs.get(name.lower()):
        return _shape_in(path, path.stat().st_mtime_ns, name)
    if name.lower() in builtin_names():
        return builtin_shape(name)
    raise InvalidInput(
        f"Model {name!r:.100} is neither built in nor a config in {folder}. "
        + suggest(name, [*configs, *builtin_names()]),
        "UNKNOWN_MODEL",
    )


@lru_cache(maxsize=16)
def _configs_in(folder: Path, modified_ns: int) -> dict[str, Path]:
    nested = {path.parent.name.lower(): path for path in folder.glob("*/config.json")}
    return nested | {path.stem.lower(): path for path in folder.glob("*.json") if path.is_file()}


@lru_cache(maxsize=256)
def _shape_in(path: Path, modified_ns: int, name: str) -> ModelShape:
    return read_shape(read_document(path).data, name)
