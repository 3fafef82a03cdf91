"""The contract between the kernel and the kinds of job that do real work."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

from myriad.errors import MyriadError
from myriad.specs.real_jobs import RealJobSpec, ServedModels
from myriad_kernel.core.steps import Pace
from myriad_kernel.drivers.node.launch import Ending, Launch
from myriad_kernel.drivers.node.ranks.report_file import Item

SpecT = TypeVar("SpecT", bound=RealJobSpec)
SpecT_co = TypeVar("SpecT_co", bound=RealJobSpec, covariant=True)


class WorkerLost(Exception):
    """A worker's process died. Left uncaught, it interrupts the gang, as a fault would."""


class ProgramFailed(MyriadError):
    """The user's program has exited with an error, as a shell would give it."""

    reason = "COMMAND_FAILED"

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Worker(Protocol):
    """An object in a Ray actor of its own, whose output goes to the job's log.

    Its async methods share one event loop, and each plain one runs in a thread. A `MyriadError`
    arrives as it was raised, and any other exception as a `MyriadError` that names it.
    """

    @property
    def pid(self) -> int: ...

    async def call(self, method: str, *arguments: object) -> Any: ...

    def stream(self, method: str, *arguments: object) -> AsyncGenerator[Any, None]:
        """What a generator method yields. Closing this closes that generator too."""

    def follow(self, method: str, *arguments: object) -> AsyncGenerator[Any, None]:
        """The same for the job's own work, which begins once and goes on without a server.

        After a restart it yields what was missed, and perhaps the last few items again.
        """

    async def watch(self) -> None:
        """Raise `WorkerLost` once the process has died."""

    async def stop(self) -> None:
        """End it, and all that it started. The end of its lease does that too."""


class Program(Protocol):
    """One rank of a command: a child of its node's agent, whose output goes to the job's log."""

    async def port(self, address: str) -> int:
        """A free one on its node, and the same however often it is asked for."""

    async def run(self, prepare: Callable[[], Awaitable[Launch]]) -> Ending:
        """Start it, unless an earlier server has, and wait for its first process to end."""

    async def reports(self, done: int) -> tuple[Sequence[Item], int]:
        """What its report file says past `done`, and the next position. Empty after its end."""

    def read_once_stopped(self, done: int, reader: Callable[[Sequence[Item]], None]) -> None:
        """`reader` is given what is reported past `done`, when its grace period is over."""

    async def service(self, method: str, *arguments: object) -> Any:
        """Call a method of its `ServiceCalls`, once it has started. None if it could not."""

    async def stop(self) -> None:
        """End it, so that its rank can run another. The end of its lease does that too."""


class Files(Protocol):
    """A gang's files on one node."""

    async def fetch(self, stored: Path) -> Path:
        """Bring a registry's file, whose name is its SHA-256, or its folder of links to such."""

    async def discard(self, fetched: Path) -> None:
        """This folder is needed no more. The end of the lease says that of all."""

    async def folder(self) -> Path:
        """The job's folder as the workers here see it."""

    async def save(self, part: str = "") -> Path:
        """Bring that folder, or a path in it, back from all the gang's nodes. Returns where to."""

    async def close(self) -> None: ...


class Assignment(Protocol[SpecT_co]):
    """One gang of a real job, for as long as it holds its lease."""

    @property
    def job_id(self) -> str: ...

    @property
    def tenant(self) -> str: ...

    @property
    def owner(self) -> str: ...

    @property
    def spec(self) -> SpecT_co:
        """As it is now. A serving job's changes while it runs."""

    @property
    def restarts(self) -> int:
        """How often the job has been stopped before, by a fault or a preemption, or retried."""

    @property
    def measured_step(self) -> int | None:
        """The last step that the job had figures for when this began."""

    @property
    def trays(self) -> Mapping[str, int]:
        """The chips on each tray, in rank order."""

    @property
    def plan_variables(self) -> Mapping[str, str]:
        """What a program is told of its job's plan, if that has one."""

    @property
    def addresses(self) -> Sequence[str]:
        """Of each worker's node, in rank order."""

    @property
    def accelerators(self) -> int:
        """Those that its workers really have, together."""

    async def create_folder(self, uploads: Mapping[str, Path]) -> None:
        """Fill the job's folder from `resume_from` and these, unless an earlier attempt has."""

    def files(self, rank: int = 0) -> Files: ...

    def node_folder(self, rank: int) -> Path:
        """Where that rank's node keeps what outlasts a lease."""

    async def spawn(self, target: str, *arguments: object, rank: int = 0) -> Worker:
        """Make a `module:Class` in a new process, unless an earlier server has left the same."""

    async def program(self, rank: int) -> Program:
        """Make ready to run a command on that rank's node."""

    async def spec_changed(self, seen: RealJobSpec) -> None:
        """Return once `spec` is no longer `seen`."""

    def measured(
        self, step: int, values: Mapping[str, float], progress: float, *, keeps_later: bool = False
    ) -> None:
        """Record figures. They join any at that step, and by default replace later steps'."""

    def paced(self, pace: Pace) -> None: ...

    async def stored(self) -> None:
        """Return once all that has been reported is in the database."""

    def watch_output(self, watcher: Callable[[int, str], None]) -> None:
        """It is given each rank's lines as they are logged."""

    def checkpointed(self, progress: float) -> None:
        """A later attempt would start from here."""

    def set_ready(self, models: ServedModels | None) -> None:
        """What this replica answers with, or None while it is changing that."""

    def abandon(self, models: ServedModels, reason: str) -> bool:
        """These do not load. True if the spec is about to name others, such as the former ones."""

    def log(self, line: str) -> None: ...

    def mask(self, secrets: Iterable[str]) -> None:
        """Keep these out of the log."""


class TaskKind(Protocol[SpecT]):
    """Assembly registers one for each kind of real job."""

    def admit(self, tenant: str, spec: SpecT, job_id: str | None) -> SpecT:
        """The spec with its references pinned and `memory` filled in, or a `MyriadError`.

        It changes nothing. An update comes with the id of its job.
        """

    async def run(self, assignment: Assignment[SpecT]) -> str:
        """Do one gang's work, and return the job's `output`. A `MyriadError` fails the job.

        It is cancelled when the lease ends. Its workers are then stopped at once, except those of
        a surplus replica, which live until it returns so that it can finish its requests. On a Ray
        cluster, the next server runs it again for the same workers.
        """
