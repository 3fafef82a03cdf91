"""myriad.v1.SchedulerService."""

from myriad.resources import Defragmentation, Observations, ObservedRun, Role
from myriad.v1 import scheduler_pb2 as pb
from myriad.wire.messages import to_message
from myriad_kernel.access import Caller
from myriad_kernel.api.jobs import redact, visible_job
from myriad_kernel.api.rpc import needs
from myriad_kernel.controller import Controller
from myriad_kernel.core.observations import Observation
from myriad_modelbuilder.scheduler.defragmentation import plan_moves
from myriad_modelbuilder.scheduler.explanation import explain
from myriad_modelbuilder.scheduler.forecast.forecaster import Forecaster
from myriad_modelbuilder.scheduler.forecast.simulation import Forecast, wants_chips
from myriad_modelbuilder.scheduler.scheduler import Scheduler


class SchedulerService:
    descriptor = pb.DESCRIPTOR.services_by_name["SchedulerService"]

    def __init__(
        self, controller: Controller, scheduler: Scheduler, forecaster: Forecaster
    ) -> None:
        self._forecaster = forecaster
        self._controller = controller
        self._scheduler = scheduler

    @needs(Role.VIEWER)
    async def ExplainJob(self, request: pb.ExplainJobRequest, caller: Caller) -> pb.Explanation:
        controller = self._controller
        job = visible_job(controller, request.id, caller)
        forecast = await self._forecaster.forecast() if wants_chips(job) else Forecast({})
        job = visible_job(controller, request.id, caller)  # It may have started meanwhile.
        cache, now_s = self._scheduler.cache, controller.clock.now_s
        reply = to_message(pb.Explanation, explain(cache, job, now_s, caller.may_see, forecast))
        reply.sent_back = redact(controller, reply.sent_back, caller)
        reply.summary = redact(controller, reply.summary, caller)
        if reply.HasField("refusal"):
            reply.refusal.message = redact(controller, reply.refusal.message, caller)
        return reply

    @needs(Role.VIEWER)
    async def GetObservations(
        self, request: pb.GetObservationsRequest, caller: Caller
    ) -> pb.Observations:
        controller, learner = self._controller, self._scheduler.learner
        controller.settle()
        tenant = caller.acting_for(request.tenant)
        await controller.ask(lambda: learner.catch_up(controller.state))
        by_owner = controller.state.observations.by_owner
        own = [it for (owner, _), its in by_owner.items() if owner == tenant for it in its]
        runs = map(_run_view, sorted(own, key=lambda observation: -observation.epoch))
        found = Observations(
            corrections=learner.estimator.corrections_of(tenant),
            tuning_corrections=learner.estimator.corrections_of(tenant, "finetune"),
            runs=tuple(runs),
        )
        return to_message(pb.Observations, found)

    @needs(Role.ADMIN)
    async def Defragment(self, request: pb.DefragmentRequest, caller: Caller) -> pb.Defragmentation:
        controller = self._controller

        def defragment() -> Defragmentation:
            controller.settle()
            job = visible_job(controller, request.job_id, caller) if request.job_id else None
            plan = plan_moves(self._scheduler, job, controller.clock.now_s)
            if request.validate_only or plan.preempt is None:
                return plan.report
            controller.kernel.commit(plan.preempt, controller.clock.now_s)
            self._scheduler.cache.nominations.update(plan.nominations)
            return plan.report.model_copy(update={"applied": True})

        report = await controller.ask(defragment)
        await controller.commit()
        return to_message(pb.Defragmentation, report)


def _run_view(observation: Observation) -> ObservedRun:
    spec = observation.spec
    return ObservedRun(
        job_id=f"job-{observation.job}",
        kind=spec.kind,
        pool=observation.pool,
        model=spec.model.name,
        global_batch=spec.global_batch,
        seq_len=spec.seq_len,
        layout=spec.layout,
        trays=observation.trays,
        predicted_s=observation.predicted_s,
        measured_s=observation.measured_s,
    )
