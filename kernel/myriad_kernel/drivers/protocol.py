"""All that the controller knows of whatever runs the leases."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from myriad.specs.any_job import JobSpec
from myriad.specs.real_jobs import ServedModels
from myriad_kernel.core.chipset import ChipSet
from myriad_kernel.core.clock import Clock
from myriad_kernel.core.kernel import Event
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.tray_messages import Order


class Listener(Protocol):
    """The controller, as a driver sees it."""

    def handle(self, event: Event) -> None:
        """An event may come twice. One about tasks is kept until it is stored."""

    async def stored(self) -> None:
        """Return once all events so far are stored, or held for a later commit."""

    def abandon_update(self, number: int, failed: ServedModels, reason: str) -> bool:
        """These models do not load. Whether the job is about to name others."""


class Driver(Protocol):
    """It never changes the state, and starts tasks only under leases that are stored.

    A lease ends with the first `RunEnded`, which comes after its tasks' outcome and only once its
    processes are gone. A task that has a folder never runs twice under one lease.
    """

    # Inventory and health

    @property
    def is_ready(self) -> bool:
        """Whether the health of every tray is known. Nothing is scheduled before that."""

    async def ready(self) -> None:
        """Return once every tray has reported."""

    @property
    def unreachable(self) -> ChipSet: ...

    @property
    def node_addresses(self) -> Mapping[str, str]: ...

    # Starting and stopping

    async def adopt(self, state: ClusterState, now_s: float) -> Sequence[int]:
        """Take over from the last server. Returns the epochs whose tasks went on without one."""

    def connect(self, listener: Listener) -> None:
        """Begin to report, first on the nodes and on what ended while no server ran."""

    def recover(self, state: ClusterState, clock: Clock, orders: Iterable[Order]) -> None:
        """Match the whole state: at the start, after a failed commit, and for a new cluster."""

    def apply(self, changed: Iterable[JobRecord], orders: Iterable[Order]) -> None:
        """Carry out one commit to the state of the last `recover`.

        Tasks that are stopped get their grace period.
        """

    @property
    def needs_recovery(self) -> bool:
        """Whether the next commit should be followed by `recover`, rather than `apply`."""

    async def close(self, state: ClusterState, hurry: asyncio.Event) -> None:
        """Stop what cannot outlive the server, with its grace period unless `hurry` is set."""

    # Single jobs

    def admit(self, tenant: str, spec: JobSpec, job_id: str | None) -> JobSpec:
        """The spec as it will run, or a `MyriadError`. An update comes with its job's id."""

    def confirmed_s(self, job: JobRecord) -> float:
        """The time of its trays' last heartbeat, to which its progress advances."""

    def ready_replicas(self, job: JobRecord) -> int: ...

    def writers(self) -> Mapping[str, str]:
        """The jobs that may be writing to their folders, with their tenants."""

    def stop(self, job_id: str, error: str | None = None) -> None:
        """Stop a job's tasks without waiting for a commit. With an `error`, the job fails."""

    async def kill(self, job_id: str, error: str) -> None:
        """The same with no grace period. Returns once its processes are gone."""
