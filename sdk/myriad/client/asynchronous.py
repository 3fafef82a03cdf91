"""The client for asyncio code. It mirrors `blocking.py`, method for method."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from myriad import resources
from myriad.access import Caller
from myriad.client import calls
from myriad.client.bridge import in_thread
from myriad.client.connection import Backoff, Deadline
from myriad.client.inference import AsyncInference
from myriad.client.parts import LazyPart
from myriad.client.transport import AsyncTransport, ClientSettings
from myriad.cluster import Cluster, ClusterChange, Usage
from myriad.errors import DeadlineExceeded, MyriadError
from myriad.registry import Progress
from myriad.specs.loading import ClusterSource, JobSource, load_cluster, load_job

if TYPE_CHECKING:
    from myriad.client.apps import AsyncApps
    from myriad.client.audit import AsyncAudit
    from myriad.client.datasets import AsyncDatasets
    from myriad.client.hardware import AsyncHardware
    from myriad.client.holds import AsyncHolds
    from myriad.client.knowledge import AsyncKnowledge
    from myriad.client.models import AsyncModels
    from myriad.client.routes import AsyncRoutes
    from myriad.client.secrets import AsyncSecrets
    from myriad.client.tenants import AsyncTenants
    from myriad.client.tokens import AsyncTokens


class AsyncClient(AsyncInference):
    """`Client`, for asyncio. Use it within one event loop."""

    models: "LazyPart[AsyncModels]" = LazyPart("AsyncModels")
    datasets: "LazyPart[AsyncDatasets]" = LazyPart("AsyncDatasets")
    routes: "LazyPart[AsyncRoutes]" = LazyPart("AsyncRoutes")
    apps: "LazyPart[AsyncApps]" = LazyPart("AsyncApps")
    knowledge: "LazyPart[AsyncKnowledge]" = LazyPart("AsyncKnowledge")
    hardware: "LazyPart[AsyncHardware]" = LazyPart("AsyncHardware")
    holds: "LazyPart[AsyncHolds]" = LazyPart("AsyncHolds")
    secrets: "LazyPart[AsyncSecrets]" = LazyPart("AsyncSecrets")
    tenants: "LazyPart[AsyncTenants]" = LazyPart("AsyncTenants")
    tokens: "LazyPart[AsyncTokens]" = LazyPart("AsyncTokens")
    audit: "LazyPart[AsyncAudit]" = LazyPart("AsyncAudit")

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
        self._transport = AsyncTransport(settings)

    async def submit(
        self,
        job: JobSource,
        *,
        request_id: str | None = None,
        validate_only: bool = False,
        progress: Progress | None = None,
    ) -> resources.Job:
        """Submit a file, a dict or a spec. A job that can never run comes back `rejected`.

        Whatever a real job names by a path or a hub id is uploaded first, and `progress` is told.
        """
        from myriad.client.job_inputs import publish_async

        spec = await asyncio.to_thread(load_job, job)  # It may read a file or the hub.
        spec = await publish_async(self._transport, spec, validate_only, progress)
        return await self._transport.send(calls.submit(spec, request_id, validate_only))

    async def job(self, job_id: str) -> resources.Job:
        return await self._transport.send(calls.job(job_id))

    async def jobs(
        self, *, state: str | None = None, tenant: str | None = None
    ) -> list[resources.Job]:
        """The jobs that the caller may see, oldest first."""
        return await self._transport.collect(lambda token: calls.jobs(state, tenant, token))

    async def update(self, job_id: str, **changes: Any) -> resources.Job:
        """Change a serving job's `replicas`, `autoscale`, or the model and adapters it `serves`.

        Admins may change a waiting job's priority, preemptible, time_limit, pool, chips or segment.
        """
        return await self._transport.send(calls.update(job_id, changes))

    async def roll_back(self, job_id: str) -> resources.Job:
        """Return a serving job to what it served before its last update."""
        return await self._transport.send(calls.roll_back(job_id))

    async def cancel(self, job_id: str) -> resources.Job:
        return await self._transport.send(calls.cancel(job_id))

    async def watch(
        self, job_id: str, *, after_sequence: int = 0, timeout_s: float | None = None
    ) -> AsyncGenerator[resources.JobEvent, None]:
        """Yield a job's events, past ones first, until it ends. A broken stream is resumed."""
        deadline, backoff = Deadline(timeout_s), Backoff(self._transport.settings.reconnect_s)
        await self.job(job_id)  # Fails quickly if the server was never there.
        while deadline.left_s != 0:
            try:
                call = calls.watch(job_id, after_sequence)
                async with aclosing(self._transport.stream(call, deadline.left_s)) as events:
                    async for event in events:
                        backoff.succeeded()
                        after_sequence = event.sequence
                        yield event
                return
            except DeadlineExceeded:
                break
            except MyriadError as error:
                await asyncio.sleep(backoff.delay_s(error))
        raise DeadlineExceeded(f"{job_id} had not ended after {timeout_s} s.")

    async def wait(self, job_id: str, *, timeout_s: float | None = None) -> resources.Job:
        """Return the job once it has ended, in whichever state."""
        async for _ in self.watch(job_id, timeout_s=timeout_s):
            pass
        return await self.job(job_id)

    async def logs(self, job_id: str, *, follow: bool = False) -> AsyncGenerator[str, None]:
        """Yield what a real job has printed, in chunks. With `follow`, until it ends."""
        offset, backoff = 0, Backoff(self._transport.settings.reconnect_s)
        await self.job(job_id)
        while True:
            try:
                call = calls.log(job_id, offset, follow)
                async with aclosing(self._transport.stream(call, None)) as chunks:
                    async for chunk in chunks:
                        backoff.succeeded()
                        offset = chunk.end_offset
                        yield chunk.text
                return
            except MyriadError as error:
                await asyncio.sleep(backoff.delay_s(error))

    async def pull(
        self,
        job_id: str,
        path: str = "",
        *,
        out: str | Path | None = None,
        overwrite: bool = False,
        progress: Progress | None = None,
    ) -> resources.PulledFiles:
        """Copy a job's folder, or a path in it, into `out`: by default a folder named for the job.

        A broken pull resumes. Files in `out` that differ are kept and named, unless `overwrite`.
        """
        from myriad.client import job_files

        return await in_thread(
            self._transport,
            lambda sender: job_files.pull(sender, job_id, path, out, overwrite, progress),
        )

    async def delete(
        self, job_id: str, *, progress: Progress | None = None
    ) -> resources.DeletedFiles:
        """Delete an ended job's folder and log. The job and its usage stay."""
        from myriad.client import job_files

        return await in_thread(self._transport, lambda to: job_files.delete(to, job_id, progress))

    async def metrics(self, job_id: str) -> list[resources.StepMetrics]:
        """What a real job has measured at each step, such as its loss."""
        return await self._transport.collect(lambda token: calls.metrics(job_id, token))

    async def why(self, job_id: str) -> resources.Explanation:
        """Why a job is not running, what is in its way, and what would start it."""
        return await self._transport.send(calls.why(job_id))

    async def defragment(
        self, job_id: str | None = None, *, apply: bool = False
    ) -> resources.Defragmentation:
        """The cheapest moves that gather scattered free chips. `apply` makes them."""
        return await self._transport.send(calls.defragment(job_id, apply))

    async def cluster(self) -> Cluster:
        return await self._transport.send(calls.cluster())

    async def apply_cluster(
        self,
        cluster: ClusterSource,
        *,
        validate_only: bool = False,
        etag: str | None = None,
        confirm: bool = False,
    ) -> ClusterChange:
        """Replace the cluster's pools, tenants and policy while jobs run.

        A change that would delete history, or leave a quota unmet, is refused without `confirm`.
        """
        return await self._transport.send(
            calls.apply_cluster(load_cluster(cluster), validate_only, etag, confirm)
        )

    async def usage(self, *, since_s: float = 0.0, until_s: float | None = None) -> list[Usage]:
        """Chip-hours by tenant and pool, over a span of cluster time."""
        return await self._transport.send(calls.usage(since_s, until_s))

    async def whoami(self) -> Caller:
        """The holder of this client's token."""
        return await self._transport.send(calls.whoami())

    async def close(self) -> None:
        await self._transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
