"""Orders from the kernel to trays, and their reports back."""

from dataclasses import dataclass
from enum import Enum, auto

from myriad_kernel.chipset import ChipSet
from myriad_kernel.pace import Pace


@dataclass(frozen=True, slots=True)
class StartRun:
    epoch: int
    chips: ChipSet
    pace: Pace
    deadline_s: float


@dataclass(frozen=True, slots=True)
class SetPace:
    epoch: int
    pace: Pace


@dataclass(frozen=True, slots=True)
class StopRun:
    epoch: int


Order = StartRun | SetPace | StopRun


class Outcome(Enum):
    FINISHED = auto()
    TIMED_OUT = auto()
    STOPPED = auto()


@dataclass(frozen=True, slots=True)
class RunEnded:
    epoch: int
    at_s: float
    outcome: Outcome


@dataclass(frozen=True, slots=True)
class TraysDown:
    chips: ChipSet
    # Work after this moment is not known to have happened.
    last_heard_s: float
    cause: str


@dataclass(frozen=True, slots=True)
class TraysUp:
    chips: ChipSet


Report = RunEnded | TraysDown | TraysUp
