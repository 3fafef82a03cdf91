"""A system: one kind of chip, and how those chips are packed and wired."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from myriad_hwsim.catalog.cabinet import Cabinet
from myriad_hwsim.catalog.figures import Figure
from myriad_hwsim.fabric import Fabric, Switch

Basis = Literal["calibrated", "datasheet"]


@dataclass(frozen=True)
class Chip:
    """One accelerator package."""

    name: str
    architecture: str
    """The family, such as `hopper`, on which fitted constants may hang."""
    flops_per_s: Mapping[str, float] = field(hash=False)
    """Dense rates for those of `bf16`, `fp8` and `fp4` that the chip has."""
    memory_bytes: float
    memory_bytes_per_s: float
    watts: float


class Corrections(NamedTuple):
    """How one site differs from the simulator. Each multiplies a time, so above 1 is slower."""

    domain_latency: float = 1.0
    domain_transfer: float = 1.0
    network_latency: float = 1.0
    network_transfer: float = 1.0
    step_compute: float = 1.0
    step_communication: float = 1.0


class Observed(NamedTuple):
    """What a pool's real jobs have shown, beyond its corrections. The first three multiply times.

    Two factors share computation, since small or odd shapes cost some chips far less than others.
    """

    arithmetic: float
    overhead: float
    communication: float
    # Four runs in five take between the estimate ÷ this and the estimate × this.
    range_factor: float


@dataclass(frozen=True)
class System:
    """A catalogue entry as plain numbers. `figures` says where each came from."""

    name: str
    title: str
    vendor: str
    stack: str
    """The software stack, such as `cuda`."""
    chip: Chip
    chips_per_cabinet: int
    cabinet: Cabinet
    fabric: Fabric
    nic_gbps_per_chip: float
    """Scale-out rate in one direction."""
    watts_per_chip: float
    """At the wall, with the chip's share of hosts, switches and fans."""
    price_per_chip_hour: float | None
    basis: Basis
    """`calibrated` where measurements of this system informed the fitted constants."""
    corrections: Corrections
    figures: Mapping[str, Figure] = field(compare=False, repr=False)
    """By their place in the file, such as `chip.memory`."""
    observed: Observed | None = None
    device_names: tuple[str, ...] = ()
    """Patterns such as `*L40S*` for what a machine calls the chip. With none, any name will do."""
    device_variable: str | None = None
    """The variable that lists a process's devices, where it is not the usual one of `stack`."""

    def __hash__(self) -> int:
        # Systems are cache keys in the layout search, and names rarely repeat.
        return hash(self.name)

    @property
    def chips_per_tray(self) -> int:
        return self.fabric.chips_per_tray

    @property
    def chips_per_domain(self) -> int:
        """The chips that the scale-up fabric joins."""
        return self.fabric.chips

    def resized(self, chips: int, trays: int) -> "System":
        """The same system with so many chips on a tray, and so many trays in a domain."""
        if (chips, chips * trays) == (self.chips_per_tray, self.chips_per_domain):
            return self
        if isinstance(old := self.fabric, Switch):
            fabric = replace(old, chips=chips * trays, chips_per_tray=chips)
        else:
            # Assumed: each chip keeps only its links to the chips that are there.
            kept = min(max(chips * trays - 1, 1) / max(old.chips - 1, 1), 1.0)
            fabric = Switch(
                chips=chips * trays,
                chips_per_tray=chips,
                bytes_per_s=old.bytes_per_s * kept,
                latency_s=old.latency_s,
            )
        in_cabinet = self.chips_per_cabinet // self.chips_per_tray * chips
        return replace(self, fabric=fabric, chips_per_cabinet=in_cabinet)
