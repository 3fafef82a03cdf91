"""A gang of programs whose first answers HTTP, such as a replica's engine."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from myriad.specs.programs import ProgramSpec
from myriad.specs.real_jobs import RealJobSpec
from myriad_kernel.drivers.node.launch import Ending, Launch, Service
from myriad_kernel.drivers.node.sandbox import Mount
from myriad_kernel.drivers.tasks.command import CommandRunner, Gang, Inputs
from myriad_kernel.drivers.tasks.contract import Assignment, Files, WorkerLost
from myriad_kernel.drivers.tasks.service_link import ServiceLink

_SHOWN_IN = Path("/myriad/models")


@dataclass
class Place:
    """Where one rank is about to start."""

    rank: int
    gang: Gang
    key: str = field(repr=False)
    is_offline: bool
    _files: Files
    _is_sandboxed: bool
    mounts: list[Mount] = field(default_factory=list)

    async def show(self, stored: Path) -> str:
        """Bring a registry's file or folder. Returns its path as the program sees it."""
        fetched = await self._files.fetch(stored)
        target = _SHOWN_IN / stored.name if self._is_sandboxed else fetched
        self.mounts.append(Mount(fetched, target))
        return str(target)


# A rank's command, and variables that the job's own replace.
Recipe = Callable[[Place], Awaitable[tuple[Sequence[str], Mapping[str, str]]]]


class ServiceGang:
    """It runs one command after another under one lease."""

    def __init__(
        self, commands: CommandRunner, assignment: Assignment[RealJobSpec], spec: ProgramSpec
    ) -> None:
        self._commands, self._assignment, self._spec = commands, assignment, spec
        self._gang: Gang | None = None
        self._runs: list[asyncio.Task[Ending]] = []
        self._link: ServiceLink | None = None
        # What the latest command was given on each rank's node.
        self._fetched: dict[int, set[Path]] = {}
        # Whether an earlier server started what runs now.
        self.is_adopted = False

    async def start(self, label: str, recipe: Recipe) -> ServiceLink | None:
        """None if it has ended already. What an earlier server left is kept if it has `label`."""
        key, self.is_adopted = secrets.token_urlsafe(32), True
        self._assignment.mask([key])
        inputs = self._commands.inputs(self._assignment, self._spec)
        try:
            gang = self._gang = await Gang.open(self._assignment)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        launch = partial(self._launch, inputs, gang, Service(label, key), recipe)
        self._runs = [
            asyncio.create_task(program.run(partial(launch, rank)))
            for rank, program in enumerate(gang.programs)
        ]
        attaching = asyncio.create_task(gang.programs[0].service("attach"))
        try:
            await asyncio.wait([attaching, *self._runs], return_when=asyncio.FIRST_COMPLETED)
            if not attaching.done() or attaching.result() is None:
                return None
        finally:
            attaching.cancel()
        if attaching.result() != label:
            await self.stop()
            return await self.start(label, recipe)
        self._link = ServiceLink(gang.programs[0])
        return self._link

    async def ending(self) -> Ending:
        """That of the first rank to end."""
        done, _ = await asyncio.wait(self._runs, return_when=asyncio.FIRST_COMPLETED)
        if (first := next(run for run in self._runs if run in done)).cancelled():
            raise WorkerLost("its engine was stopped.")
        return first.result()

    async def is_exposed(self) -> bool:
        """Whether others on its machine can reach its port."""
        return bool(self._gang and await self._gang.programs[0].service("is_exposed"))

    async def stop(self) -> None:
        gang, self._gang = self._gang, None
        self.let_go()
        await asyncio.gather(*(program.stop() for program in (gang.programs if gang else ())))

    def let_go(self) -> None:
        """Its processes go on, until their lease ends."""
        if self._link:
            self._link.close()
        for run in self._runs:
            run.cancel()
            run.add_done_callback(lambda run: run.cancelled() or run.exception())

    async def _launch(
        self, inputs: Inputs, gang: Gang, service: Service, recipe: Recipe, rank: int
    ) -> Launch:
        self.is_adopted, files = False, self._assignment.files(rank)
        launch = await self._commands.launch(self._assignment, inputs, gang, rank)
        sandbox = launch.sandbox
        is_offline = sandbox.is_on and len(gang.programs) == 1
        place = Place(rank, gang, service.key, is_offline, files, sandbox.is_on)
        command, variables = await recipe(place)
        uploads = {name: await files.fetch(path) for name, path in inputs.uploads.items()}
        fetched = {mount.source for mount in place.mounts}
        for stale in self._fetched.get(rank, set()) - fetched - {m.source for m in sandbox.mounts}:
            await files.discard(stale)
        self._fetched[rank] = fetched
        # The site's interface is not in a network of its own.
        loopback = {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"} if is_offline else {}
        return replace(
            launch,
            command=tuple(command),
            variables={**loopback, **variables, **launch.variables},
            sandbox=replace(
                sandbox, mounts=(*sandbox.mounts, *place.mounts), is_offline=is_offline
            ),
            service=replace(service, uploads=uploads),
        )
