"""The console, as a part of the server. Its own calls are for what no RPC gives."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from starlette.requests import Request

from myriad.resources import Role
from myriad.validation import validate
from myriad_hwsim.catalog import load_catalog
from myriad_hwsim.models import builtin_names
from myriad_kernel.access import Caller
from myriad_kernel.api.cluster_views import etag
from myriad_kernel.api.http import OpenRoute
from myriad_kernel.api.pages import page_files
from myriad_kernel.api.rpc import Service
from myriad_ops.console.alarms import alarms
from myriad_ops.console.bridge import bridged_calls
from myriad_ops.console.calls import console_call, read_fields, while_connected
from myriad_ops.console.floor import floor_plan
from myriad_ops.console.history import History
from myriad_ops.console.job_details import JobWanted, job_details
from myriad_ops.console.job_file import job_file
from myriad_ops.console.job_rows import RowsWanted, job_rows
from myriad_ops.console.job_search import JobSearch, find_jobs
from myriad_ops.console.nodes import NodesWanted, node_rows
from myriad_ops.console.outputs import Outputs
from myriad_ops.console.planning import Planning, PlanWanted
from myriad_ops.console.sensors import Sensors
from myriad_ops.console.sweeps import SweepsWanted, SweepWanted, sweep, sweep_rows
from myriad_ops.console.users import user_rows
from myriad_ops.server.part import Part
from myriad_ops.server.scheduling import Scheduling


class Console(Part):
    def __init__(self, scheduling: Scheduling, services: Sequence[Service]) -> None:
        named = {each.descriptor.name: each for each in services}
        self._controller = scheduling.controller
        self._history = History(scheduling.controller.store.engine)
        self._sensors = Sensors(scheduling.controller.driver)
        self._planning = Planning(named["RegistryService"], scheduling.scheduler.learner)
        files = page_files(Path(__file__).with_name("static"))
        self.routes = [
            OpenRoute("/", files),
            OpenRoute("/console/static/{file:path}", files),
            *bridged_calls(services),
            *Outputs(scheduling.controller, named["JobFileService"]).routes,
            console_call("floor", Role.VIEWER, self._floor),
            console_call("find-jobs", Role.VIEWER, self._find_jobs),
            console_call("job-rows", Role.VIEWER, self._job_rows),
            console_call("job-details", Role.VIEWER, self._job_details),
            console_call("sweep-rows", Role.VIEWER, self._sweep_rows),
            console_call("sweep", Role.VIEWER, self._sweep),
            console_call("node-rows", Role.VIEWER, self._node_rows),
            console_call("user-rows", Role.VIEWER, self._user_rows),
            console_call("plan-choices", Role.VIEWER, self._plan_choices),
            console_call("plan", Role.USER, self._plan),
            # For admins, like HardwareService.
            console_call("sensors", Role.ADMIN, self._readings),
            console_call("alarms", Role.ADMIN, self._alarms),
        ]

    async def _floor(self, request: Request, caller: Caller) -> Any:
        return await floor_plan(self._controller, caller)

    async def _find_jobs(self, request: Request, caller: Caller) -> Any:
        return find_jobs(self._controller, validate(JobSearch, await read_fields(request)), caller)

    async def _job_rows(self, request: Request, caller: Caller) -> Any:
        wanted = validate(RowsWanted, await read_fields(request))
        return await job_rows(self._controller, self._history, wanted, caller)

    async def _job_details(self, request: Request, caller: Caller) -> Any:
        wanted = validate(JobWanted, await read_fields(request))
        return job_details(self._controller, wanted, caller)

    async def _sweep_rows(self, request: Request, caller: Caller) -> Any:
        wanted = validate(SweepsWanted, await read_fields(request))
        return await sweep_rows(self._controller, self._history, wanted, caller)

    async def _sweep(self, request: Request, caller: Caller) -> Any:
        wanted = validate(SweepWanted, await read_fields(request))
        return await sweep(self._controller, wanted, caller)

    async def _node_rows(self, request: Request, caller: Caller) -> Any:
        wanted = validate(NodesWanted, await read_fields(request))
        return node_rows(self._controller, wanted, caller)

    async def _user_rows(self, request: Request, caller: Caller) -> Any:
        return user_rows(self._controller, caller)

    async def _plan_choices(self, request: Request, caller: Caller) -> Any:
        catalog = load_catalog(self._controller.state.spec.systems)
        return {"models": builtin_names(), "systems": catalog.names}

    async def _plan(self, request: Request, caller: Caller) -> Any:
        wanted = validate(PlanWanted, await read_fields(request))
        return await while_connected(request, self._planned(wanted, caller))

    async def _planned(self, wanted: PlanWanted, caller: Caller) -> Any:
        controller, cluster = self._controller, self._controller.state.spec
        job, answer = await self._planning.plan(wanted, cluster, caller)
        file = await job_file(controller, caller.tenant, job, answer["plans"], bool(wanted.systems))
        return answer | {"job_file": file, "cluster_etag": etag(cluster)}

    async def _readings(self, request: Request, caller: Caller) -> Any:
        return await self._sensors.read()

    async def _alarms(self, request: Request, caller: Caller) -> Any:
        return alarms(self._controller)
