"""All the serving jobs, as a source of names for the gateway."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from myriad.replies import Endpoint
from myriad.specs.real_jobs import ServeSpec
from myriad_modelbuilder.registry.registry import Registry
from myriad_modelbuilder.serving.backend import Backend, Capabilities
from myriad_modelbuilder.serving.deployment import Deployed, Deployment, Observer

# The id, tenant and spec of each unfinished serving job.
ServingJobs = Callable[[], Iterable[tuple[str, str, ServeSpec]]]


class Deployments:
    def __init__(self, registry: Registry, serving_jobs: ServingJobs) -> None:
        self.observers: list[Observer] = []
        self._serving_jobs = serving_jobs
        self._deployments: dict[str, Deployment] = {}
        # A pinned version never changes.
        self._capabilities = lru_cache(maxsize=4096)(
            lambda tenant, pinned: Capabilities.of(registry.model(tenant, pinned))
        )

    def deployments(self) -> dict[str, Deployment]:
        """By job, brought up to date with the kernel."""
        former, current = self._deployments, {}
        for job_id, tenant, spec in self._serving_jobs():
            known = former.pop(job_id, None)
            current[job_id] = known or Deployment(job_id, tenant, spec, self.observers)
            current[job_id].spec = spec
        self._deployments = current
        for gone in former.values():
            gone.ended = True
            gone.pool.turn_away(gone.refusal)
        return dict(current)

    def end_hopeless_waits(self) -> None:
        if self._deployments:
            for deployment in self.deployments().values():
                deployment.pool.turn_away(deployment.refusal)

    def backend(self, tenant: str, name: str) -> Backend | None:
        for deployment in self._of(tenant):
            if pinned := deployment.spec.models_by_name.get(name):
                return Deployed(deployment, name, self._capabilities(tenant, pinned))
        return None

    def endpoints(self, tenant: str) -> Iterator[Endpoint]:
        for deployment in self._of(tenant):
            load, spec = deployment.pool.load, deployment.spec
            for name, pinned in spec.models_by_name.items():
                capabilities = self._capabilities(tenant, pinned)
                yield Endpoint(
                    name=name,
                    tenant=tenant,
                    source="job",
                    task=capabilities.task,
                    version=pinned,
                    context_tokens=capabilities.context_tokens,
                    job_id=deployment.job_id,
                    replicas=load.ready + load.starting if spec.autoscale else spec.gangs,
                    ready_replicas=load.ready,
                    running_requests=load.running,
                    waiting_requests=load.waiting,
                )

    def _of(self, tenant: str) -> list[Deployment]:
        return [each for each in self.deployments().values() if each.tenant == tenant]
