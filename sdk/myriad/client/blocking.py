"""The client for ordinary Python code."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from myriad import resources
from myriad.access import Caller
from myriad.client import calls
from myriad.client.connection import Backoff, Deadline
from myriad.client.inference import Inference
from myriad.client.parts import LazyPart
from myriad.client.transport import ClientSettings, Transport
from myriad.cluster import Cluster, ClusterChange, Usage
from myriad.errors import DeadlineExceeded, MyriadError
from myriad.registry import Progress
from myriad.specs.loading import ClusterSource, JobSource, load_cluster, load_job

if TYPE_CHECKING:
    from myriad.client.apps import Apps
    from myriad.client.audit import Audit
    from myriad.client.datasets import Datasets
    from myriad.client.hardware import Hardware
    from myriad.client.holds import Holds
    from myriad.client.knowledge import Knowledge
    from myriad.client.models import Models
    from myriad.client.routes import Routes
    from myriad.client.secrets import Secrets
    from myriad.client.tenants import Tenants
    from myriad.client.tokens import Tokens


class Client(Inference):
    """Talks to a Myriad server, by default the one in `MYRIAD_HOME`.

    Each call has `timeout_s` to finish. While the server is unavailable, calls that are safe to
    repeat are retried for `retry_s`, and a watch for `reconnect_s`, which outlasts a restart.
    A call over the token's rate waits for its turn, unless `retry_s` is 0. `ca_file` holds the
    certificates to trust, where the server's is not from a public authority.
    """

    models: "LazyPart[Models]" = LazyPart("Models")
    datasets: "LazyPart[Datasets]" = LazyPart("Datasets")
    routes: "LazyPart[Routes]" = LazyPart("Routes")
    apps: "LazyPart[Apps]" = LazyPart("Apps")
    knowledge: "LazyPart[Knowledge]" = LazyPart("Knowledge")
    hardware: "LazyPart[Hardware]" = LazyPart("Hardware")
    holds: "LazyPart[Holds]" = LazyPart("Holds")
    secrets: "LazyPart[Secrets]" = LazyPart("Secrets")
    tenants: "LazyPart[Tenants]" = LazyPart("Tenants")
    tokens: "LazyPart[Tokens]" = LazyPart("Tokens")
    audit: "LazyPart[Audit]" = LazyPart("Audit")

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
        self._transport = Transport(settings)

    def submit(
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
        from myriad.client.job_inputs import publish

        spec = publish(self._transport, load_job(job), validate_only, progress)
        return self._transport.send(calls.submit(spec, request_id, validate_only))

    def job(self, job_id: str) -> resources.Job:
        return self._transport.send(calls.job(job_id))

    def jobs(self, *, state: str | None = None, tenant: str | None = None) -> list[resources.Job]:
        """The jobs that the caller may see, oldest first."""
        return self._transport.collect(lambda token: calls.jobs(state, tenant, token))

    def update(self, job_id: str, **changes: Any) -> resources.Job:
        """Change a serving job's `replicas`, `autoscale`, or the model and adapters it `serves`.

        Admins may change a waiting job's priority, preemptible, time_limit, pool, chips or segment.
        """
        return self._transport.send(calls.update(job_id, changes))

    def roll_back(self, job_id: str) -> resources.Job:
        """Return a serving job to what it served before its last update."""
        return self._transport.send(calls.roll_back(job_id))

    def cancel(self, job_id: str) -> resources.Job:
        return self._transport.send(calls.cancel(job_id))

    def watch(
        self, job_id: str, *, after_sequence: int = 0, timeout_s: float | None = None
    ) -> Iterator[resources.JobEvent]:
        """Yield a job's events, past ones first, until it ends. A broken stream is resumed."""
        deadline, backoff = Deadline(timeout_s), Backoff(self._transport.settings.reconnect_s)
        self.job(job_id)  # Fails quickly if the server was never there.
        while deadline.left_s != 0:
            try:
                for event in self._transport.stream(
                    calls.watch(job_id, after_sequence), deadline.left_s
                ):
                    backoff.succeeded()
                    after_sequence = event.sequence
                    yield event
                return
            except DeadlineExceeded:
                break
            except MyriadError as error:
                time.sleep(backoff.delay_s(error))
        raise DeadlineExceeded(f"{job_id} had not ended after {timeout_s} s.")

    def wait(self, job_id: str, *, timeout_s: float | None = None) -> resources.Job:
        """Return the job once it has ended, in whichever state."""
        for _ in self.watch(job_id, timeout_s=timeout_s):
            pass
        return self.job(job_id)

    def logs(self, job_id: str, *, follow: bool = False) -> Iterator[str]:
        """Yield what a real job has printed, in chunks. With `follow`, until it ends."""
        offset, backoff = 0, Backoff(self._transport.settings.reconnect_s)
        self.job(job_id)
        while True:
            try:
                for chunk in self._transport.stream(calls.log(job_id, offset, follow), None):
                    backoff.succeeded()
                    offset = chunk.end_offset
                    yield chunk.text
                return
            except MyriadError as error:
                time.sleep(backoff.delay_s(error))

    def pull(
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

        return job_files.pull(self._transport, job_id, path, out, overwrite, progress)

    def delete(self, job_id: str, *, progress: Progress | None = None) -> resources.DeletedFiles:
        """Delete an ended job's folder and log. The job and its usage stay."""
        from myriad.client import job_files

        return job_files.delete(self._transport, job_id, progress)

    def metrics(self, job_id: str) -> list[resources.StepMetrics]:
        """What a real job has measured at each step, such as its loss."""
        return self._transport.collect(lambda token: calls.metrics(job_id, token))

    def why(self, job_id: str) -> resources.Explanation:
        """Why a job is not running, what is in its way, and what would start it."""
        return self._transport.send(calls.why(job_id))

    def defragment(
        self, job_id: str | None = None, *, apply: bool = False
    ) -> resources.Defragmentation:
        """The cheapest moves that gather scattered free chips. `apply` makes them."""
        return self._transport.send(calls.defragment(job_id, apply))

    def cluster(self) -> Cluster:
        return self._transport.send(calls.cluster())

    def apply_cluster(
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
        return self._transport.send(
            calls.apply_cluster(load_cluster(cluster), validate_only, etag, confirm)
        )

    def usage(self, *, since_s: float = 0.0, until_s: float | None = None) -> list[Usage]:
        """Chip-hours by tenant and pool, over a span of cluster time."""
        return self._transport.send(calls.usage(since_s, until_s))

    def whoami(self) -> Caller:
        """The holder of this client's token."""
        return self._transport.send(calls.whoami())

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
