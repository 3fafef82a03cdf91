"""All the serving jobs, as a source of names for the gateway."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from myriad.replies import Endpoint
from myriad.specs.real_jobs import ServeSpec
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.models.serving.backend import Backend, Capabilities
from myriad_modelbuilder.models.serving.deployment import Deployment, DeploymentBackend, Observer
from myriad_modelbuilder.models.serving.remote import Providers

# The id, tenant and spec of each unfinished serving job.
ServingJobs = Callable[[], Iterable[tuple[str, str, ServeSpec]]]


class Deployments:
    def __init__(self, registry: Registry, serving_jobs: ServingJobs, providers: Providers) -> None:
        self.observers: list[Observer] = []
        self._serving_jobs, self._providers = serving_jobs, providers
        self._deployments: dict[str, Deployment] = {}
        # A pinned version never changes.
        self._capabilities = lru_cache(maxsize=4096)(
            lambda tenant, pinned: Capabilities.of(registry.model(tenant, pinned))
        )

    def by_job(self) -> dict[str, Deployment]:
        """Those of the unfinished jobs, each with its job's present spec."""
        return {job[0]: self._of_job(*job) for job in self._serving_jobs()}

    def end_hopeless_waits(self) -> None:
        """Also forgets the jobs that have ended."""
        known = self._deployments
        if known:
            self._deployments = self.by_job()
        for job_id, deployment in known.items():
            deployment.ended = job_id not in self._deployments
            deployment.pool.turn_away(deployment.refusal)

    def backend(self, tenant: str, name: str) -> Backend | None:
        for deployment in self._of(tenant):
            if pinned := deployment.spec.models_by_name.get(name):
                return DeploymentBackend(deployment, name, self._capabilities(tenant, pinned))
        return None

    def endpoints(self, tenant: str) -> Iterator[Endpoint]:
        for deployment in self._of(tenant):
            load, spec = deployment.pool.load, deployment.spec
            for name, pinned in spec.models_by_name.items():
                capabilities = self._capabilities(tenant, pinned)
                endpoint = Endpoint(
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
                yield endpoint if capabilities.is_builtin else self._providers.with_health(endpoint)

    def _of_job(self, job_id: str, tenant: str, spec: ServeSpec) -> Deployment:
        if job_id not in self._deployments:
            self._deployments[job_id] = Deployment(job_id, tenant, spec, self.observers)
        self._deployments[job_id].spec = spec
        return self._deployments[job_id]

    def _of(self, tenant: str) -> list[Deployment]:
        return [each for each in self.by_job().values() if each.tenant == tenant]
