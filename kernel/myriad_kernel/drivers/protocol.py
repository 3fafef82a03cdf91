"""What a pool's driver does, and what it may ask of the controller."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol, runtime_checkable

from myriad.specs.real_jobs import ServedModels
from myriad_hwsim.rack.survey import Survey
from myriad_kernel.core import tray_messages as m
from myriad_kernel.core.chipset import ChipSet
from myriad_kernel.core.clock import Clock
from myriad_kernel.core.kernel import DriverEvent, Event
from myriad_kernel.core.leases import Lease
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.requests import Request
from myriad_kernel.core.state import ClusterState
from myriad_kernel.drivers.node.node import Node


class Listener(Protocol):
    """The controller, as drivers and tasks see it."""

    def handle(self, event: Event) -> None:
        """An event may come twice. One about tasks is kept until it is stored."""

    async def stored(self) -> None:
        """Return once all events so far are stored, or held for a later commit."""

    async def check_hardware(self, epoch: int) -> None:
        """Return once any fault under this lease has been reported."""

    def abandon_update(self, number: int, failed: ServedModels, reason: str) -> bool:
        """These models do not load. Whether the job is about to name others."""


class Driver(Protocol):
    """The trays of all pools of one kind. It only reads the state, and gets stored orders.

    It answers each `StartRun` and each `StopRun` with a `RunEnded`, on a later turn of the loop.
    """

    on_report: Callable[[DriverEvent], None]

    # Starting and stopping

    async def start(self, state: ClusterState, now_s: float) -> None:
        """Take over from the last server."""

    def recover(self, state: ClusterState, clock: Clock, orders: Iterable[m.Order]) -> None:
        """Run `orders` and nothing else, and report all health afresh.

        It is called at the start, after a failed commit, and for a changed cluster.
        """

    def send(self, orders: Iterable[m.Order]) -> None: ...

    @property
    def needs_recovery(self) -> bool:
        """Whether the next commit should be followed by `recover`."""

    def confirmed_s(self, epochs: Iterable[int]) -> float:
        """The time of these leases' last heartbeat, to which their progress advances."""

    # Health

    @property
    def is_ready(self) -> bool:
        """Whether it has reported on every tray. Nothing is scheduled before that."""

    async def ready(self) -> None: ...

    @property
    def unreachable(self) -> ChipSet: ...

    async def check(self, chips: ChipSet) -> None:
        """Report now whatever fault would otherwise be reported a little later."""

    async def probe(self, chips: ChipSet) -> None:
        """Look for faults that raise no alarm by themselves too."""

    async def read(self, part: str, chips: ChipSet) -> dict[str, Any]:
        """The report of the `tray` or `cabinet` that holds the first of `chips`."""

    async def survey(self) -> list[dict[str, Survey]]:
        """Power and temperature by pool, in parts."""


@runtime_checkable
class Queueing(Protocol):
    """What the driver of pools with a queue of their own does besides. See `core/requests.py`."""

    def nodes_of(self, lease: Lease) -> Mapping[str, Node]:
        """By name. They last as long as the lease, and none is another's."""

    async def refresh(self, is_urgent: bool = False) -> None:
        """Report what is idle, if that takes only a moment. Placing a job needs the latest."""

    async def set_time_limit(self, lease: Lease, limit_wall_s: float) -> None:
        """For what the lease was granted. It raises the queue's refusal."""

    def script(self, job: JobRecord, request: Request) -> str:
        """What would be submitted now."""
