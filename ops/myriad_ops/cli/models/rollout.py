"""What `myriad serve` does: start a serving job or update one, and wait for its replicas."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from myriad.errors import Conflict, DeadlineExceeded, InvalidInput, MyriadError, NotFound, suggest
from myriad_ops.cli.models.evaluation import noting_progress
from myriad_ops.cli.models.transfers import transfer_bars
from myriad_ops.cli.output import note, print_fields, print_json

if TYPE_CHECKING:
    from myriad import Client, Job, ServeSpec
    from myriad.client.evaluating import EvaluationOptions
    from myriad.replies import Endpoint

_POLL_S = 0.2
_CHANGEABLE = ("name", "tenant", "replicas")


@dataclass(frozen=True)
class Gate:
    """An update goes ahead only if the new version does no worse on this data."""

    data: str
    margin: float
    options: "EvaluationOptions"

    def passed(self, client: "Client", job: "Job", new: str, old: str) -> str:
        """The very version that was evaluated, since a name may gain another meanwhile."""
        options = self.options | {"like": job.name, "pool": job.spec.pool, "tenant": job.tenant}
        before, after = client.models.require_no_worse(
            new, old, self.data, margin=self.margin, watch=noting_progress(), **options
        )
        note(f"{after.model} passed, with {after.figure} against {before.figure}.")
        return after.model


@dataclass(frozen=True)
class Rollout:
    """A name on its way to answering. A remote model under its own name needs no job."""

    client: "Client"
    name: str
    tenant: str
    job: "Job | None"

    @classmethod
    def of_model(
        cls,
        client: "Client",
        model: str,
        base: str | None,
        adapters: Mapping[str, str],
        options: Mapping[str, Any],
        gate: Gate | None = None,
    ) -> "Rollout":
        """An adapter whose model is empty is dropped. Options that are None were not given."""
        from myriad import ServeSpec
        from myriad.validation import validate

        added = {name: source for name, source in adapters.items() if source}
        given = validate(ServeSpec, {**options, "model": model, "adapters": added})
        spec = _uploaded(client, given, base)
        name = spec.name or spec.model.partition("@")[0]
        endpoint = _endpoint(client, name, spec.tenant)
        if endpoint and endpoint.job_id:
            dropped = adapters.keys() - added.keys()
            job = _update(client, client.job(endpoint.job_id), name, spec, dropped, gate)
        elif endpoint and spec.model in (name, endpoint.version):
            return cls(client, name, endpoint.tenant, None)
        else:
            if gate:
                note(f"{name} is not served yet, so --gate has nothing to compare with.")
            job = client.submit(spec)
            if job.budget_warning:
                note(f"warning: {job.budget_warning}")
        return cls(client, name, job.tenant, job)

    def report(self, wait: bool, as_json: bool) -> None:
        job = self._wait(self.job) if wait and self.job else self.job
        if job and job.state.ended:
            if as_json:
                print_json(job)
            raise MyriadError(f"{self.name} is not served: {job.id} is {job.state}. {job.reason}")
        endpoint, url = self._endpoint(), f"{self.client.cluster().http_url}/v1"
        if as_json:
            print_json({**dict(job or endpoint), "endpoint": endpoint, "url": url})
            return
        print_fields(
            [
                ("name", self.name),
                ("model", endpoint.version),
                ("job", job and f"{job.id}, {job.state}. {job.reason}".rstrip(". ")),
                ("replicas", job and f"{job.ready_replicas} of {endpoint.replicas} ready"),
                ("url", url),
            ]
        )

    def _wait(self, job: "Job") -> "Job":
        wanted, shown = _served(job), ""
        while not job.state.ended:
            if _served(job) != wanted:
                raise MyriadError(f"{self.name} was not updated. {self._latest_change(job)}")
            replicas = job.spec.gangs
            if getattr(job.spec, "autoscale", None):
                # Once it has been up, it may have scaled to nothing.
                replicas = max(self._endpoint().replicas, 0 if job.start_s else 1)
            if job.state == "running" and job.ready_replicas >= replicas:
                if not replicas:
                    note(f"{self.name} is scaled to zero. Its next request will try to load it.")
                break
            line = f"{job.id} is {job.state}, with {job.ready_replicas} of {replicas} ready."
            if (line := f"{line} {job.refusal or job.reason}".strip()) != shown:
                note(shown := line)
            try:
                time.sleep(_POLL_S)
            except KeyboardInterrupt:
                note(f"{job.id} goes on. To end it: myriad cancel {job.id}")
                raise
            job = self.client.job(job.id)
        return job

    def _latest_change(self, job: "Job") -> str:
        """Nothing marks the end of the past events, so a busy server gets a longer second try."""
        message = ""
        for timeout_s in (0.5, 10.0):
            with suppress(DeadlineExceeded):
                for event in self.client.watch(job.id, timeout_s=timeout_s):
                    message = event.message if event.type == "updated" else message
            if message.startswith("Rolled back"):
                break
        return message

    def _endpoint(self) -> "Endpoint":
        # A rollback may have taken an adapter's name away.
        for name in (self.name, self.job.name if self.job else ""):
            if endpoint := _endpoint(self.client, name, self.tenant):
                return endpoint
        raise Conflict(f"{self.name} is no longer served.")


def named_job(client: "Client", name: str, tenant: str | None) -> str:
    jobs = {each.name: each.job_id for each in client.endpoints(tenant=tenant) if each.job_id}
    if name not in jobs:
        raise NotFound(f"No serving job answers as {name!r}. {suggest(name, jobs)}")
    return jobs[name]


def _endpoint(client: "Client", name: str, tenant: str | None) -> "Endpoint | None":
    return next((each for each in client.endpoints(tenant=tenant) if each.name == name), None)


def _uploaded(client: "Client", spec: "ServeSpec", base: str | None) -> "ServeSpec":
    with transfer_bars() as progress:
        model = client.models.ensure(spec.model, base=base, tenant=spec.tenant, progress=progress)
        adapters = {
            name: client.models.ensure(source, base=model, tenant=spec.tenant, progress=progress)
            for name, source in spec.adapters.items()
        }
    return spec.model_copy(update={"model": model, "adapters": adapters})


def _update(
    client: "Client", job: "Job", name: str, spec: "ServeSpec", dropped: set[str], gate: Gate | None
) -> "Job":
    """Whatever the command does not mention stays as it is."""
    for field in spec.model_fields_set - {"model", "adapters", *_CHANGEABLE}:
        if getattr(spec, field) != getattr(job.spec, field):
            raise InvalidInput(
                f"--{field.replace('_', '-')} cannot change while {name} is served. "
                f"Leave it out, or first run: myriad cancel {job.id}"
            )
    models = _served(job) | spec.adapters | {name: spec.model}
    if unknown := dropped - (models.keys() - {job.name}):
        raise InvalidInput(f"--adapter: {job.name} has no adapter named {min(unknown)!r}.")
    for each, old in _served(job).items():
        if gate and models[each] != old:
            models[each] = gate.passed(client, job, models[each], old)
    model = models.pop(job.name)
    adapters = {each: reference for each, reference in models.items() if each not in dropped}
    replicas = spec.replicas if "replicas" in spec.model_fields_set else None
    return client.update(job.id, serves={"model": model, "adapters": adapters}, replicas=replicas)


def _served(job: "Job") -> dict[str, str]:
    return cast("ServeSpec", job.spec).models_by_name
