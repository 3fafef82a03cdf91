"""What the server asks a node to run, and how that ends."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from myriad_kernel.drivers.node.devices import Grant
from myriad_kernel.drivers.node.gpus import visibility


@dataclass(frozen=True)
class Allocation:
    """The part of its node that a worker of any kind gets."""

    threads: int = 1
    # On a simulated pool: its places among the node's GPUs.
    gpus: tuple[int, ...] = ()
    # On a real pool: its part of the machine, and the site's settings.
    grant: Grant | None = None
    site: Mapping[str, str] = field(default_factory=dict)
    # It is killed if it uses more. Zero for no cap.
    memory_bytes: int = 0

    @property
    def cores(self) -> tuple[int, ...]:
        return self.grant.cores if self.grant else ()

    @property
    def chips(self) -> int:
        """Those that really are there."""
        return len(self.grant.devices if self.grant else self.gpus)

    def device_variables(self, node_environment: Mapping[str, str]) -> dict[str, str]:
        return dict(self.grant.variables) if self.grant else visibility(self.gpus, node_environment)


@dataclass(frozen=True)
class Launch:
    """One rank of a command."""

    command: tuple[str, ...]
    folder: Path
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    # The other ranks reach this one there.
    address: str = "127.0.0.1"


@dataclass(frozen=True)
class Ending:
    # The exit status, or minus the signal that ended it.
    status: int = 0
    # Why it could not run, as a sentence.
    error: str = ""
    # The cap on its memory, if it was killed for that.
    outgrown_bytes: int = 0
