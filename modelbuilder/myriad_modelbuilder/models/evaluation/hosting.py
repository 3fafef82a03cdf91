"""Has a model answer while it is evaluated: where it is served already, or in a job of its own."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from myriad.errors import InvalidInput, MyriadError, NotFound
from myriad.replies import Endpoint
from myriad.resources import Job
from myriad.specs.evaluation import EvaluationSpec
from myriad.specs.real_jobs import ServeSpec
from myriad.v1 import jobs_pb2
from myriad.wire.messages import from_message, to_message
from myriad_kernel.access import Caller
from myriad_kernel.api.jobs import JobService
from myriad_kernel.controller import Controller
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.models.serving.gateway import Gateway

_JOB_NAME = re.compile(r"evaluating-[0-9a-f]{12}")
_POLL_S = 0.2


@dataclass(frozen=True)
class Subject:
    # A pinned version, or the name of a route, an app or a plug-in's model.
    reference: str
    is_registered: bool
    has_weights: bool = False


class Hosting:
    def __init__(self, controller: Controller, registry: Registry, gateway: Gateway) -> None:
        self._controller, self._registry, self._gateway = controller, registry, gateway
        self._jobs = JobService(controller)

    def subject(self, tenant: str, name: str) -> Subject:
        """A registered name wins over one at the gateway."""
        try:
            version = self._registry.models.get(tenant, name)
        except NotFound:
            endpoint = next((it for it in self._gateway.models(tenant) if it.name == name), None)
            if endpoint is None:
                raise
            if endpoint.source != "job":
                return Subject(name, is_registered=False)
            version = self._registry.models.get(tenant, endpoint.version)
        if version.task == "embedding":
            raise InvalidInput(f"{version.reference} makes embeddings, not replies.", "WRONG_TASK")
        return Subject(version.reference, is_registered=True, has_weights=not version.remote)

    @asynccontextmanager
    async def answering(
        self, caller: Caller, spec: EvaluationSpec, subject: Subject, say: Callable[[str], None]
    ) -> AsyncIterator[str]:
        """The name under which it answers."""
        tenant = caller.acting_for(spec.tenant)
        if not subject.is_registered:
            yield subject.reference
        elif endpoint := self._served(tenant, subject, needs_builtin=spec.metric == "loss"):
            yield endpoint.name
        else:
            name = f"evaluating-{secrets.token_hex(6)}"
            places = {"tenant": tenant, "pool": spec.pool, "gpus": spec.gpus}
            job = ServeSpec(name=name, model=subject.reference, **places)
            submitting = asyncio.create_task(
                self._jobs.SubmitJob(to_message(jobs_pb2.SubmitJobRequest, {"spec": job}), caller)
            )
            try:
                job_id = (await asyncio.shield(submitting)).id
                await self._until_ready(caller, job_id, subject, say)
                yield name
            finally:
                await asyncio.wait([submitting])
                await self.end_jobs(lambda its: its == name)

    async def end_jobs(self, is_chosen: Callable[[str], object] = _JOB_NAME.fullmatch) -> None:
        """By default all, as after a restart, which no evaluation survives."""
        by_tenant = self._controller.state.serving_jobs.values()
        jobs = (job for jobs in by_tenant for job in jobs.values())
        if chosen := [job for job in jobs if is_chosen(job.spec.name) and not job.state.ended]:
            await self._controller.cancel(chosen, "the end of its evaluation")

    def _served(self, tenant: str, subject: Subject, needs_builtin: bool) -> Endpoint | None:
        """Another evaluation's job would end with that one."""
        for endpoint in self._gateway.models(tenant):
            is_up = endpoint.source == "remote" or endpoint.ready_replicas
            if is_up and endpoint.version == subject.reference:
                is_builtin = self._gateway.backend(tenant, endpoint.name).capabilities.is_builtin
                if not _JOB_NAME.fullmatch(endpoint.name) and (is_builtin or not needs_builtin):
                    return endpoint
        return None

    async def _until_ready(
        self, caller: Caller, job_id: str, subject: Subject, say: Callable[[str], None]
    ) -> None:
        while not (job := await self._job(caller, job_id)).ready_replicas:
            if job.state.ended:
                problem = f"{subject.reference} could not be served: {job.id} is {job.state}."
                raise MyriadError(f"{problem} {job.refusal or job.reason}", "EVALUATION_FAILED")
            say(f"Serving {subject.reference} with {job.id}, which is {job.state}")
            await asyncio.sleep(_POLL_S)

    async def _job(self, caller: Caller, job_id: str) -> Job:
        return from_message(Job, await self._jobs.GetJob(jobs_pb2.GetJobRequest(id=job_id), caller))
