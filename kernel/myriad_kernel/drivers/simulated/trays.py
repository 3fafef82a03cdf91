"""Simulated trays, wherever they run: in Ray actors, or in this process."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from myriad_hwsim.rack.survey import Survey
from myriad_kernel.core import tray_messages as m
from myriad_kernel.core.chipset import ChipSet
from myriad_kernel.core.clock import Clock
from myriad_kernel.core.inventory import Inventory


class Trays(Protocol):
    on_report: Callable[[m.Report], None]

    async def start(self, inventory: Inventory, now_s: float) -> None: ...

    def reset(self, inventory: Inventory, clock: Clock, orders: Iterable[m.Order]) -> None:
        """Run `orders` and nothing else, and report all health afresh."""

    def send(self, orders: Iterable[m.Order]) -> None: ...

    async def briefed(self) -> None: ...

    @property
    def is_briefed(self) -> bool: ...

    @property
    def is_uneven(self) -> bool:
        """Whether `reset` would spread them better over the nodes."""

    @property
    def down(self) -> ChipSet: ...

    def confirmed_s(self, epochs: Iterable[int]) -> float: ...

    # The simulated world, which the kernel never sees

    def simulate(self, change: m.Inject | m.Repair) -> None: ...

    def unrepaired(self) -> list[m.Inject]: ...

    async def read(self, part: str, chips: ChipSet) -> dict[str, Any]:
        """The report of the `tray` or `cabinet` that holds the first of `chips`."""

    async def survey(self) -> list[dict[str, Survey]]:
        """Power and temperature by pool, in parts."""

    async def probe(self, chips: ChipSet) -> None: ...
