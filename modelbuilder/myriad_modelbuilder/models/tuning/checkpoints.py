"""A run's latest checkpoint: one safetensors file, which is replaced whole or not at all."""

import json
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file

from myriad.errors import Conflict
from myriad_modelbuilder.models.tuning.learner import Learner
from myriad_modelbuilder.models.tuning.messages import CHECKPOINT_FILE

_VERSION = "1"
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


@dataclass
class TrainingState:
    """How far a run has come."""

    # The evaluation before the first step.
    before: dict[str, float]
    # Of every step, since a worker may die before the server has been told of the last ones.
    losses: list[float] = field(default_factory=list)

    @property
    def step(self) -> int:
        return len(self.losses)


class Checkpoints:
    def __init__(self, folder: Path, learner: Learner) -> None:
        self._path = folder / CHECKPOINT_FILE
        self._learner = learner
        # For what is still being written. Whatever an earlier attempt left there is half done.
        self.drafts = folder / "drafts"
        shutil.rmtree(self.drafts, ignore_errors=True)
        self.drafts.mkdir()

    def save(self, state: TrainingState) -> None:
        tensors = {"losses": torch.tensor(state.losses, dtype=torch.float64)}
        # Before the first step, the weights follow from the seed.
        for name, weight in self._learner.weights.items() if state.step else ():
            tensors[name] = weight.detach().contiguous()
            for moment, value in self._learner.optimizer.state.get(weight, {}).items():
                tensors[f"{name}/{moment}"] = value.contiguous()
        draft = self.drafts / self._path.name
        save_file(tensors, draft, {"version": _VERSION, "before": json.dumps(state.before)})
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(self._path)

    def restore(self) -> TrainingState | None:
        if not self._path.exists():
            return None
        with safe_open(self._path, framework="pt") as file:
            if file.metadata().get("version") != _VERSION:
                raise Conflict(
                    "A newer Myriad wrote the job's checkpoint. Upgrade, and submit again.",
                    "NEWER_SCHEMA",
                )
            saved = set(file.keys())
            for name, weight in self._learner.weights.items():
                if name in saved:
                    weight.detach().copy_(file.get_tensor(name))
                # An expert that no token has reached yet has no moments.
                if f"{name}/step" in saved:
                    self._learner.optimizer.state[weight] = {
                        moment: file.get_tensor(f"{name}/{moment}").to(weight.device, copy=True)
                        for moment in _MOMENTS
                    }
            before = json.loads(file.metadata()["before"])
            return TrainingState(before, file.get_tensor("losses").tolist())
