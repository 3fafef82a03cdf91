"""Tables of collectives, described as nccl-tests runs are."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from myriad.errors import InvalidInput
from myriad.files.tables import Row
from myriad_hwsim.catalog import Catalog, System
from myriad_hwsim.collectives import Communicator, Op
from myriad_hwsim.fabric.crews import Ints
from myriad_hwsim.tables.kind import Context, TableKind
from myriad_hwsim.topology import MAX_CHIPS, Pool


@dataclass(frozen=True)
class Placement:
    """One group on an idle cluster, with the same number of chips in each domain but the last."""

    system: System
    chips: int
    chips_per_domain: int | None = None
    """None fills each domain."""
    nic_gbps_per_chip: float | None = None

    def __post_init__(self) -> None:
        most = self.system.chips_per_domain
        if not 1 <= self.chips <= MAX_CHIPS:
            raise InvalidInput(f"chips must be from 1 to {MAX_CHIPS:,}, not {self.chips:,}.")
        if not 1 <= self._in_each_domain <= most:
            raise InvalidInput(
                f"chips_per_domain must be from 1 to {most:,} on {self.system.name}, "
                f"not {self._in_each_domain:,}."
            )

    @property
    def _in_each_domain(self) -> int:
        if self.chips_per_domain is None:
            return self.system.chips_per_domain
        return min(self.chips_per_domain, self.chips)

    def group(self) -> Ints:
        domains, local = np.divmod(np.arange(self.chips), self._in_each_domain)
        return np.asarray(domains * self.system.chips_per_domain + local)

    def pool(self) -> Pool:
        domains = -(-self.chips // self._in_each_domain)
        last_domain = (domains - 1) * self.system.chips_per_domain
        tray = self.system.chips_per_tray
        chips = last_domain + -(-min(self._in_each_domain, self.chips) // tray) * tray
        if chips > MAX_CHIPS:
            raise InvalidInput(
                f"{domains:,} domains of {self.system.name} hold more than the limit of "
                f"{MAX_CHIPS:,} chips. Put more chips in each domain."
            )
        return Pool(self.system.name, self.system, chips, nic_gbps_per_chip=self.nic_gbps_per_chip)

    def groups_for(self, op: Op) -> Ints:
        """The one group, except that in a send among many, each sends to the next."""
        group = self.group()
        if op is Op.SEND and self.chips > 2:
            return np.column_stack((group, np.roll(group, -1)))
        return group


def read_run(row: Row, catalog: Catalog) -> tuple[Placement, Op, float]:
    """A row's placement, collective and size in bytes."""
    placement = Placement(
        catalog[row.text("system")],
        row.integer("chips"),
        row.optional_integer("chips_per_domain"),
        row.optional_number("nic_gbps_per_chip") or None,
    )
    return placement, Op.parse(row.text("op")), row.integer("bytes")


@functools.lru_cache(maxsize=256)
def communicator(placement: Placement, op: Op) -> Communicator:
    return Communicator(placement.pool(), placement.groups_for(op))


def _estimate(row: Row, context: Context) -> dict[str, Any]:
    placement, op, size_bytes = read_run(row, context.catalog)
    time = communicator(placement, op).time(op, size_bytes)
    return {
        "system": placement.system.name,
        "chips": placement.chips,
        "op": op.value,
        "bytes": size_bytes,
        "time_us": time.time_s * 1e6,
        "algorithm": time.algorithm,
        "limiting_link": time.limiting_link,
        "basis": placement.system.basis,
    }


COLLECTIVES = TableKind(
    name="collectives",
    required=("system", "chips", "op", "bytes"),
    optional=("chips_per_domain", "nic_gbps_per_chip"),
    measured=("time_us",),
    estimate=_estimate,
    shown=("system", "chips", "op", "bytes", "algorithm", "time_us"),
    aliases={"op": ("operation", "collective"), "bytes": ("size_bytes", "size")},
)
