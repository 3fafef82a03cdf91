"""What the server and a fine-tune's processes tell each other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from myriad.specs.real_jobs import FinetuneSpec
from myriad_modelbuilder.models.registry.versions import ResolvedDataset, ResolvedModel

# In the job's folder. Drafts are still being written, so what an earlier attempt left is deleted.
CHECKPOINT_FILE = "checkpoint.safetensors"
DRAFTS = "drafts"
RESULT = f"{DRAFTS}/result"

REQUEST_VARIABLE = "MYRIAD_TUNING"
# Exit statuses. With `FAILED`, the outcome says why. `CUT_OFF` is for having lost another rank.
FAILED, CUT_OFF = 64, 65


@dataclass(frozen=True, slots=True)
class Gang:
    """A fine-tune's processes, as one tray sees them."""

    # How many each tray runs, in rank order.
    processes: tuple[int, ...] = (1,)
    tray: int = 0
    # Under FSDP each holds a part of the weights, and under DDP all of them.
    is_sharded: bool = False
    # Where rank 0 listens, if there are several trays.
    address: str = ""
    port: int = 0

    @property
    def own_ranks(self) -> range:
        return range(sum(self.processes[: self.tray]), sum(self.processes[: self.tray + 1]))

    @property
    def outcome_file(self) -> str:
        return f"{DRAFTS}/outcome-{self.tray}.json"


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
    gang: Gang = Gang()


@dataclass(frozen=True, slots=True)
class Outcome:
    metrics: Mapping[str, float] = field(default_factory=dict)
    error: str = ""
    reason: str = ""


REQUEST, OUTCOME = TypeAdapter(TuningRequest), TypeAdapter(Outcome)


@dataclass(frozen=True, slots=True)
class LogLine:
    line: str


@dataclass(frozen=True, slots=True)
class StepMeasured:
    step: int
    steps: int
    values: Mapping[str, float]
    # None for an evaluation, and for a step of an earlier attempt.
    step_s: float | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class CheckpointSaved:
    step: int
    steps: int


@dataclass(frozen=True, slots=True)
class TuningFinished:
    folder: Path
    metrics: Mapping[str, float]


Event = LogLine | StepMeasured | CheckpointSaved | TuningFinished
