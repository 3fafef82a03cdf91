"""What the server and a tuning worker tell each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from myriad.specs.real_jobs import FinetuneSpec
from myriad_modelbuilder.models.registry.versions import ResolvedDataset, ResolvedModel

# In the job's folder.
CHECKPOINT_FILE = "checkpoint.safetensors"


@dataclass(frozen=True, slots=True)
class TuningRequest:
    """`spec` has been admitted, so its defaults are filled in. Paths are the node's."""

    spec: FinetuneSpec
    model: ResolvedModel
    data: ResolvedDataset
    eval_data: ResolvedDataset | None
    folder: Path
    # The last step whose figures the server has from earlier attempts.
    measured_step: int | None


@dataclass(frozen=True, slots=True)
class LogLine:
    line: str


@dataclass(frozen=True, slots=True)
class StepMeasured:
    step: int
    values: Mapping[str, float]
    progress: float


@dataclass(frozen=True, slots=True)
class CheckpointSaved:
    progress: float


@dataclass(frozen=True, slots=True)
class TuningFinished:
    folder: Path
    metrics: Mapping[str, float]


Event = LogLine | StepMeasured | CheckpointSaved | TuningFinished
