"""myriad.v1.EvaluationService."""

import asyncio
import secrets
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from myriad.errors import Conflict, NotFound, Overloaded, Unavailable
from myriad.registry import Evaluation
from myriad.resources import Role
from myriad.specs.evaluation import EvaluationSpec
from myriad.v1 import evaluation_pb2 as pb
from myriad.wire.messages import from_message, to_message
from myriad_kernel.access import Caller
from myriad_kernel.api.rpc import needs
from myriad_modelbuilder.models.evaluation.evaluator import Evaluator
from myriad_modelbuilder.models.evaluation.hosting import Hosting
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.models.serving.gateway import Gateway

_MOST_RUNS = 4
_WAIT_S = 1.0
_REMEMBERED_S = 3600.0


@dataclass(frozen=True)
class _Run:
    caller: Caller
    evaluator: Evaluator
    task: "asyncio.Task[list[Evaluation]]"


class EvaluationService:
    descriptor = pb.DESCRIPTOR.services_by_name["EvaluationService"]

    def __init__(self, registry: Registry, gateway: Gateway, hosting: Hosting) -> None:
        self._registry, self._gateway, self._hosting = registry, gateway, hosting
        self._runs: dict[str, _Run] = {}

    async def run(self) -> None:
        try:
            with suppress(Unavailable):
                await self._hosting.end_jobs()
            await asyncio.Event().wait()
        finally:
            for run in self._runs.values():
                run.task.cancel()

    def in_use(self, tenant: str) -> set[str]:
        return {each for run in self._unfinished(tenant) for each in run.evaluator.references}

    @needs(Role.USER)
    async def StartEvaluation(
        self, request: pb.StartEvaluationRequest, caller: Caller
    ) -> pb.EvaluationRun:
        spec = from_message(EvaluationSpec, request)
        evaluator = Evaluator(spec, caller, self._registry, self._gateway, self._hosting)
        if len(self._unfinished(evaluator.tenant)) >= _MOST_RUNS:
            raise Overloaded(f"A tenant may run {_MOST_RUNS} evaluations at once.")
        run_id, task = f"evaluation-{secrets.token_hex(8)}", asyncio.create_task(evaluator.run())
        self._runs[run_id] = _Run(caller, evaluator, task)
        task.add_done_callback(partial(self._forget_later, run_id))
        return self._view(run_id)

    @needs(Role.USER, audited=False)
    async def GetEvaluation(
        self, request: pb.EvaluationRunRequest, caller: Caller
    ) -> pb.EvaluationRun:
        task = self._own(request.id, caller).task
        await asyncio.wait([task], timeout=_WAIT_S)
        if task.cancelled():
            raise Conflict(f"{request.id} was cancelled.", "EVALUATION_CANCELLED")
        return self._view(request.id, task.result() if task.done() else None)

    @needs(Role.USER)
    async def CancelEvaluation(
        self, request: pb.EvaluationRunRequest, caller: Caller
    ) -> pb.EvaluationRun:
        task = self._own(request.id, caller).task
        if not task.cancelling():  # A second cancellation would cut short its clearing up.
            task.cancel()
        await asyncio.wait([task])
        return self._view(request.id, [])

    def _own(self, run_id: str, caller: Caller) -> _Run:
        run = self._runs.get(run_id)
        if run is None or (run.caller.tenant, run.caller.user) != (caller.tenant, caller.user):
            raise NotFound(
                f"You have no evaluation {run_id[:80]!r}. If the server has restarted, start it "
                "again. `myriad model show` has the results of the versions that it had finished.",
                "EVALUATION_NOT_FOUND",
            )
        return run

    def _unfinished(self, tenant: str) -> list[_Run]:
        runs = self._runs.values()
        return [run for run in runs if run.evaluator.tenant == tenant and not run.task.done()]

    def _forget_later(self, run_id: str, task: "asyncio.Task[list[Evaluation]]") -> None:
        if not task.cancelled():
            task.exception()  # Or asyncio would log one that nobody asked for.
        task.get_loop().call_later(_REMEMBERED_S, self._runs.pop, run_id)

    def _view(self, run_id: str, results: list[Evaluation] | None = None) -> pb.EvaluationRun:
        evaluator = self._runs[run_id].evaluator
        progress = {name: getattr(evaluator, name) for name in ("step", "rows_done", "rows")}
        ending = {"is_done": results is not None, "evaluations": results}
        return to_message(pb.EvaluationRun, {"id": run_id} | progress | ending)
