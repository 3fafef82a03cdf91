"""What the workers under a lease report."""

from collections.abc import Mapping
from dataclasses import dataclass

from myriad.specs.real_jobs import ServedModels


@dataclass(frozen=True, slots=True)
class Measured:
    epoch: int
    step: int
    values: Mapping[str, float]
    progress: float


@dataclass(frozen=True, slots=True)
class Checkpointed:
    epoch: int
    progress: float


@dataclass(frozen=True, slots=True)
class Ready:
    epoch: int
    models: ServedModels


@dataclass(frozen=True, slots=True)
class Finished:
    epoch: int
    output: str


@dataclass(frozen=True, slots=True)
class Failed:
    epoch: int
    message: str
    # A process that died may have been killed from outside, so it is worth another try.
    may_pass: bool


Report = Measured | Checkpointed | Ready | Finished | Failed
