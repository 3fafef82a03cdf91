"""The simulated driver, wherever its trays run: in Ray actors, or in this process."""

from typing import Protocol

from myriad_kernel.core import tray_messages as m
from myriad_kernel.drivers.protocol import Driver


class SimulatedDriver(Driver, Protocol):
    """With the simulated world, which the kernel never sees."""

    def simulate(self, change: m.Inject | m.Repair) -> None: ...

    def unrepaired(self) -> list[m.Inject]: ...
