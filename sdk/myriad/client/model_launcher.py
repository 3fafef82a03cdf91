"""Making sure that a model answers at the gateway."""

import itertools
import time
from contextlib import suppress
from pathlib import Path

from myriad.client import calls, hub
from myriad.client.models import Models
from myriad.client.parts import Sender
from myriad.client.versions import looks_like_file
from myriad.errors import Conflict, DeadlineExceeded, InvalidInput, NotFound, suggest
from myriad.registry import ModelVersion, Progress
from myriad.replies import Endpoint
from myriad.specs.loading import is_hub_id, load_job

_POLL_S = 0.2
# Long enough for a cancelled job to let go of its chips, or for a preemption.
_REFUSED_S = 15.0
_LOADING_S = 900.0
# An embedder is idle but for a moment at each search, and must leave room for a chat model.
_EMBEDDER_CPUS = 0.25


class ModelLauncher:
    def __init__(self, sender: Sender, tenant: str | None, progress: Progress | None) -> None:
        self._sender, self._tenant, self._progress = sender, tenant, progress
        self._calls, self._models = calls.Calls(sender), Models(sender)

    def endpoints(self) -> dict[str, Endpoint]:
        return {e.name: e for e in self._calls.endpoints(tenant=self._tenant)}

    def is_at_hand(self, hub_id: str) -> bool:
        """Whether it could be served without a download."""
        return bool(self._registered(hub_id) or hub.cached(hub_id))

    def start(self, model: str, *, embeds: bool = False) -> str:
        """The name under which a served or registered name, a folder or a hub id will answer.

        With `embeds`, a model for chat is refused before any job is started.
        """
        if endpoint := self.endpoints().get(model):
            _check_task(model, endpoint.task, embeds)
            return model
        version = self._version(model)
        _check_task(model, version.task, embeds)
        try:
            return self._serve(version)
        except Conflict as error:
            if error.reason != "NAME_TAKEN":
                raise
            return self._serve(version)  # Another client was doing the same.

    def wait(self, name: str) -> None:
        """Return once a replica answers, or raise as soon as it is clear that none will."""
        if (endpoint := self.endpoints().get(name)) is None:
            raise Conflict(f"{name} is no longer served. `myriad jobs` says why.", "NOT_SERVED")
        began_s = moving_s = time.monotonic()
        while endpoint.job_id:
            job = self._calls.job(endpoint.job_id)
            if job.state.ended:
                raise _not_served(name, f"{job.id} is {job.state}. {job.reason}")
            # One that has scaled to zero wakes at its next request.
            if job.ready_replicas or (getattr(job.spec, "autoscale", None) and job.start_s):
                return
            if job.state != "pending" or not job.refusal:
                moving_s = time.monotonic()
            elif time.monotonic() - moving_s > _REFUSED_S:
                waiting = f"It stays in the queue until: myriad cancel {job.id}"
                raise _not_served(name, f"{job.id} is waiting ({job.refusal}) {waiting}")
            if time.monotonic() - began_s > _LOADING_S:
                raise DeadlineExceeded(f"{name} has not loaded. See `myriad logs {job.id}`.")
            time.sleep(_POLL_S)

    def _serve(self, version: ModelVersion) -> str:
        taken = self.endpoints()
        if same := [each for each in taken.values() if each.version == version.reference]:
            return max(same, key=lambda each: each.ready_replicas).name
        numbered = (f"{version.name[:58]}-{number}" for number in itertools.count(2))
        name = next(n for n in itertools.chain([version.name], numbered) if n not in taken)
        spec = {"kind": "serve", "name": name, "model": version.reference, "tenant": self._tenant}
        cpus = _EMBEDDER_CPUS if version.task == "embedding" else None
        job = self._sender.send(calls.submit(load_job(spec | {"cpus": cpus}), None, False))
        if job.state.ended:
            raise _not_served(name, f"{job.id} is {job.state}. {job.reason}")
        return name

    def _version(self, model: str) -> ModelVersion:
        tenant, progress = self._tenant, self._progress
        if is_hub_id(model, Path()) and not looks_like_file(model):
            if version := self._registered(model):
                return version
            if folder := hub.cached(model):
                commit = folder.name
                return self._models.add(model, revision=commit, tenant=tenant, progress=progress)
        reference = self._models.ensure(model, tenant=tenant, progress=progress)
        try:
            return self._models.get(reference, tenant=tenant)
        except NotFound as error:
            hint = f" {suggest(model, names)}" if (names := self.endpoints()) else ""
            raise NotFound(
                f"No model is served or registered as {model[:256]!r}.{hint}", error.reason
            ) from None

    def _registered(self, hub_id: str) -> ModelVersion | None:
        """A version that came from this hub id: one that is served, or else the latest."""
        served = {each.version for each in self.endpoints().values()}
        found = [e for e in reversed(self._models.list(tenant=self._tenant)) if e.hub_id == hub_id]
        for version in sorted(found, key=lambda each: each.reference not in served):
            with suppress(NotFound):  # An admin's list has other tenants' versions too.
                if self._models.get(version.reference, tenant=self._tenant).hub_id == hub_id:
                    return version
        return None


def _check_task(model: str, task: str, embeds: bool) -> None:
    if embeds and task != "embedding":
        raise InvalidInput(f"{model} is for {task}, not embeddings.", "WRONG_TASK")


def _not_served(name: str, why: str) -> Conflict:
    return Conflict(f"{name} cannot be served: {why}", "NOT_SERVED")
