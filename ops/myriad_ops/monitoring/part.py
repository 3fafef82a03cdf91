"""Monitoring, as a part of the server: `/metrics`, `/healthz` and `/readyz`."""

import asyncio
from collections.abc import Iterator, Mapping
from pathlib import Path

from prometheus_client import Metric
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from myriad.cluster import BudgetStatus
from myriad.resources import Role
from myriad_kernel.access import Caller
from myriad_kernel.api.http import GuardedRoute, OpenRoute
from myriad_kernel.budgets import Budgets
from myriad_kernel.core.writes import Writes
from myriad_ops.monitoring.families import exposition, gauge
from myriad_ops.monitoring.hardware import HardwareMetrics
from myriad_ops.monitoring.jobs import JobMetrics
from myriad_ops.monitoring.server import ServerMetrics
from myriad_ops.monitoring.serving import ServingMetrics
from myriad_ops.monitoring.tenant_data import MetricRecords
from myriad_ops.server.http import HEALTH
from myriad_ops.server.models import RealWork
from myriad_ops.server.part import Part
from myriad_ops.server.ports import Ports
from myriad_ops.server.scheduling import Scheduling

_TEXT_FORMAT = "text/plain; version=0.0.4"


class Monitoring(Part):
    def __init__(
        self,
        home: Path,
        ports: Ports,
        scheduling: Scheduling,
        real_work: RealWork,
        budgets: Budgets,
    ) -> None:
        self._controller = controller = scheduling.controller
        self._budgets = budgets
        self._is_storing = True
        self._hardware = HardwareMetrics()
        self._jobs = JobMetrics(controller.state, controller.clock.now_s)
        self._serving = ServingMetrics(controller, real_work.serving)
        self.tenant_records = MetricRecords(self._jobs, self._serving)
        self._server = ServerMetrics(home)
        controller.turn_observers.append(self._note_turn)
        ports.gate.observe(self._server.note_call)
        self.routes = [
            HEALTH,
            OpenRoute("/readyz", self._readiness),
            GuardedRoute("GET", "/metrics", Role.VIEWER, self._metrics),
        ]

    def _note_turn(self, writes: Writes | None, took_s: float) -> None:
        self._is_storing = writes is not None
        self._server.note_turn(took_s, self._is_storing)
        if writes is not None:
            self._hardware.note(writes)
            self._jobs.note(writes, self._controller.clock.now_s)

    def _problems(self) -> list[str]:
        """Some trays down is the cluster's trouble, which the server is there to handle."""
        drivers, simulated = self._controller.driver, self._controller.state.inventory.simulated
        # Machines could never join a server that was unready for want of them.
        is_silent = simulated and not simulated & ~drivers.unreachable
        checks = {
            "The database cannot be written.": self._is_storing,
            "The trays have not reported.": drivers.is_ready and not is_silent,
        }
        return [problem for problem, is_well in checks.items() if not is_well]

    async def _readiness(self, request: Request) -> Response:
        if problems := self._problems():
            return JSONResponse({"status": "unready", "problems": problems}, 503)
        return JSONResponse({"status": "ok"})

    async def _metrics(self, request: Request, caller: Caller) -> Response:
        parts = []
        for family in self._collect():
            parts.append(exposition(family, caller))
            await asyncio.sleep(0)  # With many tenants, writing them all takes too long in one go.
        return Response(b"".join(parts), media_type=_TEXT_FORMAT)

    def _collect(self) -> list[Metric]:
        controller = self._controller
        controller.settle()
        state, now_s = controller.state, controller.clock.now_s
        return [
            *self._hardware.collect(state, now_s),
            *self._jobs.collect(state, now_s),
            *_budgets(self._budgets.statuses),
            *self._serving.collect(),
            *self._server.collect(controller.clock, is_ready=not self._problems()),
        ]


def _budgets(statuses: Mapping[str, BudgetStatus]) -> Iterator[Metric]:
    used = {name: status.used for name, status in statuses.items()}
    warn_at = {name: status.spec.warn_at for name, status in statuses.items()}
    states = [status.state for status in statuses.values()]
    counts = {state: states.count(state) for state in ("ok", "warning", "spent")}
    yield gauge("budget_used_ratio", "The share of this month's budget.", "tenant", used)
    yield gauge("budget_warning_ratio", "The share at which warnings begin.", "tenant", warn_at)
    yield gauge("cluster_budgets", "Tenants that have a budget.", "state", counts)
