"""What the workers under a lease report."""

from collections.abc import Mapping
from dataclasses import dataclass

from myriad.specs.cluster import NodeSpec
from myriad.specs.real_jobs import ServedModels
from myriad_kernel.core.host import NodeResources
from myriad_kernel.core.leases import Exit
from myriad_kernel.core.steps import Pace


@dataclass(frozen=True, slots=True)
class Measured:
    epoch: int
    step: int
    values: Mapping[str, float]
    progress: float
    # Otherwise the figures of later steps belong to a run that was rolled back.
    keeps_later: bool = False


@dataclass(frozen=True, slots=True)
class Paced:
    epoch: int
    pace: Pace


@dataclass(frozen=True, slots=True)
class Checkpointed:
    epoch: int
    progress: float


@dataclass(frozen=True, slots=True)
class Ready:
    epoch: int
    models: ServedModels


@dataclass(frozen=True, slots=True)
class Exited:
    """The work has ended by itself. `Finished` or `Failed` follows, once its files are safe."""

    epoch: int
    exit: Exit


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
    # If it is the program's own exit, which `retries` is for.
    status: int | None = None


@dataclass(frozen=True, slots=True)
class Lost:
    """The workers went with the last server."""

    epoch: int


@dataclass(frozen=True, slots=True)
class Stopping:
    """The lease is ending with no order from the kernel, and so its grace period begins."""

    epoch: int


@dataclass(frozen=True, slots=True)
class Nodes:
    """These are all the nodes that there are."""

    capacity: NodeResources


@dataclass(frozen=True, slots=True)
class NodeJoined:
    """A machine is new to a real pool, or has other hardware than it had."""

    pool: str
    node: NodeSpec


Outcome = Finished | Failed | Lost
Report = Measured | Paced | Checkpointed | Ready | Exited | Outcome


def outcome_of(epoch: int, exit: Exit) -> Finished | Failed:
    if exit.error is None:
        return Finished(epoch, exit.output)
    return Failed(epoch, exit.error, False, exit.status)
