"""`kind: command`: the tenant's own program, once on each tray."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from signal import Signals
from typing import NamedTuple, TypeVar

from myriad.errors import InvalidInput, MyriadError, PermissionDenied
from myriad.specs.any_job import JobSpec
from myriad.specs.cluster import ClusterSpec
from myriad.specs.mounts import MountSpec
from myriad.specs.programs import ProgramSpec
from myriad.specs.real_jobs import CommandSpec, RealJobSpec, ServeSpec
from myriad.units import format_bytes
from myriad_kernel.access.secrets import SecretStore
from myriad_kernel.drivers.node.launch import Ending, Launch
from myriad_kernel.drivers.node.sandbox import Mount, Sandbox
from myriad_kernel.drivers.tasks.contract import Assignment, Program, ProgramFailed
from myriad_kernel.drivers.tasks.files import CopiedFiles
from myriad_kernel.drivers.tasks.mounts import pool_for_image, sandbox_for
from myriad_kernel.drivers.tasks.setup import setup_of
from myriad_kernel.drivers.tasks.steps.monitor import StepMonitor

_LOOPBACK = "127.0.0.1"
# Between two saves of the folder: ten times as long as the last took, within these.
_SAVE_AFTER_WALL_S = 3.0, 30.0
# Linux starts no program with more arguments and variables than this.
_MOST_TEXT_BYTES = 2**21
ProgramT = TypeVar("ProgramT", bound=ProgramSpec)


class Inputs(NamedTuple):
    spec: ProgramSpec
    uploads: Mapping[str, Path]
    # None for one that has been deleted.
    secrets: Mapping[str, str | None]


class Gang(NamedTuple):
    """By rank. They meet at the first one's `port`."""

    programs: Sequence[Program]
    addresses: Sequence[str]
    port: int

    @classmethod
    async def open(cls, assignment: Assignment[RealJobSpec]) -> "Gang":
        addresses = assignment.addresses
        if len(set(addresses)) == 1:
            addresses = [_LOOPBACK] * len(addresses)
        async with asyncio.TaskGroup() as group:
            opening = [group.create_task(assignment.program(n)) for n in range(len(addresses))]
        programs = [task.result() for task in opening]
        return cls(programs, addresses, await programs[0].port(addresses[0]))


