"""Folders that look like models to the registry, written without torch."""

import json
import random
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

LAYER = "model.layers.0.self_attn.q_proj"


def write_json(path, data):
    Path(path).write_text(json.dumps(data))


def model_folder(folder, seed=0, width=8, **config):
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    usual = {"architectures": ["LlamaForCausalLM"], "max_position_embeddings": 512}
    write_json(folder / "config.json", usual | config)
    write_json(folder / "tokenizer.json", {"vocab": ["a", "b"]})
    weights = np.random.default_rng(seed).random((width, width), dtype=np.float32)
    save_file({f"{LAYER}.weight": weights}, folder / "model.safetensors")
    return folder


def adapter_folder(folder, seed=0, width=8, **config):
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    write_json(folder / "adapter_config.json", {"peft_type": "LORA", "r": 2} | config)
    down = np.random.default_rng(seed).random((2, width), dtype=np.float32)
    matrices = {"lora_A": down, "lora_B": down.T.copy()}
    tensors = {f"base_model.model.{LAYER}.{name}.weight": m for name, m in matrices.items()}
    save_file(tensors, folder / "adapter_model.safetensors")
    return folder


def rows_file(path, count=4, seed=0):
    draw = random.Random(seed)
    rows = ({"text": f"question {draw.random()}", "label": "ab"[n % 2]} for n in range(count))
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Path(path)
