"""The client for ordinary Python code."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self, TypeVar

import grpc

from myriad import resources
from myriad.client import calls
from myriad.client.connection import CHANNEL_OPTIONS, Backoff, Deadline, Endpoint
from myriad.errors import DeadlineExceeded, MyriadError, Unavailable
from myriad.home import Home
from myriad.specs.cluster import FaultSpec, HoldSpec
from myriad.specs.loading import ClusterSource, JobSource, load_cluster, load_job
from myriad.wire.status import from_status

T = TypeVar("T")


class Client:
    """Talks to a Myriad server, by default the one in `MYRIAD_HOME`.

    Each call has `timeout_s` to finish. While the server is unavailable, calls that are safe to
    repeat are retried for `retry_s`, and a watch for `reconnect_s`, which outlasts a restart.
    """

    def __init__(
        self,
        address: str | None = None,
        token: str | None = None,
        *,
        timeout_s: float = 60.0,
        retry_s: float = 2.0,
        reconnect_s: float = 60.0,
    ) -> None:
        self._given = (address, token, Home.from_environment())
        self._timeout_s = timeout_s
        self._retry_s = retry_s
        self._reconnect_s = reconnect_s
        self._channels: dict[str, grpc.Channel] = {}
        self._endpoint: Endpoint | None = None

    def submit(
        self, job: JobSource, *, request_id: str | None = None, validate_only: bool = False
    ) -> resources.Job:
        """Submit a file, a dict or a spec. A job that can never run comes back `rejected`."""
        return self._send(calls.submit(load_job(job), request_id, validate_only))

    def job(self, job_id: str) -> resources.Job:
        return self._send(calls.job(job_id))

    def jobs(self, *, state: str | None = None, tenant: str | None = None) -> list[resources.Job]:
        """The jobs that the caller may see, oldest first."""
        return self._collect(lambda token: calls.jobs(state, tenant, token))

    def update(self, job_id: str, **changes: Any) -> resources.Job:
        """Change a waiting job's priority, preemptible, time_limit, pool, chips or segment."""
        return self._send(calls.update(job_id, changes))

    def cancel(self, job_id: str) -> resources.Job:
        return self._send(calls.cancel(job_id))

    def watch(
        self, job_id: str, *, after_sequence: int = 0, timeout_s: float | None = None
    ) -> Iterator[resources.JobEvent]:
        """Yield a job's events, past ones first, until it ends. A broken stream is resumed."""
        deadline, backoff = Deadline(timeout_s), Backoff(self._reconnect_s)
        self.job(job_id)  # Fails quickly if the server was never there.
        while deadline.left_s != 0:
            try:
                for event in self._stream(calls.watch(job_id, after_sequence), deadline.left_s):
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

    def why(self, job_id: str) -> resources.Explanation:
        """Why a job is not running, what is in its way, and what would start it."""
        return self._send(calls.why(job_id))

    def defragment(
        self, job_id: str | None = None, *, apply: bool = False
    ) -> resources.Defragmentation:
        """The cheapest moves that gather scattered free chips. `apply` makes them."""
        return self._send(calls.defragment(job_id, apply))

    def cluster(self) -> resources.Cluster:
        return self._send(calls.cluster())

    def apply_cluster(
        self, cluster: ClusterSource, *, validate_only: bool = False, etag: str | None = None
    ) -> resources.ClusterChange:
        """Replace the cluster's pools, tenants and policy while jobs run."""
        return self._send(calls.apply_cluster(load_cluster(cluster), validate_only, etag))

    def create_hold(self, hold: HoldSpec | Mapping[str, Any]) -> resources.Hold:
        """Cordon or drain hardware, or book it for maintenance."""
        return self._send(calls.create_hold(hold))

    def holds(self) -> list[resources.Hold]:
        return self._collect(calls.holds)

    def delete_hold(self, hold_id: str) -> None:
        self._send(calls.delete_hold(hold_id))

    def usage(self, *, since_s: float = 0.0, until_s: float | None = None) -> list[resources.Usage]:
        """Chip-hours by tenant and pool, over a span of cluster time."""
        return self._send(calls.usage(since_s, until_s))

    def create_token(self, tenant: str, role: str, *, name: str | None = None) -> str:
        return self._send(calls.create_token(tenant, role, name))

    def inspect(self, target: str) -> dict[str, Any]:
        """A tray's or a cabinet's sensors and assets, named as in Redfish."""
        return self._send(calls.inspect(target))

    def hardware_events(
        self, target: str | None = None, *, since_s: float = 0.0
    ) -> list[resources.HardwareEvent]:
        return self._collect(lambda token: calls.hardware_events(target, since_s, token))

    def diagnose(self, subject: str) -> list[resources.Finding]:
        """The likely faults behind a job or some hardware, likeliest first."""
        return self._send(calls.diagnose(subject))

    def inject_fault(self, fault: FaultSpec | Mapping[str, Any]) -> resources.InjectedFault:
        return self._send(calls.inject_fault(fault))

    def repair(self, target: str) -> list[resources.InjectedFault]:
        return self._send(calls.repair(target))

    def close(self) -> None:
        while self._channels:
            self._channels.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _collect(self, page_call: Callable[[str], calls.Call[calls.Page[T]]]) -> list[T]:
        page = self._send(page_call(""))
        items = page.items
        while page.next_token:
            page = self._send(page_call(page.next_token))
            items += page.items
        return items

    def _send(self, call: calls.Call[T]) -> T:
        deadline = Deadline(self._timeout_s)
        backoff = Backoff(self._retry_s if call.repeatable else 0.0)
        while True:
            endpoint, channel = self._connect()
            method: Any = channel.unary_unary(call.path)
            try:
                return call.read(method(call.request, deadline.left_s, endpoint.metadata))
            except grpc.RpcError as failure:
                time.sleep(backoff.delay_s(self._error(failure, endpoint)))

    def _stream(self, call: calls.Call[T], timeout_s: float | None) -> Iterator[T]:
        endpoint, channel = self._connect()
        method: Any = channel.unary_stream(call.path)
        replies = method(call.request, timeout_s, endpoint.metadata)
        try:
            yield from map(call.read, replies)
        except grpc.RpcError as failure:
            raise self._error(failure, endpoint) from None
        finally:
            replies.cancel()

    def _connect(self) -> tuple[Endpoint, grpc.Channel]:
        endpoint = self._endpoint = self._endpoint or Endpoint.find(*self._given)
        if endpoint.address not in self._channels:
            self._channels[endpoint.address] = (
                grpc.secure_channel(
                    endpoint.address, grpc.ssl_channel_credentials(), CHANNEL_OPTIONS
                )
                if endpoint.needs_tls
                else grpc.insecure_channel(endpoint.address, CHANNEL_OPTIONS)
            )
        return endpoint, self._channels[endpoint.address]

    def _error(self, failure: grpc.RpcError, endpoint: Endpoint) -> MyriadError:
        error = from_status(failure, endpoint.address)
        if isinstance(error, Unavailable):
            self._endpoint = None  # A restarted server may have moved to another port.
        return error