class CommandRunner:
    def __init__(
        self,
        cluster: Callable[[], ClusterSpec],
        uploaded: Callable[[str, str], Path],
        registered: Callable[[str, MountSpec], tuple[MountSpec, Path]],
        secrets: SecretStore,
        private: Sequence[Path],
    ) -> None:
        """`uploaded` finds a tenant's file by its digest, and `registered` a data set or a model,
        with the mount pinned to its version. No sandbox shows what is `private`.
        """
        self._cluster, self._uploaded, self._registered = cluster, uploaded, registered
        self._secrets, self._private = secrets, private

    def admit(self, tenant: str, spec: CommandSpec, job_id: str | None) -> CommandSpec:
        self.require_permission(tenant)
        spec = self.admit_program(tenant, spec)
        if spec.image:
            pool = pool_for_image(self._cluster(), tenant, spec)
            spec = spec.model_copy(update={"pool": pool, "pools": ()})
        return spec

    def admit_program(self, tenant: str, spec: ProgramT) -> ProgramT:
        words = *spec.command, *spec.env, *spec.env.values()
        if sum(len(word.encode()) for word in words) > _MOST_TEXT_BYTES:
            raise InvalidInput(
                f"env: with the command, it passes the limit of {format_bytes(_MOST_TEXT_BYTES)}. "
                "Move long text to `files`."
            )
        for name, digest in spec.files.items():
            if name == ".":
                raise InvalidInput("files: only a folder can go to `.`. Give this file a name.")
            self._uploaded(tenant, digest)
        sandbox_for(self._cluster(), tenant, spec.mounts, ())
        mounts = (each if each.path else self._registered(tenant, each)[0] for each in spec.mounts)
        return spec.model_copy(update={"mounts": tuple(mounts)})

    def check_secrets(self, tenant: str, user: str, names: Sequence[str]) -> None:
        for name in names:
            if self._secrets.read(tenant, name, user) is None:
                raise InvalidInput(f"secrets: {_missing_secret(name)}", "SECRET_NOT_FOUND")

    async def check_setup(self, tenant: str, spec: JobSpec) -> None:
        """Apart from `admit`, since listing a large folder would hold up the server."""
        program = spec.engine if isinstance(spec, ServeSpec) else spec
        if not (isinstance(program, ProgramSpec) and (program.setup or program.requirements)):
            return
        try:
            self.require_permission(tenant)
            uploads = self._uploads(tenant, program)
        except MyriadError:
            return  # `admit` says so, unless this repeats a request that was accepted.
        await asyncio.to_thread(setup_of, program, uploads, {}, Path())

    async def run(self, assignment: Assignment[CommandSpec]) -> str:
        tenant, spec = assignment.tenant, assignment.spec
        self.require_permission(tenant)
        if spec.image:
            pool_for_image(self._cluster(), tenant, spec)
        inputs, monitor = self.inputs(assignment, spec), StepMonitor(assignment)
        await assignment.create_folder(inputs.uploads)
        gang = await Gang.open(assignment)
        # The first rank to fail ends the others, which would otherwise wait for it for ever.
        async with asyncio.TaskGroup() as group:
            saving = group.create_task(_keep_saving(assignment))
            watching = group.create_task(monitor.watch())
            launch = partial(self._launch, assignment, inputs, gang)
            ranks = [
                _run_rank(assignment, rank, monitor, program, partial(launch, rank))
                for rank, program in enumerate(gang.programs)
            ]
            await asyncio.wait([group.create_task(rank) for rank in ranks])
            saving.cancel()
            watching.cancel()
        return ""

    def inputs(self, assignment: Assignment[RealJobSpec], spec: ProgramSpec) -> Inputs:
        tenant = assignment.tenant
        uploads = self._uploads(tenant, spec)
        secrets = {
            name: self._secrets.read(tenant, name, assignment.owner) for name in spec.secrets
        }
        assignment.mask(filter(None, secrets.values()))
        return Inputs(spec, uploads, secrets)

    async def launch(
        self, assignment: Assignment[RealJobSpec], inputs: Inputs, gang: Gang, rank: int
    ) -> Launch:
        """Only for a rank that has yet to begin. One that runs needs no secret or mount again.

        It has no folder yet.
        """
        spec, uploads, secrets = inputs
        if missing := [name for name, value in secrets.items() if value is None]:
            raise MyriadError(_missing_secret(missing[0]), "SECRET_NOT_FOUND")
        values, setup = {name: value or "" for name, value in secrets.items()}, None
        if spec.setup or spec.requirements:
            cache = assignment.node_folder(rank) / "setups" / assignment.tenant
            setup = await asyncio.to_thread(setup_of, spec, uploads, values, cache)
        variables = {**_variables(assignment, rank, gang), **spec.env, **values}
        sandbox = await self._sandbox(assignment, spec.mounts, rank)
        return Launch(spec.command, Path(), variables, gang.addresses[rank], sandbox, setup)

    def _uploads(self, tenant: str, spec: ProgramSpec) -> dict[str, Path]:
        return {name: self._uploaded(tenant, digest) for name, digest in spec.files.items()}

    async def _launch(
        self, assignment: Assignment[CommandSpec], inputs: Inputs, gang: Gang, rank: int
    ) -> Launch:
        launch, files = await self.launch(assignment, inputs, gang, rank), assignment.files(rank)
        # Or torchrun would kill its workers 30 s after SIGTERM, whatever the job's grace.
        patience = {"TORCH_ELASTIC_SHUTDOWN_TIMEOUT": str(math.ceil(assignment.spec.grace))}
        return replace(
            launch,
            folder=await files.folder(),
            variables={**patience, **launch.variables},
            image=assignment.spec.image or "",
            is_copy=isinstance(files, CopiedFiles),
        )

    async def _sandbox(
        self, assignment: Assignment[RealJobSpec], mounts: Sequence[MountSpec], rank: int
    ) -> Sandbox:
        tenant = assignment.tenant
        work_dirs = (Path(pool.work_dir) for pool in self._cluster().pools if pool.work_dir)
        private = *self._private, *work_dirs, assignment.node_folder(rank)
        sandbox = sandbox_for(self._cluster(), tenant, mounts, private)
        fetch = assignment.files(rank).fetch
        fetched = [
            Mount(await fetch(self._registered(tenant, each)[1]), Path(each.target))
            for each in mounts
            if not each.path
        ]
        return replace(sandbox, mounts=(*sandbox.mounts, *fetched))

    def require_permission(self, tenant: str) -> None:
        if tenant not in self._cluster().allow_commands:
            raise PermissionDenied(
                f"Tenant {tenant} may not run commands. "
                f"An admin can allow it: myriad cluster allow-commands {tenant}",
                "COMMANDS_NOT_ALLOWED",
            )


