"""Loading a model so that it can be tuned, and saving the result."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from peft.tuners.lora import LoraLayer
from torch.distributed.tensor import DTensor
from transformers import AutoModelForCausalLM

from myriad.specs.real_jobs import FinetuneSpec
from myriad_modelbuilder.models.registry.versions import ModelFiles
from myriad_modelbuilder.models.registry.weights.tensors import weights_of
from myriad_modelbuilder.models.serving.engine.loader import check_folder, load_model
from myriad_modelbuilder.models.tuning.ranks import Ranks

# With a fixed alpha, the best learning rate hardly depends on the rank.
_LORA_ALPHA = 32
_HALF_TYPES = {"BF16": torch.bfloat16, "F16": torch.float16}


def trainable_model(files: ModelFiles, spec: FinetuneSpec, ranks: Ranks) -> Any:
    """On the host, and the same in every rank."""
    check_folder(files.base)
    merges = files.adapter and spec.method == "full"
    dtype = torch.float32
    if (ranks.is_sharded or ranks.dtype != dtype) and not merges:
        # In the files' own type the weights stay mapped from them, and ranks share those pages.
        largest = max(weights_of(files.base).values(), key=lambda tensor: tensor.size_bytes)
        dtype = _HALF_TYPES.get(largest.dtype, dtype)
    model = load_model(files.base, AutoModelForCausalLM, dtype, device="cpu")
    if files.adapter:
        model = PeftModel.from_pretrained(
            model, str(files.adapter), is_trainable=True, torch_device="cpu"
        )
        model = model.merge_and_unload().requires_grad_() if merges else model
    elif spec.method == "full":
        model.requires_grad_()
    else:
        model = _with_new_adapter(model, spec)
    if spec.objective == "dpo":
        _remove_dropout(model)
    return model


def save_model(
    model: Any,
    folder: Path,
    weights: Mapping[str, torch.Tensor] | None,
    tokenizer: Any,
    base_name: str,
) -> None:
    """By one rank alone. `weights` are the whole ones, for a model that is sharded."""
    state = None
    if weights:
        own = model.state_dict().items()
        state = {name: it for name, it in own if not isinstance(it, DTensor)} | dict(weights)
    if isinstance(model, PeftModel):
        # Not the base's path on this host, which would mean nothing to whoever pulls it.
        model.active_peft_config.base_model_name_or_path = base_name
        # Left to decide about the embeddings, peft would look that name up on the hub.
        model.save_pretrained(folder, save_embedding_layers=False, state_dict=state)
        (folder / "README.md").unlink(missing_ok=True)
    else:
        model.save_pretrained(folder, state_dict=state)
        tokenizer.save_pretrained(folder)


def _with_new_adapter(model: Any, spec: FinetuneSpec) -> Any:
    config = LoraConfig(
        task_type="CAUSAL_LM", r=spec.lora_rank, lora_alpha=_LORA_ALPHA, target_modules="all-linear"
    )
    model = get_peft_model(model, config)
    # peft has rounded its first draws to the type that the base was loaded in.
    torch.manual_seed(spec.seed)
    for layer in model.modules():
        if isinstance(layer, LoraLayer):
            layer.reset_lora_parameters("default", True)
    return model


def _remove_dropout(model: Any) -> None:
    """DPO compares with the first model, and would take dropout's noise for a change."""
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
        for name, value in list(vars(module).items()):
            if name.endswith("dropout") and isinstance(value, float):
                setattr(module, name, 0.0)
