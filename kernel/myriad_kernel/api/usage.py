"""The answer to `GetUsage`."""

import asyncio
import math
from dataclasses import replace
from datetime import tzinfo

from sqlalchemy import Engine

from myriad.cluster import Usage
from myriad.errors import InvalidInput
from myriad.resources import Role
from myriad.specs.cluster import ClusterSpec
from myriad.v1 import cluster_pb2 as pb
from myriad.wire.messages import to_fields, to_message
from myriad_kernel.access import Caller
from myriad_kernel.api import paging
from myriad_kernel.api.periods import dates_in, months_in
from myriad_kernel.controller import Controller
from myriad_kernel.store.billing import By, Scope, billed_jobs, bills
from myriad_kernel.store.parents import ALWAYS, Members, members_of


async def get_usage(
    controller: Controller, request: pb.GetUsageRequest, caller: Caller
) -> pb.GetUsageResponse:
    controller.settle()
    state, now_s = controller.state, controller.clock.now_s
    if math.isnan(request.since_s) or math.isnan(request.until_s):
        raise InvalidInput("since_s and until_s should be numbers.")
    if (by := to_fields(request).get("by", "tenant")) not in ("tenant", "user", "job"):
        raise InvalidInput("by: should be tenant, user or job.")
    engine, zone = controller.store.engine, state.spec.zone
    scope = Scope(
        controller.timeline,
        min(request.until_s, now_s) if request.HasField("until_s") else now_s,
        request.since_s,
        dates_in(request, zone),
        billed_tenants(engine, state.spec, request.tenant, caller),
    )
    return await asyncio.to_thread(usage_page, engine, scope, by, zone, request)


def billed_tenants(
    engine: Engine, spec: ClusterSpec, tenant: str, caller: Caller, *, dated: bool = False
) -> Members:
    """The tenant and, for a lead or an admin, those below it for as long as they were there."""
    if not tenant and caller.role is Role.ADMIN:
        return {ALWAYS: None}
    if not caller.may_see(tenant := tenant or caller.tenant):
        return {}
    if not caller.has(Role.LEAD):
        return {ALWAYS: {tenant}}
    return members_of(engine, spec, tenant, dated=dated)


def usage_page(
    engine: Engine, scope: Scope, by: By, zone: tzinfo | None, request: pb.GetUsageRequest
) -> pb.GetUsageResponse:
    token, size = "", paging.page_size(request.page_size)
    if by == "job":
        # Not the period, which for "the last week" moves on between pages.
        filters = request.tenant, request.monthly
        after = paging.position(request.page_token, *filters)
        numbers = billed_jobs(engine, scope, after, size + 1)
        scope = replace(
            scope, jobs=range(numbers[0], numbers[:size][-1] + 1) if numbers else range(0)
        )
        token = paging.token_after(numbers[size - 1], *filters) if numbers[size:] else ""
    rows = _by_month(engine, scope, by, zone) if request.monthly else bills(engine, scope, by)
    return to_message(pb.GetUsageResponse, {"usage": rows, "next_page_token": token})


def _by_month(engine: Engine, scope: Scope, by: By, zone: tzinfo | None) -> list[Usage]:
    rows = [
        row.model_copy(update={"month": month})
        for month, dates in months_in(scope.dates, scope.timeline.dates_until(scope.until_s), zone)
        for row in bills(engine, replace(scope, dates=dates), by)
    ]
    # Pages go by job, so a job's months stay together.
    return sorted(rows, key=lambda row: (len(row.job), row.job))
