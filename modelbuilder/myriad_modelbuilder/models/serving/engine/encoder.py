"""An embedding model, put together as its sentence-transformers files describe."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file
from torch.nn.functional import linear, normalize

from myriad_modelbuilder.models.serving.engine import loader
from myriad_modelbuilder.models.serving.engine.vocabulary import check_text

# In the order in which their results are joined, by the names of the older and newer files.
_POOLINGS = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
_ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "Sigmoid")
# Far more than any text needs to fill its tokens. The rest is not worth tokenizing.
_CHARACTERS_PER_TOKEN = 100


class Encoder:
    """A plain transformers folder gets the mean of its tokens, as that library gives it."""

    def __init__(self, folder: Path) -> None:
        first, *later = _json(folder / "modules.json") or [{"path": ""}]
        inner = _inside(folder, first["path"])
        loader.check_folder(inner)
        self._tokenizer = loader.load_tokenizer(inner)
        self._model = loader.load_model(inner, transformers.AutoModel)
        settings = _json(inner / "sentence_bert_config.json")
        positions = getattr(self._model.config, "max_position_embeddings", 512)
        longest = min(self._tokenizer.model_max_length, positions)
        self._max_tokens = settings.get("max_seq_length") or longest
        self._lower_case = settings.get("do_lower_case", False)
        general = _json(folder / "config_sentence_transformers.json")
        self._prompt = (general.get("prompts") or {}).get(general.get("default_prompt_name"), "")
        self._poolings = ["mean"]
        self._layers: list[Callable[[Any], Any]] = []
        for module in later:
            self._add(module["type"].rpartition(".")[2], _inside(folder, module["path"]))

    def _add(self, kind: str, folder: Path) -> None:
        config = _json(folder / "config.json")
        if kind == "Pooling":
            self._poolings = _poolings(config)
            if self._prompt and not config.get("include_prompt", True):
                raise loader.cannot_load("pooling that leaves out the prompt is not supported.")
        elif kind == "Dense":
            self._layers += _dense(folder, config)
        elif kind == "Normalize":
            self._layers.append(normalize)
        else:
            raise loader.cannot_load(f"its {kind} module is not supported.")

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text is cut to the model's length."""
        most = self._max_tokens * _CHARACTERS_PER_TOKEN
        texts = [(self._prompt + text).strip()[:most] for text in texts]
        for text in texts:
            check_text(text)
        if self._lower_case:
            texts = [text.lower() for text in texts]
        encoded = self._tokenizer(texts, truncation=True, max_length=self._max_tokens)
        return list(encoded["input_ids"])

    def encode(self, rows: Sequence[Sequence[int]]) -> list[list[float]]:
        width, padding = max(map(len, rows)), self._tokenizer.pad_token_id or 0
        ids = torch.tensor([[*row, *[padding] * (width - len(row))] for row in rows])
        mask = torch.arange(width) < torch.tensor([[len(row)] for row in rows])
        device = self._model.device
        with torch.inference_mode():
            output = self._model(input_ids=ids.to(device), attention_mask=mask.long().to(device))
        pooled = [
            torch.cat([_pooled(states[: len(row)], pooling) for pooling in self._poolings])
            for states, row in zip(output.last_hidden_state.float().cpu(), rows, strict=True)
        ]
        vectors = torch.stack(pooled)
        for layer in self._layers:
            vectors = layer(vectors)
        return list(vectors.tolist())


def _pooled(states: Any, pooling: str) -> Any:
    match pooling:
        case "cls":
            return states[0]
        case "lasttoken":
            return states[-1]
        case "max":
            return states.amax(0)
        case "mean_sqrt_len_tokens":
            return states.sum(0) / len(states) ** 0.5
        case "weightedmean":
            weights = torch.arange(1.0, len(states) + 1)
            return weights @ states / weights.sum()
    return states.mean(0)


def _poolings(config: Mapping[str, Any]) -> list[str]:
    flagged = [name for flag, name in _POOLINGS.items() if config.get(f"pooling_mode_{flag}")]
    named = config.get("pooling_mode") or flagged
    poolings = [named] if isinstance(named, str) else list(named)
    if not poolings or not set(poolings) <= set(_POOLINGS.values()):
        raise loader.cannot_load("its pooling is missing, or of an unknown kind.")
    return poolings


def _dense(folder: Path, config: Mapping[str, Any]) -> list[Callable[[Any], Any]]:
    activation = config.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in _ACTIVATIONS:
        raise loader.cannot_load(f"its {activation} activation is not supported.")
    weights = {name: w.float() for name, w in load_file(folder / "model.safetensors").items()}
    weight, bias = weights["linear.weight"], weights.get("linear.bias")
    return [lambda vectors: linear(vectors, weight, bias), getattr(torch.nn, activation)()]


def _inside(folder: Path, name: str) -> Path:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise loader.cannot_load("its modules.json points outside its folder.")
    return folder / name


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}
