"""Which files make up a model, and whether they are safe to load. Client and server both check."""

import math
import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from myriad.errors import InvalidInput
from myriad.files.safetensors import Shapes, read_shapes
from myriad.problems import parse_json
from myriad.registry import Task

ADAPTER_CONFIG = "adapter_config.json"

_LARGEST_CONFIG_BYTES = 8_000_000
_INDEX = "model.safetensors.index.json"
_SPECIAL_TOKENS = "special_tokens_map.json"
_ADAPTER_WEIGHTS = "adapter_model.safetensors"
# Only these names are stored. So no code, pickle or stray secret is, and no name leaves its folder.
_MODEL_FILE = re.compile(
    r"""
      (adapter_|generation_|tokenizer_|sentence_bert_|(video_)?(pre)?processor_)?config\.json
    | (adapter_)?model[\w.-]{0,80}\.safetensors | model\.safetensors\.index\.json
    | (tokenizer|vocab|special_tokens_map|added_tokens|chat_template)\.json | (vocab|merges)\.txt
    | \w[\w.-]{0,80}\.(model|tiktoken)
    | chat_template\.jinja | additional_chat_templates/\w{1,80}\.jinja
    | (modules|config_sentence_transformers)\.json | \d_\w{1,80}/(config\.json|model\.safetensors)
    | (LICEN[CS]E|NOTICE)(\.txt|\.md)?
    """,
    re.VERBOSE | re.ASCII,
)
_VOCABULARY = re.compile(r"tokenizer\.json|vocab\.(json|txt)|.*\.(model|tiktoken)")
_OTHER_WEIGHTS = (".bin", ".pt", ".pth", ".ckpt", ".pkl", ".h5", ".gguf", ".onnx", ".pdparams")
# Loaders pass these files' fields on as arguments, and open any that is given as a path.
_ARGUMENT_FILE = re.compile(
    r"(adapter|tokenizer|\w*processor)_config\.json|special_tokens_map\.json"
)
_PATH_FIELD = re.compile(r"(.*_)?(files?|path|dir|vocab|merges|inputs)")
# Published models often keep a path from their maker's disk in these, and loaders replace it.
_STALE_FIELDS = ("name_or_path", "_name_or_path", "base_model_name_or_path")
_STALE_TOKENIZER_FIELDS = ("tokenizer_file", "special_tokens_map_file", "added_tokens_file")
_CONTEXT_FIELDS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
_CODE_FIELDS = ("custom_pipelines", "megatron_config")
_CLASS_FIELDS = (
    "tokenizer_class",
    "processor_class",
    "image_processor_type",
    "video_processor_type",
    "feature_extractor_type",
)


@dataclass(frozen=True)
class ModelFacts:
    is_adapter: bool
    # None where the files do not tell.
    task: Task | None = None
    architecture: str | None = None
    context_tokens: int | None = None
    # What an adapter's config calls its base.
    base_name: str | None = None
    shapes: Shapes = field(default_factory=dict, repr=False)

    @property
    def parameters(self) -> int:
        return sum(map(math.prod, self.shapes.values()))


def is_model_file(name: str) -> bool:
    return bool(_MODEL_FILE.fullmatch(name))


def has_vocabulary(names: Iterable[str]) -> bool:
    return any(map(_VOCABULARY.fullmatch, names))


def names_in(folder: Path) -> list[str]:
    """The files in a folder and one level beneath it."""
    paths = (*folder.glob("*"), *folder.glob("*/*"))
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file()]


def choose_files(names: Collection[str]) -> list[str]:
    """Those of a folder's or a hub repository's files that the model needs."""
    chosen = sorted(filter(is_model_file, names))
    if not any(name.endswith(".safetensors") for name in chosen):
        other = next((name for name in sorted(names) if name.endswith(_OTHER_WEIGHTS)), None)
        raise InvalidInput(
            f"there is no model.safetensors or {_ADAPTER_WEIGHTS}"
            + (f", only {other}" if other else "")
            + ". Myriad takes safetensors alone, since a pickle can run code. "
            "`save_pretrained` in transformers and peft writes them.",
            "NOT_SAFETENSORS",
        )
    return chosen


def read_configs(files: Mapping[str, Path]) -> dict[str, Any]:
    """The files that say what is loaded, by name. Any that asks for code or a path is refused."""
    configs = {}
    for name, path in files.items():
        if name.endswith("config.json") or name in (_INDEX, "modules.json", _SPECIAL_TOKENS):
            configs[name] = _read_json(name, path, list if name == "modules.json" else dict)
            if asked := code_field(configs[name]):
                raise InvalidInput(
                    f"{name} asks for remote code with `{asked}`, and Myriad runs none. "
                    "Use a model whose classes are part of transformers.",
                    "REMOTE_CODE",
                )
            if named := _path_field(name, configs[name]):
                raise InvalidInput(
                    f"{name} names a path with `{named[:100]}`, and the server reads only the "
                    "model's own files. Delete that field.",
                    "PATH_IN_CONFIG",
                )
    return configs


