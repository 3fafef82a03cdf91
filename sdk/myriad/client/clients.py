"""The client for ordinary Python code, and the one for asyncio."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import aclosing, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, Self

from myriad.client import calls
from myriad.client.connection import Deadline
from myriad.client.parts import LazyPart, Via, in_thread
from myriad.client.transport import AsyncTransport, ClientSettings, Transport
from myriad.errors import MyriadError
from myriad.registry import Progress
from myriad.resources import ExecResult, Job, JobEvent, Terminal
from myriad.specs.loading import JobSource, load_job
from myriad.specs.real_jobs import RealJobSpec

if TYPE_CHECKING:
    from myriad.client.admin_calls import (
        Audit,
        Hardware,
        Holds,
        Nodes,
        Reservations,
        Secrets,
        Tenants,
        Tokens,
    )
    from myriad.client.app_calls import Apps, AsyncApps
    from myriad.client.datasets import Datasets
    from myriad.client.job_sessions import ForwardedPort, Stdin
    from myriad.client.knowledge_upload import Knowledge
    from myriad.client.models import Models
    from myriad.client.routes import Routes


class _Client(calls.Calls[Via]):
    _transport_type: ClassVar[type[Any]]

    models: "LazyPart[Models[Via]]" = LazyPart("models", "Models")
    datasets: "LazyPart[Datasets[Via]]" = LazyPart("datasets", "Datasets")
    routes: "LazyPart[Routes[Via]]" = LazyPart("routes", "Routes")
    knowledge: "LazyPart[Knowledge[Via]]" = LazyPart("knowledge_upload", "Knowledge")
    hardware: "LazyPart[Hardware[Via]]" = LazyPart("admin_calls", "Hardware")
    holds: "LazyPart[Holds[Via]]" = LazyPart("admin_calls", "Holds")
    reservations: "LazyPart[Reservations[Via]]" = LazyPart("admin_calls", "Reservations")
    nodes: "LazyPart[Nodes[Via]]" = LazyPart("admin_calls", "Nodes")
    secrets: "LazyPart[Secrets[Via]]" = LazyPart("admin_calls", "Secrets")
    tenants: "LazyPart[Tenants[Via]]" = LazyPart("admin_calls", "Tenants")
    tokens: "LazyPart[Tokens[Via]]" = LazyPart("admin_calls", "Tokens")
    audit: "LazyPart[Audit[Via]]" = LazyPart("admin_calls", "Audit")

    def __init__(
        self,
        address: str | None = None,
        token: str | None = None,
        *,
        ca_file: str | Path | None = None,
        timeout_s: float = 60.0,
        retry_s: float = 2.0,
        reconnect_s: float = 60.0,
    ) -> None:
        settings = ClientSettings(address, token, ca_file, timeout_s, retry_s, reconnect_s)
        super().__init__(self._transport_type(settings))

    def forward(
        self,
        job_id: str,
        port: int,
        *,
        local_port: int = 0,
        rank: int = 0,
        on_error: Callable[[MyriadError], None] | None = None,
    ) -> "ForwardedPort":
        """For `with` or `async with`. Its `port` on 127.0.0.1 leads to a running command's.

        `on_error` is told, from another thread, why a connection failed.
        """
        from myriad.client.job_sessions import ForwardedPort

        settings = self._transport.settings  # type: ignore[attr-defined]
        return ForwardedPort(settings, job_id, port, local_port, rank, on_error)


class Client(_Client[Transport]):
    """Talks to a Myriad server, by default the one in `MYRIAD_HOME`.

    Each call has `timeout_s` to finish. While the server is unavailable, calls that are safe to
    repeat are retried for `retry_s`, and a watch for `reconnect_s`, which outlasts a restart.
    `address` may list a leader and its standbys, with commas, and a call then outlasts a takeover.
    A call over the token's rate waits for its turn, unless `retry_s` is 0. `ca_file` holds the
    certificates to trust, where the server's is not from a public authority.
    """

    _transport_type = Transport
    apps: "LazyPart[Apps]" = LazyPart("app_calls", "Apps")

    def submit(
        self,
        job: JobSource,
        *,
        arguments: Sequence[str] = (),
        request_id: str | None = None,
        validate_only: bool = False,
        progress: Progress | None = None,
    ) -> Job | Any:
        """Submit a file, a dict or a spec. A job that can never run comes back `rejected`.

        A spec with a `sweep` gives a list of jobs, which are stored all together or not at all.
        Whatever a real job names by a path or a hub id is uploaded first, and `progress` is told.
        A Slurm batch script gets the `arguments`.
        """
        from myriad.client.job_inputs import publish

        spec = publish(self._transport, load_job(job, self, arguments), validate_only, progress)
        return self._transport.send(calls.submit(spec, request_id, validate_only))

    def watch(
        self, job_id: str, *, after_sequence: int = 0, timeout_s: float | None = None
    ) -> Iterator[JobEvent]:
        """Yield a job's events, past ones first, until it ends. A broken stream is resumed."""
        self.job(job_id)  # Fails quickly if the server was never there.
        with calls.watching(job_id, after_sequence, timeout_s) as resume:
            yield from self._transport.follow(resume, timeout_s)

    def wait(self, job_id: str, *, timeout_s: float | None = None) -> Job:
        """Return the job once it has ended, in whichever state."""
        for _ in self.watch(job_id, timeout_s=timeout_s):
            pass
        return self.job(job_id)

    def wait_all(self, *ids: str, timeout_s: float | None = None) -> list[Job]:
        """The same for jobs, ranges and sweeps, as `jobs` takes them."""
        deadline = Deadline(timeout_s)
        return [
            job if job.state.ended else self.wait(job.id, timeout_s=deadline.left_s)
            for job in (self.jobs(*ids) if ids else ())
        ]

    def logs(self, job_id: str, *, follow: bool = False) -> Iterator[str]:
        """Yield what a real job has printed, in chunks. With `follow`, until it ends."""
        self.job(job_id)
        for chunk in self._transport.follow(calls.log(job_id, follow), None):
            yield chunk.text

    def exec(
        self,
        job_id: str,
        command: str | Sequence[str],
        *,
        rank: int = 0,
        stdin: "Stdin" = b"",
        stdout: BinaryIO | None = None,
        stderr: BinaryIO | None = None,
        terminal: Terminal | None = None,
    ) -> ExecResult:
        """Run a program in a running command's sandbox. Text is run by `sh -c`."""
        from myriad.client.job_sessions import execute

        return execute(self._transport, job_id, command, rank, stdin, (stdout, stderr), terminal)

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncClient(_Client[AsyncTransport]):
    """`Client`, for asyncio. Use it within one event loop."""

    _transport_type, _is_async = AsyncTransport, True
    apps: "LazyPart[AsyncApps]" = LazyPart("app_calls", "AsyncApps")

    async def submit(
        self,
        job: JobSource,
        *,
        arguments: Sequence[str] = (),
        request_id: str | None = None,
        validate_only: bool = False,
        progress: Progress | None = None,
    ) -> Job | Any:
        from myriad.client.job_inputs import publish

        # It may read a file or the hub.
        spec = await in_thread(
            self._transport, lambda sender: load_job(job, calls.Calls(sender), arguments)
        )
        if isinstance(spec, RealJobSpec):
            spec = await in_thread(
                self._transport, lambda sender: publish(sender, spec, validate_only, progress)
            )
        return await self._transport.send(calls.submit(spec, request_id, validate_only))

    async def watch(
        self, job_id: str, *, after_sequence: int = 0, timeout_s: float | None = None
    ) -> AsyncGenerator[JobEvent, None]:
        await self.job(job_id)
        with calls.watching(job_id, after_sequence, timeout_s) as resume:
            async with aclosing(self._transport.follow(resume, timeout_s)) as events:
                async for event in events:
                    yield event

    async def wait(self, job_id: str, *, timeout_s: float | None = None) -> Job:
        async for _ in self.watch(job_id, timeout_s=timeout_s):
            pass
        return await self.job(job_id)

    async def wait_all(self, *ids: str, timeout_s: float | None = None) -> list[Job]:
        deadline = Deadline(timeout_s)
        return [
            job if job.state.ended else await self.wait(job.id, timeout_s=deadline.left_s)
            for job in (await self.jobs(*ids) if ids else ())
        ]

    async def logs(self, job_id: str, *, follow: bool = False) -> AsyncGenerator[str, None]:
        await self.job(job_id)
        async with aclosing(self._transport.follow(calls.log(job_id, follow), None)) as chunks:
            async for chunk in chunks:
                yield chunk.text

    async def exec(
        self,
        job_id: str,
        command: str | Sequence[str],
        *,
        rank: int = 0,
        stdin: "Stdin" = b"",
        stdout: BinaryIO | None = None,
        stderr: BinaryIO | None = None,
        terminal: Terminal | None = None,
    ) -> ExecResult:
        from myriad.client.job_sessions import execute

        # If this is cancelled, closing the connection ends the thread and the program.
        with closing(Transport(self._transport.settings)) as transport:
            return await asyncio.to_thread(
                execute, transport, job_id, command, rank, stdin, (stdout, stderr), terminal
            )

    async def close(self) -> None:
        await self._transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
