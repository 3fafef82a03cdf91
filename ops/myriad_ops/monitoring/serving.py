"""Endpoints and tokens. Labels stop at the tenant, since users choose their models' names."""

from collections import Counter
from collections.abc import Iterator
from itertools import product

from prometheus_client import Histogram, Metric

from myriad.replies import TokenUsage
from myriad_kernel.controller import Controller
from myriad_kernel.core.ids import number_in
from myriad_modelbuilder.models.serving.wiring import Serving
from myriad_ops.monitoring.families import counter, gauge


class ServingMetrics:
    def __init__(self, controller: Controller, serving: Serving) -> None:
        self._controller, self._serving = controller, serving
        self._first_token_s = Histogram(
            "myriad_first_token_seconds",
            "From a request's arrival to a replica's first token.",
            ["tenant"],
            buckets=(0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60),
            registry=None,
        )
        serving.deployments.observers.append(self)

    def arrived(self, job_id: str) -> None:
        pass

    def first_token(self, job_id: str, since_arrival_s: float, since_dispatch_s: float) -> None:
        if job := self._controller.state.jobs.get(number_in(job_id, "job")):
            self._first_token_s.labels(job.tenant).observe(since_arrival_s)

    def finished(self, job_id: str, usage: TokenUsage, decoding_s: float) -> None:
        pass

    def forget_tenant(self, tenant: str) -> None:
        self._first_token_s.remove(tenant)

    def collect(self) -> Iterator[Metric]:
        yield from self._deployments()
        counted, tenants = self._serving.ledger.counted, self._controller.state.accounts
        requests = {name: counted[name]["requests"] for name in tenants}
        tokens = {
            (name, direction): counted[name][f"{direction}_tokens"]
            for name, direction in product(tenants, ("input", "output"))
        }
        yield counter("model_requests", "Requests that any model took.", "tenant", requests)
        yield counter("model_tokens", "Their tokens.", "tenant direction", tokens)
        yield from self._first_token_s.collect()

    def _deployments(self) -> Iterator[Metric]:
        endpoints, replicas, requests = (Counter[tuple[str, str]]() for _ in range(3))
        for deployment in self._serving.deployments.by_job().values():
            load, tenant = deployment.pool.load, deployment.tenant
            is_idle = deployment.spec.autoscale and not (load.waiting or load.starting)
            endpoints[tenant, "ready" if load.ready else "idle" if is_idle else "unready"] += 1
            replicas.update({(tenant, "ready"): load.ready, (tenant, "starting"): load.starting})
            requests.update({(tenant, "running"): load.running, (tenant, "waiting"): load.waiting})
        unready = {(): sum(count for (_, state), count in endpoints.items() if state == "unready")}
        yield gauge("endpoints", "Real serving jobs.", "tenant state", endpoints)
        yield gauge("cluster_unready_endpoints", "Those with no replica to answer.", "", unready)
        yield gauge("replicas", "Their replicas.", "tenant state", replicas)
        yield gauge("replica_requests", "Requests at or queued for them.", "tenant state", requests)
