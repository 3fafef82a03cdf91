"""Has a model answer while it is evaluated: where it is served already, or in a job of its own."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from myriad.errors import InvalidInput, MyriadError, NotFound, suggest
from myriad.resources import Cause, Job
from myriad.specs.evaluation import EvaluationSpec
from myriad.specs.programs import EngineSpec
from myriad.specs.real_jobs import ServeSpec
from myriad.v1 import jobs_pb2
from myriad.validation import validate
from myriad.wire.messages import from_message, to_message
from myriad_kernel.access import Caller
from myriad_kernel.api.jobs import JobService
from myriad_kernel.controller import Controller
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.models.serving.gateway import Gateway

_JOB_NAME = re.compile(r"evaluating-[0-9a-f]{12}")
_POLL_S = 0.2
# What a job takes from the one that it is to be like.
_COPIED = ("engine", "chips", "pool", "segment", "requires", "cpus", "gpus", "concurrency")


@dataclass(frozen=True)
class Subject:
    # A pinned version, or the name of a route, an app or a plug-in's model.
    reference: str
    is_registered: bool
    has_weights: bool = False
    # The name that was given, if it answers with that version.
    served_as: str | None = None


class Setup(NamedTuple):
    """How a version with weights is to run."""

    # For a job of its own.
    like: ServeSpec | None
    fields: dict[str, Any]
    # Without it, a job that serves the version will do on any engine.
    required_engine: EngineSpec | None


class Answering(NamedTuple):
    name: str
    # Such as `llamacpp q8_0`. None for a model that has no weights here.
    engine: str | None = None


class _Serving(NamedTuple):
    spec: ServeSpec
    # False if it would hand the caller's secrets to a colleague's program.
    may_be_copied: bool


class Hosting:
    def __init__(self, controller: Controller, registry: Registry, gateway: Gateway) -> None:
        self._controller, self._registry, self._gateway = controller, registry, gateway
        self._jobs = JobService(controller)

    def subject(self, tenant: str, name: str) -> Subject:
        """A registered name wins over one at the gateway."""
        endpoint = next((it for it in self._gateway.models(tenant) if it.name == name), None)
        try:
            version = self._registry.models.get(tenant, name)
        except NotFound:
            if endpoint is None:
                raise
            if endpoint.source != "job":
                return Subject(name, is_registered=False)
            version = self._registry.models.get(tenant, endpoint.version)
        if version.task == "embedding":
            raise InvalidInput(f"{version.reference} makes embeddings, not replies.", "WRONG_TASK")
        served_as = name if endpoint and endpoint.version == version.reference else None
        return Subject(version.reference, True, not version.remote, served_as)

    def setup(self, caller: Caller, spec: EvaluationSpec, subjects: Sequence[Subject]) -> Setup:
        """Versions run alike where they can, or a difference might be that of their engines."""
        jobs = self._serving(caller, caller.acting_for(spec.tenant))
        if spec.like:
            like: ServeSpec | None = _named(jobs, spec.like)
        else:
            found = (
                job.spec
                for subject in subjects
                for name, job in sorted(jobs.items(), key=lambda it: it[0] != subject.served_as)
                if job.spec.models_by_name[name] == subject.reference and job.may_be_copied
            )
            like = next((it for it in found if not (it.engine.is_builtin or spec.engine)), None)
        fields = spec.model_dump(include={"engine", "pool", "chips", "gpus"}, exclude_none=True)
        if spec.metric == "loss":
            return Setup(like if like and like.engine.is_builtin else None, fields, EngineSpec())
        if spec.engine:
            return Setup(None, fields, EngineSpec(name=spec.engine))
        return Setup(like, fields, like.engine if like and spec.like else None)

    @asynccontextmanager
    async def answering(
        self,
        caller: Caller,
        tenant: str,
        subject: Subject,
        setup: Setup,
        say: Callable[[str], None],
    ) -> AsyncIterator[Answering]:
        if not subject.is_registered:
            yield Answering(subject.reference)
        elif served := self._served(caller, tenant, subject, setup):
            yield served
        else:
            job = self._own_job(tenant, subject, setup)
            submitting = asyncio.create_task(self._submit(caller, job))
            try:
                await self._until_ready(caller, await asyncio.shield(submitting), subject, say)
                yield Answering(job.name, _shown(job.engine) if subject.has_weights else None)
            finally:
                await asyncio.wait([submitting])
                await self.end_jobs(lambda name: name == job.name)

    async def end_jobs(self, is_chosen: Callable[[str], object] = _JOB_NAME.fullmatch) -> None:
        """By default all, as after a restart, which no evaluation survives."""
        by_tenant = self._controller.state.serving_jobs.values()
        jobs = (job for jobs in by_tenant for job in jobs.values())
        if chosen := [job for job in jobs if is_chosen(job.spec.name) and not job.state.ended]:
            await self._controller.cancel(chosen, "the end of its evaluation")

    def _serving(self, caller: Caller, tenant: str) -> dict[str, _Serving]:
        """By each name that it answers to. Another evaluation's job would end with that one."""
        return {
            name: _Serving(spec, job.owner == caller.user or not spec.engine.secrets)
            for job in self._controller.state.serving_jobs.get(tenant, {}).values()
            if isinstance(spec := job.spec, ServeSpec)
            and not (job.state.ended or _JOB_NAME.fullmatch(spec.name))
            for name in spec.models_by_name
        }

    def _served(
        self, caller: Caller, tenant: str, subject: Subject, setup: Setup
    ) -> Answering | None:
        jobs, endpoints = self._serving(caller, tenant), self._gateway.models(tenant)
        for endpoint in sorted(endpoints, key=lambda it: it.name != subject.served_as):
            is_up = endpoint.source == "remote" or (
                endpoint.name in jobs and endpoint.ready_replicas
            )
            if not is_up or endpoint.version != subject.reference:
                continue
            if not subject.has_weights:
                return Answering(endpoint.name)
            if setup.required_engine in (None, engine := jobs[endpoint.name].spec.engine):
                return Answering(endpoint.name, _shown(engine))
        return None

    def _own_job(self, tenant: str, subject: Subject, setup: Setup) -> ServeSpec:
        name, like = f"evaluating-{secrets.token_hex(6)}", setup.like
        fields: dict[str, Any] = {"name": name, "tenant": tenant, "model": subject.reference}
        if not subject.has_weights:
            return validate(ServeSpec, fields | {"pool": setup.fields.get("pool")})
        if like:
            fields |= {field: getattr(like, field) for field in _COPIED}
            own, its = (self._registry.model(tenant, it) for it in (subject.reference, like.model))
            fields["memory"] = like.memory if own.parameters <= its.parameters else None
        return validate(ServeSpec, fields | setup.fields)

    async def _submit(self, caller: Caller, job: ServeSpec) -> str:
        request = to_message(jobs_pb2.SubmitJobRequest, {"spec": job})
        try:
            return str((await self._jobs.SubmitJob(request, caller)).id)
        except MyriadError as error:
            kind = InvalidInput if isinstance(error, InvalidInput) else MyriadError
            raise kind(
                f"{job.model} could not be served on the {job.engine.name} engine: {error}\n"
                "To run it otherwise, give `engine`, `gpus`, `chips`, `pool` or `like`.",
                "EVALUATION_FAILED",
            ) from None

    async def _until_ready(
        self, caller: Caller, job_id: str, subject: Subject, say: Callable[[str], None]
    ) -> None:
        while not (job := await self._job(caller, job_id)).ready_replicas:
            why = job.refusal or job.reason
            # That wait might last a month, and no evaluation survives a restart.
            if job.state.ended or (job.refusal and job.refusal.cause is Cause.BUDGET):
                problem = f"{subject.reference} could not be served: {job.id} is {job.state}."
                raise MyriadError(f"{problem} {why}", "EVALUATION_FAILED")
            step = f"Serving {subject.reference} with {job.id}, which is {job.state}"
            say(f"{step}. {why}".rstrip(". "))
            await asyncio.sleep(_POLL_S)

    async def _job(self, caller: Caller, job_id: str) -> Job:
        return from_message(Job, await self._jobs.GetJob(jobs_pb2.GetJobRequest(id=job_id), caller))


def _named(jobs: dict[str, _Serving], name: str) -> ServeSpec:
    if name not in jobs:
        raise NotFound(f"like: no serving job answers as {name!r}. {suggest(name, jobs)}")
    if not jobs[name].may_be_copied:
        raise InvalidInput(
            f"like: the engine of {name} takes secrets, so only its owner can run another like it."
        )
    return jobs[name].spec


def _shown(engine: EngineSpec) -> str:
    return f"{engine.name} {engine.quantize or ''}".rstrip()
