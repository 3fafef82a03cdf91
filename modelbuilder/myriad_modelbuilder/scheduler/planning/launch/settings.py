"""What the launches of all frameworks have in common."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from myriad.resources import Plan
from myriad.specs.jobs import TrainingSpec
from myriad_hwsim.catalog import System
from myriad_hwsim.training import Layout, TrainingRun, dispatcher_of, machine_for, split_layers
from myriad_modelbuilder.scheduler.planning.space import training_layout
from myriad_modelbuilder.scheduler.planning.workload import task_of

# A flag and its values.
Option = tuple[object, ...]


@dataclass(frozen=True)
class Launch:
    options: Sequence[Option]
    environment: Mapping[str, str]
    notes: Sequence[str]

    @property
    def arguments(self) -> list[str]:
        """As a program receives them."""
        return [str(word) for option in self.options for word in option]

    @property
    def flags(self) -> list[str]:
        """Each option as a shell must be given it."""
        return [shlex.join(map(str, option)) for option in self.options]

    def document(self) -> dict[str, object]:
        return {"flags": self.flags, "environment": self.environment, "notes": self.notes}


def switches(wanted: Mapping[str, object]) -> list[Option]:
    """The flags that take no value, for each that is wanted."""
    return [(flag,) for flag, is_wanted in wanted.items() if is_wanted]


def valued(values: Mapping[str, object]) -> list[Option]:
    """The flags that take one value, for each that has one."""
    return [(flag, value) for flag, value in values.items() if value is not None]


def planned_run(spec: TrainingSpec, plan: Plan) -> tuple[TrainingRun, Layout]:
    run = task_of(spec)
    assert isinstance(run, TrainingRun)
    return run, training_layout(run, **plan.layout.model_dump(exclude_none=True))


def deepep_backend(run: TrainingRun, layout: Layout, system: System) -> str | None:
    """The dispatcher that the plan was timed with, or None for a plain all-to-all."""
    if dispatcher_of(run, layout, machine_for(run, system)) != "deepep":
        return None
    # DeepEP itself knows NVLink only inside a server. HybridEP is its form for whole racks.
    return "hybridep" if system.chips_per_domain > system.chips_per_tray else "deepep"


def chunk_layers(run: TrainingRun, layout: Layout) -> list[int]:
    """The layers of every pipeline chunk, in the order that a token meets them."""
    by_stage = []
    for stage in split_layers(run, layout.pp):
        each, larger = divmod(stage.layers, layout.vp)
        sizes = [each + (chunk < larger) for chunk in range(layout.vp)]
        # The embedding's chunk, like the loss's, is one of the smaller ones.
        by_stage.append(sizes[::-1] if stage.first else sizes)
    return [size for turn in zip(*by_stage, strict=True) for size in turn]


def step_count(spec: TrainingSpec, batch: int) -> int:
    """A batch that was rounded up reaches the job's tokens in fewer steps."""
    return spec.model_copy(update={"global_batch": batch}).total_steps


def batch_notes(run: TrainingRun, batch: int) -> list[str]:
    if batch == run.global_batch:
        return []
    return [
        "Every replica must have the same work, so the batch is rounded up from "
        f"{run.global_batch:,} to {batch:,}. The step takes as long."
    ]
