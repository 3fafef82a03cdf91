"""Models for tests: real ones from the hub, and tiny random ones with a real tokenizer."""

import functools
import io
from pathlib import Path

import pytest

from myriad.client import hub

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
VISION = "HuggingFaceTB/SmolVLM-256M-Instruct"
EMBEDDING = "sentence-transformers/all-MiniLM-L6-v2"

_SMALL_FILES = ["*.json", "*.txt", "*.jinja", "*.model"]
_OTHER_FORMATS = ["onnx/*", "openvino/*", "runs/*", "*_results.json", "trainer_state.json"]


@functools.cache
def hub_folder(hub_id, *, weights=True):
    """The model's folder in the hub's cache on this machine. It is shared, so leave it as it is."""
    from huggingface_hub import snapshot_download

    if folder := hub.cached(hub_id):
        return folder
    wanted = [*_SMALL_FILES, "*.safetensors"] if weights else _SMALL_FILES
    try:
        return Path(
            snapshot_download(hub_id, allow_patterns=wanted, ignore_patterns=_OTHER_FORMATS)
        )
    except Exception as error:
        pytest.skip(f"{hub_id} cannot be downloaded from the hub: {type(error).__name__}")


def tiny_chat_model(folder, seed=0):
    """Save a random two-layer Llama with SmolLM2's tokenizer and chat template."""
    import torch
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    torch.set_num_threads(1)  # On a busy machine, a second thread only spins.
    tokenizer = AutoTokenizer.from_pretrained(hub_folder(CHAT, weights=False))
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=2048,
        # With the usual small weights it would repeat one token, whatever the prompt.
        initializer_range=0.3,
        tie_word_embeddings=True,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Path(folder)


def tiny_vision_model(folder):
    """Save and return SmolVLM's architecture with few and random weights, and its processor."""
    import torch
    import transformers

    torch.set_num_threads(1)
    source = hub_folder(VISION, weights=False)
    config = transformers.AutoConfig.from_pretrained(source)
    small = {"hidden_size": 16, "intermediate_size": 32, "initializer_range": 0.3}
    config.vision_config.update({**small, "num_hidden_layers": 1, "num_attention_heads": 1})
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 8}
    config.text_config.update({**small, **heads, "num_hidden_layers": 2})
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(config, dtype=torch.float32)
    processor = transformers.AutoProcessor.from_pretrained(source)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model.eval(), processor


def picture_bytes(colour, size=(64, 48), mode="RGB", kind="PNG"):
    from PIL import Image

    data = io.BytesIO()
    Image.new(mode, size, colour).save(data, kind)
    return data.getvalue()