def check_model(files: Mapping[str, Path]) -> ModelFacts:
    """What a model is, or `InvalidInput`. `files` says where each file of its folder lies."""
    if stray := set(files) - set(choose_files(files)):
        raise InvalidInput(f"{min(stray)[:100]!r} is not a file that a model needs. Leave it out.")
    configs = read_configs(files)
    _check_named_files(configs, files)
    shapes: Shapes = {}
    for name, path in files.items():
        if name.endswith(".safetensors"):
            folder = name[: name.rfind("/") + 1]
            shapes |= {folder + key: shape for key, shape in read_shapes(path, name).items()}
    if ADAPTER_CONFIG in files:
        return _adapter_facts(configs[ADAPTER_CONFIG], files, shapes)
    if "config.json" not in files:
        raise InvalidInput(f"there is no config.json or {ADAPTER_CONFIG}.")
    if "model.safetensors" not in files and _INDEX not in files:
        raise InvalidInput(f"there is neither a model.safetensors nor a {_INDEX}.")
    if not has_vocabulary(files):
        raise InvalidInput("there is no tokenizer. Add it with `tokenizer.save_pretrained`.")
    config = configs["config.json"]
    listed = config.get("architectures")
    architecture = _text(listed[0]) if isinstance(listed, list) and listed else None
    task = _task(config, architecture or "", "modules.json" in files)
    return ModelFacts(False, task, architecture, _context_tokens(config), shapes=shapes)


def _adapter_facts(config: dict[str, Any], names: Collection[str], shapes: Shapes) -> ModelFacts:
    if (method := _text(config.get("peft_type"))) != "LORA":
        raise InvalidInput(f"{ADAPTER_CONFIG}: peft_type is {method}, and only LORA is supported.")
    if _ADAPTER_WEIGHTS not in names:
        raise InvalidInput(f"there is an {ADAPTER_CONFIG}, but no {_ADAPTER_WEIGHTS}.")
    return ModelFacts(True, base_name=_text(config.get("base_model_name_or_path")), shapes=shapes)


def _task(config: dict[str, Any], architecture: str, has_modules: bool) -> Task | None:
    if has_modules:
        return "embedding"
    if architecture.endswith(("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")):
        if "vision_config" in config:
            return "vision"
        return None if config.get("is_encoder_decoder") else "chat"
    return "embedding" if architecture.endswith(("Model", "ForMaskedLM")) else None


def _context_tokens(config: dict[str, Any]) -> int | None:
    parts = [part for part in (config.get("text_config"), config) if isinstance(part, dict)]
    values = (part.get(name) for part in parts for name in _CONTEXT_FIELDS)
    return next((value for value in values if type(value) is int and 0 < value < 2**31), None)


def _check_named_files(configs: dict[str, Any], names: Collection[str]) -> None:
    """Loaders open the files that these configs name, so each must be one of the model's own."""
    try:
        shards = set(configs.get(_INDEX, {"weight_map": {}})["weight_map"].values())
        shards |= {configs.get("config.json", {}).get("transformers_weights")} - {None}
        folders = {module["path"] for module in configs.get("modules.json", ())}
    except (LookupError, TypeError, AttributeError):
        raise InvalidInput(f"{_INDEX} or modules.json lacks its usual fields.") from None
    for shard in shards:
        if shard not in names or not shard.endswith((".safetensors", _INDEX)):
            raise InvalidInput(f"the weights are said to be in {shard!r:.100}, which is missing.")
    for folder in folders:
        if not isinstance(folder, str) or not re.fullmatch(r"\w*", folder):
            raise InvalidInput(f"modules.json names {folder!r:.100}, which is outside the model.")


def _path_field(name: str, config: Any) -> str | None:
    if name == "config.json":
        return next((key for key in ("configuration_files", "gguf_file") if config.get(key)), None)
    if not _ARGUMENT_FILE.fullmatch(name):
        return None
    stale = _STALE_FIELDS + _STALE_TOKENIZER_FIELDS * (name == "tokenizer_config.json")
    waiting = list(config.items())
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, dict):
            waiting += value.items()
        elif isinstance(value, list):
            waiting += ((key, item) for item in value)
        elif _PATH_FIELD.fullmatch(key) and key not in stale and _is_outside(value):
            return str(key)
    return None


def _is_outside(value: object) -> bool:
    return isinstance(value, str) and bool(value) and not is_model_file(value)


def _read_json(name: str, path: Path, kind: type) -> Any:
    if path.stat().st_size > _LARGEST_CONFIG_BYTES * (4 if name == _INDEX else 1):
        raise InvalidInput(f"{name} is too large to be a config.", "FILE_TOO_LARGE")
    try:
        # As strictly as transformers reads it, so that what registers also loads.
        data = parse_json(path.read_bytes(), allow_inf_nan=True)
    except ValueError as error:
        raise InvalidInput(f"{name} is {error}. It must be plain UTF-8.") from None
    if not isinstance(data, kind):
        raise InvalidInput(f"{name} should hold a JSON {'object' if kind is dict else 'array'}.")
    return data


def _text(value: object) -> str | None:
    return value[:256] if isinstance(value, str) and value.isprintable() else None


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
