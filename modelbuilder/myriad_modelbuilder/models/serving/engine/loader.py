"""Loads a model from a folder: safetensors only, no code of its own, and no network."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from myriad.errors import InvalidInput, MyriadError

LOCAL_ONLY = {"local_files_only": True, "trust_remote_code": False}


def cannot_load(cause: str) -> MyriadError:
    return InvalidInput(f"The model cannot be loaded: {cause}", "MODEL_UNLOADABLE")


@contextmanager
def explaining_failure() -> Iterator[None]:
    """The libraries fail on a bad folder in many ways, and say why in their first line."""
    try:
        yield
    except MyriadError:
        raise
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        if "ignore_mismatched_sizes" in first_line:
            raise cannot_load(
                "its weights do not have the shapes that its config gives."
            ) from error
        raise cannot_load(f"{type(error).__name__}: {first_line[:300]}") from error


def load_tokenizer(folder: Path) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **LOCAL_ONLY)
    # Without its files, transformers makes up a tokenizer that knows no words.
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
        raise cannot_load("it has no tokenizer files.")
    return tokenizer


def check_folder(folder: Path) -> None:
    if not (folder / "config.json").is_file():
        raise cannot_load("it has no config.json.")
    if not any(folder.glob("*.safetensors")):
        raise cannot_load("it has no weights in the safetensors format.")
    # Given this, transformers would go and fetch the base that it names.
    if (folder / "adapter_config.json").exists():
        raise cannot_load("it is an adapter, and not a whole model.")


def arithmetic_type() -> torch.dtype:
    """Older GPUs only emulate bf16, and in their fp16 a model trained in bf16 may overflow."""
    has_bf16 = torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if has_bf16 else torch.float32


def load_model(folder: Path, auto_class: Any, dtype: Any = None, device: str | None = None) -> Any:
    transformers.logging.disable_progress_bar()
    on_gpu = torch.cuda.is_available()
    model, found = auto_class.from_pretrained(
        folder,
        dtype=dtype or arithmetic_type(),
        use_safetensors=True,
        output_loading_info=True,
        **LOCAL_ONLY,
    )
    # These would be filled with random numbers. Embedding never uses an encoder's pooler.
    if missing := sorted(key for key in found["missing_keys"] if "pooler." not in key):
        raise cannot_load(f"{len(missing)} of its weights are missing, such as {missing[0]}.")
    return model.to(device or ("cuda" if on_gpu else "cpu")).eval().requires_grad_(False)


def end_tokens(model: Any, tokenizer: Any) -> list[int]:
    stated = model.generation_config.eos_token_id
    ends = [*(stated if isinstance(stated, list) else [stated]), tokenizer.eos_token_id]
    return list(dict.fromkeys(token for token in ends if token is not None))
