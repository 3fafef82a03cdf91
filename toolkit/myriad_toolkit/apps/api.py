"""myriad.v1.AppService."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from myriad.apps import AppSource
from myriad.resources import Role
from myriad.v1 import apps_pb2 as pb
from myriad.validation import validate
from myriad.wire.messages import from_message, to_fields, to_message
from myriad_kernel.access import Caller
from myriad_kernel.api import paging
from myriad_kernel.api.rpc import needs
from myriad_kernel.store.serial import storing
from myriad_toolkit.apps.catalog import AppCatalog
from myriad_toolkit.apps.runs import NewRun, Runs

# Large inputs and outputs end a page early.
_LARGEST_PAGE_BYTES = 2 * 2**20


class AppService:
    descriptor = pb.DESCRIPTOR.services_by_name["AppService"]

    def __init__(self, catalog: AppCatalog, runs: Runs) -> None:
        self._catalog, self._runs = catalog, runs

    @needs(Role.USER)
    async def DeployApp(self, request: pb.DeployAppRequest, caller: Caller) -> pb.App:
        source = from_message(AppSource, request.source)
        app = await self._catalog.deploy(caller, source, request.tenant, request.validate_only)
        return to_message(pb.App, app)

    @needs(Role.VIEWER)
    async def GetApp(self, request: pb.GetAppRequest, caller: Caller) -> pb.App:
        app = self._catalog.get(caller, request.name, request.tenant, request.version)
        return to_message(pb.App, app)

    @needs(Role.VIEWER)
    async def ListApps(self, request: pb.ListAppsRequest, caller: Caller) -> pb.ListAppsResponse:
        return to_message(pb.ListAppsResponse, {"apps": self._catalog.list(caller, request.tenant)})

    # A spec may hold the keys that its tools send.
    @needs(Role.USER)
    async def GetAppSource(self, request: pb.GetAppRequest, caller: Caller) -> pb.AppSource:
        source = self._catalog.source(caller, request.name, request.tenant, request.version)
        return to_message(pb.AppSource, source)

    @needs(Role.USER)
    async def RollBackApp(self, request: pb.RollBackAppRequest, caller: Caller) -> pb.App:
        app = self._catalog.roll_back(caller, request.name, request.tenant, request.version)
        return to_message(pb.App, app)

    @needs(Role.USER)
    async def ResetAppLink(self, request: pb.AppRequest, caller: Caller) -> pb.App:
        return to_message(pb.App, self._catalog.reset_link(caller, request.name, request.tenant))

    @needs(Role.USER)
    async def DeleteApp(self, request: pb.AppRequest, caller: Caller) -> pb.App:
        return to_message(pb.App, self._catalog.delete(caller, request.name, request.tenant))

    @needs(Role.USER, audited=False)
    async def StartRun(self, request: pb.StartRunRequest, caller: Caller) -> pb.Run:
        fields = to_fields(request)
        wait = fields.pop("wait")
        run = await storing(self._runs.start, caller, validate(NewRun, fields))
        return to_message(pb.Run, await self._runs.outcome(caller, run.id) if wait else run)

    @needs(Role.VIEWER)
    async def GetRun(self, request: pb.RunRequest, caller: Caller) -> pb.Run:
        return to_message(pb.Run, self._runs.get(caller, request.id))

    @needs(Role.VIEWER)
    async def ListRuns(self, request: pb.ListRunsRequest, caller: Caller) -> pb.ListRunsResponse:
        filters = (request.tenant, request.app, to_fields(request).get("state"))
        before = paging.position(request.page_token, *filters)
        size, page, size_bytes = paging.page_size(request.page_size), pb.ListRunsResponse(), 0
        for number, run in self._runs.page(caller, *filters, before, size + 1):
            if len(page.runs) == size or size_bytes > _LARGEST_PAGE_BYTES:
                page.next_page_token = paging.token_after(before, *filters)
                break
            page.runs.append(to_message(pb.Run, run))
            before, size_bytes = number, size_bytes + page.runs[-1].ByteSize()
        return page

    @needs(Role.VIEWER)
    async def WatchRun(
        self, request: pb.WatchRunRequest, caller: Caller
    ) -> AsyncIterator[pb.RunEvent]:
        async with aclosing(self._runs.watch(caller, request.id, request.until_waiting)) as events:
            async for event in events:
                yield to_message(pb.RunEvent, event)

    @needs(Role.USER)
    async def DecideStep(self, request: pb.DecideStepRequest, caller: Caller) -> pb.Run:
        run = self._runs.decide(caller, request.id, request.step, request.approve, request.comment)
        return to_message(pb.Run, run)

    @needs(Role.USER)
    async def CancelRun(self, request: pb.RunRequest, caller: Caller) -> pb.Run:
        return to_message(pb.Run, self._runs.cancel(caller, request.id))
