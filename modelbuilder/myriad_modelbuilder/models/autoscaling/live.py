"""The autoscaler on a live server: it watches the gateway, and tells the kernel."""

import asyncio
import time

from myriad.replies import TokenUsage
from myriad.specs.scaling import Autoscale
from myriad_kernel.controller import Controller
from myriad_modelbuilder.models.autoscaling.autoscaler import Autoscaler, Decision
from myriad_modelbuilder.models.autoscaling.observation import PERIOD_S, Tally
from myriad_modelbuilder.models.serving.deployment import Deployment, Deployments


class _Watch:
    """One job's autoscaler, and its requests since that last looked."""

    def __init__(self, deployment: Deployment, bounds: Autoscale) -> None:
        self.tally = Tally(deployment.spec.target)
        self._deployment = deployment
        self._autoscaler = Autoscaler(bounds, deployment.spec.target)
        self._turned_away = 0

    def arrived(self) -> None:
        self.tally.arrived()
        load, spec = self._deployment.pool.load, self._deployment.spec
        has_no_slot = load.running >= load.ready * spec.concurrency
        self._turned_away += has_no_slot and load.waiting >= spec.max_queue

    def decide(self, now_s: float, bounds: Autoscale, wanted: int) -> Decision:
        """A short queue must not hide demand, so those that it turned away count as waiting."""
        load = self._deployment.pool.load
        queued, self._turned_away = load.waiting + self._turned_away, 0
        ready = min(load.ready, wanted)
        self._autoscaler.bounds = bounds
        seen = self.tally.observe(now_s, ready, wanted - ready, queued, load.running)
        return self._autoscaler.decide(seen)


class LiveScaling:
    """Scales every real serving job that has `autoscale`. What it learns lasts until a restart."""

    def __init__(self, controller: Controller, deployments: Deployments) -> None:
        self._controller, self._deployments = controller, deployments
        self._watches: dict[str, _Watch] = {}
        deployments.observers.append(self)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(PERIOD_S)
            self._scale(time.monotonic())

    def arrived(self, job_id: str) -> None:
        if watch := self._watches.get(job_id):
            watch.arrived()

    def first_token(self, job_id: str, since_arrival_s: float, since_dispatch_s: float) -> None:
        if watch := self._watches.get(job_id):
            watch.tally.first_token(since_arrival_s, since_dispatch_s)

    def finished(self, job_id: str, usage: TokenUsage, decoding_s: float) -> None:
        if watch := self._watches.get(job_id):
            watch.tally.finished(usage.output_tokens, decoding_s)

    def _scale(self, now_s: float) -> None:
        deployments, former, self._watches = self._deployments.by_job(), self._watches, {}
        by_tenant = self._controller.state.serving_jobs.values()
        for job in [job for jobs in by_tenant for job in jobs.values()]:
            if (deployment := deployments.get(job.id)) and (bounds := deployment.spec.autoscale):
                watch = self._watches[job.id] = former.get(job.id) or _Watch(deployment, bounds)
                replicas, reason = watch.decide(now_s, bounds, job.wanted_gangs)
                if replicas != job.wanted_gangs:
                    self._controller.scale(job, replicas, f"Autoscaled: {reason}.")
