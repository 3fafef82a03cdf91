"""Orders to trays, and their reports back."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from myriad_kernel.core.chipset import ChipSet
from myriad_kernel.core.progress import ProgressRate
from myriad_kernel.core.requests import Submit, Withdraw

if TYPE_CHECKING:
    from myriad_hwsim.faults import Alarm, Fault


@dataclass(frozen=True, slots=True)
class StartRun:
    epoch: int
    chips: ChipSet
    # The pace that healthy chips would keep.
    pace: ProgressRate
    deadline_s: float
    # How long the run may be off that pace before the trays say so.
    watch_s: float
    # In a pool with a queue of its own, the number of the request whose nodes it takes.
    request: int | None = None


@dataclass(frozen=True, slots=True)
class SetRate:
    epoch: int
    whole_s: float | None


@dataclass(frozen=True, slots=True)
class SetDeadline:
    epoch: int
    deadline_s: float


@dataclass(frozen=True, slots=True)
class Probe:
    """Check the chips of a run that is off its pace."""

    epoch: int


@dataclass(frozen=True, slots=True)
class StopRun:
    epoch: int


RunOrder = StartRun | SetRate | SetDeadline | Probe | StopRun
Order = RunOrder | Submit | Withdraw


@dataclass(frozen=True, slots=True)
class Inject:
    pool: str
    fault: "Fault"
    at_s: float
    repair_at_s: float


@dataclass(frozen=True, slots=True)
class Repair:
    pool: str
    fault: "Fault"


@dataclass(frozen=True, slots=True)
class NeighbourLoad:
    """Other actors' trays in the same cabinet draw on the same power and cooling."""

    chips: ChipSet
    busy: bool


# These come from the simulated world, and never pass through the kernel.
Physics = Inject | Repair | NeighbourLoad


class Outcome(Enum):
    """From best to worst."""

    FINISHED = auto()
    TIMED_OUT = auto()
    STOPPED = auto()


@dataclass(frozen=True, slots=True)
class RunEnded:
    epoch: int
    at_s: float
    outcome: Outcome


@dataclass(frozen=True, slots=True)
class SpeedSeen:
    """Since `since_s`, steps have come at this share of the predicted rate."""

    epoch: int
    since_s: float
    speed: float


@dataclass(frozen=True, slots=True)
class StepsTimed:
    """On healthy chips, steps since `start_progress` took this multiple of the predicted time."""

    epoch: int
    at_s: float
    start_progress: float
    factor: float


@dataclass(frozen=True, slots=True)
class Probed:
    """A probe is over. Whatever it found has been reported just before."""

    epoch: int


@dataclass(frozen=True, slots=True)
class AlarmRaised:
    pool: str
    alarm: "Alarm"
    # The numbers of the jobs that it hit. Trays know only leases, so the server adds these.
    jobs: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class TraysDown:
    chips: ChipSet
    # Work after this moment is not known to have happened.
    last_heard_s: float
    cause: str


@dataclass(frozen=True, slots=True)
class TraysLeaving:
    """They will be down once their jobs have stopped. That is no fault."""

    chips: ChipSet
    reason: str


@dataclass(frozen=True, slots=True)
class TraysUp:
    """These trays have started afresh, and have these alarms and no others."""

    chips: ChipSet
    alarms: tuple[AlarmRaised, ...] = ()


Report = (
    RunEnded | SpeedSeen | StepsTimed | Probed | AlarmRaised | TraysDown | TraysLeaving | TraysUp
)
