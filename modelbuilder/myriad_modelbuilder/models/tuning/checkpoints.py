"""A run's latest checkpoint: one safetensors file, which is replaced whole or not at all.

Its tensors are whole however the run is sharded, so any number of ranks can resume from it.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file

from myriad.errors import Conflict
from myriad_modelbuilder.models.tuning.learner import Learner
from myriad_modelbuilder.models.tuning.messages import CHECKPOINT_FILE, DRAFTS
from myriad_modelbuilder.models.tuning.ranks import own_part, whole

_VERSION = "1"
_DTYPES = {torch.float32: "F32", torch.float64: "F64"}


@dataclass
class TrainingState:
    """How far a run has come."""

    # The evaluation before the first step.
    before: dict[str, float]
    # Of every step, since a worker may die before the server has been told of the last ones.
    losses: list[float] = field(default_factory=list)
    # For DPO, each pair's margin before the first step. So no second model is needed.
    first_margins: list[float] = field(default_factory=list)

    @property
    def step(self) -> int:
        return len(self.losses)


class Checkpoints:
    """Every rank makes the same calls, and the first writes."""

    def __init__(self, folder: Path, learner: Learner) -> None:
        self._path, self._draft = folder / CHECKPOINT_FILE, folder / DRAFTS / CHECKPOINT_FILE
        self._learner = learner

    def save(self, state: TrainingState) -> None:
        lists = {"losses": state.losses, "first_margins": state.first_margins}
        tensors = {name: torch.tensor(it, dtype=torch.float64) for name, it in lists.items()}
        # Before the first step, the weights follow from the seed.
        for name, weight in self._learner.weights.items() if state.step else ():
            tensors[name] = weight.detach()
            for moment, value in self._learner.optimizer.state.get(weight, {}).items():
                tensors[f"{name}/{moment}"] = value
        if self._learner.ranks.own:
            for tensor in tensors.values():
                whole(tensor)
            return
        self._draft.parent.mkdir(exist_ok=True)
        _write(self._draft, tensors, {"version": _VERSION, "before": json.dumps(state.before)})
        self._draft.replace(self._path)

    def restore(self) -> TrainingState | None:
        state = self._read() if self._path.exists() else None
        # On a shared disk, the first rank must not write until all have looked.
        self._learner.ranks.sum([0])
        return state

    def weights(self) -> dict[str, torch.Tensor]:
        """Mapped from the file, so they take no memory of their own."""
        return {
            name: it for name, it in load_file(self._path).items() if name in self._learner.weights
        }

    def _read(self) -> TrainingState:
        with safe_open(self._path, framework="pt") as file:
            if file.metadata().get("version") != _VERSION:
                raise Conflict(
                    "A newer Myriad wrote the job's checkpoint. Upgrade, and submit again.",
                    "NEWER_SCHEMA",
                )
            saved = set(file.keys())
            for name, weight in self._learner.weights.items():
                if name in saved:
                    weight.detach().copy_(own_part(file.get_tensor(name), weight))
                # An expert that no token has reached yet has no moments.
                if f"{name}/step" in saved:
                    self._learner.optimizer.state[weight] = {
                        "step": file.get_tensor(f"{name}/step").to(weight.device, copy=True),
                        "exp_avg": own_part(file.get_tensor(f"{name}/exp_avg"), weight),
                        "exp_avg_sq": own_part(file.get_tensor(f"{name}/exp_avg_sq"), weight),
                    }
            margins = file.get_tensor("first_margins").tolist() if "first_margins" in saved else []
            before = json.loads(file.metadata()["before"])
            return TrainingState(before, file.get_tensor("losses").tolist(), margins)


def _write(path: Path, tensors: Mapping[str, torch.Tensor], metadata: Mapping[str, str]) -> None:
    """A tensor at a time. safetensors' own writer would need all of them gathered at once."""
    sizes = (tensor.numel() * tensor.element_size() for tensor in tensors.values())
    spans = pairwise(accumulate(sizes, initial=0))
    entries = {
        name: {"dtype": _DTYPES[tensor.dtype], "shape": tensor.shape, "data_offsets": span}
        for (name, tensor), span in zip(tensors.items(), spans, strict=True)
    }
    header = json.dumps({"__metadata__": metadata, **entries}).encode()
    header += b" " * (-len(header) % 8)
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for tensor in tensors.values():
            file.write(whole(tensor).cpu().flatten().numpy().data)
        file.flush()
        os.fsync(file.fileno())
