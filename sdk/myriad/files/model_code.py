"""Whether a model's configs ask for code of its own, which Myriad never runs."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any

_CODE_FIELDS = ("custom_pipelines", "megatron_config")
_CLASS_FIELDS = (
    "tokenizer_class",
    "processor_class",
    "image_processor_type",
    "video_processor_type",
    "feature_extractor_type",
)


def code_field(config: Any) -> str | None:
    """The field that asks for it, at any depth."""
    waiting = [config]
    while waiting:
        if not isinstance(part := waiting.pop(), dict):
            continue
        for key, value in part.items():
            # transformers downloads and runs an implementation that is named like `org/kernel`.
            if (value and key in _CODE_FIELDS) or ("_implementation" in key and "/" in str(value)):
                return str(key)
        if part.get("auto_map") and not _is_built_in(part):
            return "auto_map"
        waiting += part.values()
    return None


def _is_built_in(config: dict[str, Any]) -> bool:
    """Models keep their `auto_map` after transformers gains their classes, and it is then unused.

    The classes count as well as the type: a model that changes BERT may still call itself `bert`.
    """
    listed, model_type = config.get("architectures"), config.get("model_type")
    classes = [*(listed if isinstance(listed, list) else ()), *map(config.get, _CLASS_FIELDS)]
    if not (model_type or any(classes)):
        return False
    # The SDK does not need transformers. The server checks again, and its loader runs no code.
    if not find_spec("transformers"):
        return True
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    known = set(map(_plain, import_module("transformers").__all__))
    known_types = import_module("transformers.models.auto.auto_mappings").CONFIG_MAPPING_NAMES
    if not all(_plain(name) in known for name in classes if name):
        return False
    return str(model_type) in known_types if model_type else not listed


def _plain(class_name: object) -> str:
    return str(class_name).removesuffix("Fast").replace("_", "").lower()
