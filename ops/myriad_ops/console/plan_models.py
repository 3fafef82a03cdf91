"""The models that the `plan` form may name. A name is never taken for a path or a hub id."""

import json
from typing import Any

from myriad.errors import InvalidInput, NotFound, suggest
from myriad.specs.jobs import ModelSource
from myriad.v1 import registry_pb2 as pb
from myriad_hwsim.models import builtin_names
from myriad_kernel.access import Caller

_LARGEST_CONFIG_BYTES = 2**18


async def find_model(registry: Any, name: str, caller: Caller) -> ModelSource:
    """A built-in shape, or the config of a model in the caller's own registry."""
    if name.lower() in builtin_names():
        return ModelSource(name=name)
    try:
        version = await registry.GetModel(pb.VersionRequest(reference=name), caller)
    except (NotFound, InvalidInput):
        raise InvalidInput(
            f"model: {name!r} is neither built in nor registered. {suggest(name, builtin_names())}",
            "UNKNOWN_MODEL",
        ) from None
    if version.base:
        version = await registry.GetModel(pb.VersionRequest(reference=version.base), caller)
    file = next((file for file in version.files if file.path == "config.json"), None)
    if file is None or file.size_bytes > _LARGEST_CONFIG_BYTES:
        raise InvalidInput(f"model: {name} has no config.json to plan with.", "UNKNOWN_MODEL")
    chunk = await registry.DownloadChunk(pb.DownloadChunkRequest(digest=file.digest), caller)
    return ModelSource(name=name, config=json.loads(chunk.data))