async def _keep_saving(assignment: Assignment[CommandSpec]) -> None:
    """So that the loss of a node costs little."""
    (least_s, most_s), took_s, told = _SAVE_AFTER_WALL_S, 0.0, ""
    while True:
        await asyncio.sleep(min(max(10 * took_s, least_s), most_s))
        began_s = time.monotonic()
        try:
            await assignment.files().save()
        except (OSError, MyriadError) as error:
            if (kind := getattr(error, "reason", "OS")) != told:
                assignment.log(f"[The working folder could not be copied to the server: {error}]")
            told = kind
        else:
            told = ""
        took_s = time.monotonic() - began_s


async def _run_rank(
    assignment: Assignment[CommandSpec],
    rank: int,
    monitor: StepMonitor,
    program: Program,
    prepare: Callable[[], Awaitable[Launch]],
) -> None:
    ending = await monitor.run_rank(rank, program, prepare)
    if ending.error:
        raise MyriadError(ending.error, "COMMAND_FAILED")
    if status := ending.status:
        problem = _problem(assignment, rank, ending)
        raise ProgramFailed(problem, status if status > 0 else 128 - status)


def _problem(assignment: Assignment[CommandSpec], rank: int, ending: Ending) -> str:
    who = f"rank {rank}" if len(assignment.trays) > 1 else "The command"
    return f"{who} {how_it_ended(ending)}. `myriad logs {assignment.job_id}` has its output."


def how_it_ended(ending: Ending) -> str:
    if ending.outgrown_bytes:
        return (
            f"was killed for using more than its {format_bytes(ending.outgrown_bytes)} of memory. "
            "Ask for more `memory`, or on a real pool for more chips"
        )
    status = ending.status
    return f"exited with status {status}" if status >= 0 else f"was ended by {_signal(-status)}"


def _missing_secret(name: str) -> str:
    return (
        f"{name} is not among your secrets or the tenant's. `myriad secret set {name}` stores it."
    )


def _variables(assignment: Assignment[RealJobSpec], rank: int, gang: Gang) -> dict[str, str]:
    address, port = gang.addresses[0], gang.port
    tray, chips = list(assignment.trays.items())[rank]
    ranks = len(assignment.trays)
    # torchrun reads its options from these, under the prefix PET_.
    rendezvous = {"MASTER_ADDR": address, "MASTER_PORT": port, "NNODES": ranks, "NODE_RANK": rank}
    variables = {
        **rendezvous,
        **{f"PET_{name}": value for name, value in rendezvous.items()},
        "RANK": rank,
        "WORLD_SIZE": ranks,
        "LOCAL_RANK": 0,
        "MYRIAD_JOB_ID": assignment.job_id,
        "MYRIAD_RESTARTS": assignment.restarts,
        "MYRIAD_TRAY": tray,
        "MYRIAD_TRAY_CHIPS": chips,
    }
    if assignment.plan_variables:  # A layout has a rank for each chip, simulated or not.
        variables |= {**assignment.plan_variables, "PET_NPROC_PER_NODE": chips}
    return {name: str(value) for name, value in variables.items()}


def _signal(number: int) -> str:
    return next((each.name for each in Signals if each == number), f"signal {number}")
