"""myriad.v1.JobSessionService."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

import structlog

from myriad.errors import Conflict, InvalidInput, MyriadError, PermissionDenied
from myriad.resources import JobState, Role
from myriad.sbatch.allocation import SCRIPT_VARIABLE
from myriad.specs.real_jobs import CommandSpec
from myriad.units import counted
from myriad.v1 import job_sessions_pb2 as pb
from myriad_kernel.access import Caller
from myriad_kernel.api.jobs import managed_job
from myriad_kernel.api.rpc import needs
from myriad_kernel.controller import Controller
from myriad_kernel.drivers.node.ranks.sessions import Chunk, Terminal
from myriad_kernel.drivers.tasks.contract import WorkerLost
from myriad_kernel.drivers.tasks.program import AgentProgram

log = structlog.get_logger()

_POLL_WALL_S = 0.05
_LARGEST_TERMINAL = 10_000

_Input = AsyncIterator[bytes | Terminal]


class JobSessionService:
    """Not for viewers or colleagues: whoever is inside a job can read its secrets."""

    descriptor = pb.DESCRIPTOR.services_by_name["JobSessionService"]

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._closing: set[asyncio.Task[None]] = set()

    @needs(Role.USER)
    async def Exec(
        self, request: pb.ExecRequest, caller: Caller, later: AsyncIterator[pb.ExecRequest]
    ) -> AsyncGenerator[pb.ExecResponse, None]:
        async def typed() -> _Input:
            yield request.stdin
            async for each in later:
                if terminal := _terminal(each):
                    yield terminal
                yield each.stdin

        if not request.command or "\0" in "".join((*request.command, request.terminal.kind)):
            raise InvalidInput("command: give a program and its arguments, without NUL characters.")
        program = await self._program(request.id, request.rank, caller)
        # The audit log hears of a call only at its end.
        log.info("exec_started", job=request.id, rank=request.rank)
        wanted = tuple(request.command), _terminal(request)
        async with aclosing(self._session(program, typed(), "execute", *wanted)) as chunks:
            async for chunk in chunks:
                yield pb.ExecResponse(stdout=chunk.stdout, stderr=chunk.stderr, status=chunk.status)

    @needs(Role.USER)
    async def Forward(
        self, request: pb.ForwardRequest, caller: Caller, later: AsyncIterator[pb.ForwardRequest]
    ) -> AsyncGenerator[pb.ForwardResponse, None]:
        async def sent() -> _Input:
            yield request.data
            async for each in later:
                yield each.data

        if not 0 < request.port < 2**16:
            raise InvalidInput("port: should be from 1 to 65535.")
        program = await self._program(request.id, request.rank, caller)
        async with aclosing(self._session(program, sent(), "connect", request.port)) as chunks:
            async for chunk in chunks:
                yield pb.ForwardResponse(data=chunk.stdout)

    async def _program(self, job_id: str, rank: int, caller: Caller) -> AgentProgram:
        """Once it has started."""
        while True:
            job = managed_job(self._controller, job_id, caller, "reach inside it")
            if not isinstance(job.spec, CommandSpec):
                raise Conflict(f"{job.id} runs no command, so there is no way in.", "NO_COMMAND")
            if SCRIPT_VARIABLE in job.spec.env and job.owner != caller.user:
                raise PermissionDenied(
                    f"{job.id} is a batch script, with variables from {job.owner}'s shell. Only "
                    "its owner may reach inside it.",
                    "NOT_OWNER",
                )
            if job.state is not JobState.RUNNING or not job.working_leases:
                raise Conflict(f"{job.id} is {job.state}, and not running.", "NOT_RUNNING")
            lease = job.working_leases[0]
            if not 0 <= rank < len(lease.nodes):
                ranks = counted(len(lease.nodes), "rank")
                raise InvalidInput(f"rank: {job.id} has {ranks}, counted from 0.")
            if program := self._controller.driver.tasks.started_program(lease.epoch, rank):
                await self._require_permission(job.tenant, program)
                return program
            await asyncio.sleep(_POLL_WALL_S)

    async def _require_permission(self, tenant: str, program: AgentProgram) -> None:
        """A command goes on when its permission is withdrawn, but nothing new may start in it."""
        is_sandboxed, cluster = await _ask(program, "is_sandboxed"), self._controller.state.spec
        if tenant not in (cluster.allow_commands if is_sandboxed else cluster.allow_unsandboxed):
            how = "" if is_sandboxed else " without a sandbox"
            problem = f"Tenant {tenant} may no longer run commands{how}."
            raise PermissionDenied(problem, "COMMANDS_NOT_ALLOWED")

    async def _session(
        self, program: AgentProgram, inputs: _Input, how: str, *wanted: object
    ) -> AsyncGenerator[Chunk, None]:
        name, done = secrets.token_hex(8), 0
        feeding = None
        try:
            if refusal := await _ask(program, "sessions", how, name, *wanted):
                raise refusal
            yield Chunk()
            feeding = asyncio.create_task(_feed(program, name, inputs))
            while True:
                chunks, done = await _ask(program, "sessions", "read", name, done)
                if not chunks:
                    return
                for chunk in chunks:
                    yield chunk
        finally:
            if feeding:
                feeding.cancel()
            # Apart from this call, which may have been cancelled.
            self._closing.add(closing := asyncio.create_task(_close(program, name)))
            closing.add_done_callback(self._closing.discard)


async def _feed(program: AgentProgram, name: str, inputs: _Input) -> None:
    number = 0
    with suppress(MyriadError):
        async for each in inputs:
            if each:
                await _ask(program, "sessions", "write", name, number, each)
                number += 1
        await _ask(program, "sessions", "write", name, number, None)


async def _close(program: AgentProgram, name: str) -> None:
    with suppress(MyriadError):
        await _ask(program, "sessions", "close", name)


async def _ask(program: AgentProgram, method: str, *arguments: object) -> Any:
    try:
        return await program.ask(method, *arguments)
    except WorkerLost:
        raise Conflict("The job has stopped.", "NOT_RUNNING") from None


def _terminal(request: pb.ExecRequest) -> Terminal | None:
    if not request.HasField("terminal"):
        return None
    given = request.terminal
    rows, columns = (min(size, _LARGEST_TERMINAL) for size in (given.rows, given.columns))
    return Terminal(rows, columns, given.kind[:100], given.spares_stdout)
