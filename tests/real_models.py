"""Models for tests: real ones from the hub, and tiny random ones with a real tokenizer."""

import functools
from pathlib import Path

import pytest

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
VISION = "HuggingFaceTB/SmolVLM-256M-Instruct"
EMBEDDING = "sentence-transformers/all-MiniLM-L6-v2"

_SMALL_FILES = ["*.json", "*.txt", "*.jinja", "*.model"]
_OTHER_FORMATS = ["onnx/*", "openvino/*", "runs/*", "*_results.json", "trainer_state.json"]


@functools.cache
def hub_folder(hub_id, *, weights=True):
    """The model's folder in the hub's cache on this machine. It is shared, so leave it as it is."""
    from huggingface_hub import snapshot_download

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
