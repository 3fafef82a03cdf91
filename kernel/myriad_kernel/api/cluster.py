"""myriad.v1.ClusterService."""

from collections import Counter
from contextlib import suppress

from google.protobuf.empty_pb2 import Empty

from myriad.cluster import Cluster
from myriad.errors import Conflict, InvalidInput, Unavailable
from myriad.resources import JobState, Role
from myriad.specs.cluster import ClusterSpec, HoldSpec
from myriad.v1 import cluster_pb2 as pb
from myriad.wire.messages import from_message, to_message
from myriad_kernel.access import Caller
from myriad_kernel.access.tokens import Tokens
from myriad_kernel.api import cluster_views, paging
from myriad_kernel.api.rpc import needs
from myriad_kernel.api.side_effects import lost_history, unmet_quotas
from myriad_kernel.api.usage import get_usage
from myriad_kernel.budgets import Budgets, check_prices
from myriad_kernel.controller import Controller
from myriad_kernel.core.ids import not_found, number_in
from myriad_kernel.core.reconfigure import differences, successor, without_node
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState
from myriad_kernel.tenants.removed import RemovedTenants

# Every scheduling cycle goes through them all.
_MOST_HOLDS = 10_000


class ClusterService:
    descriptor = pb.DESCRIPTOR.services_by_name["ClusterService"]

    def __init__(
        self,
        controller: Controller,
        tokens: Tokens,
        removed: RemovedTenants,
        budgets: Budgets,
        address: str,
        http_url: str,
    ) -> None:
        self._controller = controller
        self._tokens = tokens
        self._removed = removed
        self._budgets = budgets
        self._address = address
        self._http_url = http_url

    @needs(Role.VIEWER)
    async def GetCluster(self, request: pb.GetClusterRequest, caller: Caller) -> pb.Cluster:
        if queue := self._controller.driver.queue:
            await queue.refresh()
        self._controller.settle()
        state, clock = self._controller.state, self._controller.clock
        free, reserved = state.free(clock.now_s), state.idle_reserved(clock.now_s)
        states = Counter(job.state for job in state.jobs.values())
        addresses = {
            n.name: n.address for n in self._controller.driver.tasks.registry.nodes.values()
        }
        cluster = Cluster(
            address=self._address,
            http_url=self._http_url,
            chips=state.inventory.count,
            chips_free=free.bit_count(),
            jobs_running=states[JobState.RUNNING],
            jobs_waiting=states[JobState.PENDING] + states[JobState.RECOVERING],
            time_s=clock.now_s,
            speed=clock.speed,
            pools=tuple(
                cluster_views.pool_view(state, name, free, reserved)
                for name in state.inventory.pools
            ),
            tenants=cluster_views.tenant_views(state, self._budgets.statuses, caller),
            nodes=cluster_views.node_views(state, addresses, clock.now_s)
            if caller.role is Role.ADMIN
            else (),
            spec=state.spec.model_copy(update=_allowed(state.spec, caller)),
            etag=cluster_views.etag(state.spec),
        )
        return to_message(pb.Cluster, cluster)

    @needs(Role.ADMIN)
    async def ApplyCluster(
        self, request: pb.ApplyClusterRequest, caller: Caller
    ) -> pb.ClusterChange:
        spec = from_message(ClusterSpec, request.spec)
        if request.validate_only:
            return await self._controller.ask(lambda: self._review(spec, request))
        change = await self._removed.exclusively(self._apply(spec, request))
        with suppress(Unavailable):  # The change is stored, and budgets are soon checked again.
            await self._budgets.check(recount=True)
        await self._controller.driver.ready()
        return change

    @needs(Role.ADMIN)
    async def RemoveNode(self, request: pb.RemoveNodeRequest, caller: Caller) -> Empty:
        controller = self._controller
        controller.settle()
        inventory, target = controller.state.inventory, request.name
        chips = inventory.find(target)
        names = [name for (_, name), its in inventory.nodes.items() if its == chips]
        if not names or inventory.full_name(target).count("/") != 1:
            raise InvalidInput(f"{target[:60]!r} is not a machine of a real pool.", "UNKNOWN_NODE")
        if inventory.full_name(target).partition("/")[0] in controller.state.queueing_pools:
            problem = f"Slurm lists {names[0]}. To keep jobs off it: myriad cordon {target}"
            raise Conflict(problem, "NODE_UP")
        if names[0] in controller.driver.tasks.registry.nodes:
            raise Conflict(
                f"{names[0]} is still joined. Stop `myriad join` there first.", "NODE_UP"
            )
        controller.kernel.reconfigure(without_node(controller.state.spec, names[0]))
        await controller.commit()
        return Empty()

    @needs(Role.ADMIN)
    async def CreateHold(self, request: pb.CreateHoldRequest, caller: Caller) -> pb.Hold:
        controller, spec = self._controller, from_message(HoldSpec, request.spec)
        if len(controller.state.holds) >= _MOST_HOLDS:
            raise Conflict(
                f"There may be {_MOST_HOLDS:,} holds at most. One can name many targets.",
                "TOO_MANY_HOLDS",
            )
        hold = controller.kernel.add_hold(spec, controller.clock.now_s)
        reply = to_message(pb.Hold, cluster_views.hold_view(controller.state, hold, caller))
        await controller.commit()
        return reply

    @needs(Role.VIEWER)
    async def ListHolds(self, request: pb.ListHoldsRequest, caller: Caller) -> pb.ListHoldsResponse:
        self._controller.settle()
        state = self._controller.state
        after, size = paging.requested(request)
        holds = [hold for hold in state.holds.values() if hold.number > after and not hold.booking]
        return pb.ListHoldsResponse(
            holds=[
                to_message(pb.Hold, cluster_views.hold_view(state, h, caller)) for h in holds[:size]
            ],
            next_page_token=paging.token_after(holds[size - 1].number) if holds[size:] else "",
        )

    @needs(Role.ADMIN)
    async def DeleteHold(self, request: pb.DeleteHoldRequest, caller: Caller) -> Empty:
        hold = self._controller.state.holds.get(number_in(request.id, "hold"))
        if hold is None or hold.booking:
            raise not_found(request.id, "hold")
        self._controller.kernel.remove_hold(hold)
        await self._controller.commit()
        return Empty()

    @needs(Role.VIEWER)
    async def GetUsage(self, request: pb.GetUsageRequest, caller: Caller) -> pb.GetUsageResponse:
        return await get_usage(self._controller, request, caller)

    async def _apply(self, spec: ClusterSpec, request: pb.ApplyClusterRequest) -> pb.ClusterChange:
        controller, names = self._controller, {tenant.name for tenant in spec.all_tenants}
        if added := names - controller.state.accounts.keys():
            await controller.ask(lambda: self._review(spec, request))
            await self._removed.free(added)

        def apply() -> pb.ClusterChange:
            change = self._review(spec, request)
            if (whole := spec.with_nodes_of(controller.state.spec)) != controller.state.spec:
                self._removed.expect(controller.state.accounts.keys() - names)
                controller.kernel.reconfigure(whole)
            return change

        try:
            change = await controller.ask(apply)
            await controller.commit()
        finally:
            controller.settle()
            self._tokens.follow(controller.state.spec)
            problems = await self._removed.set_aside()
        change.warnings.extend(problems.values())
        return change

    def _review(self, spec: ClusterSpec, request: pb.ApplyClusterRequest) -> pb.ClusterChange:
        """Says what would change, or refuses it. May raise `NotReady`."""
        controller, state = self._controller, self._controller.state
        if request.etag and request.etag != cluster_views.etag(state.spec):
            raise Conflict(
                "The cluster has changed since it was read. Read it again.", "STALE_ETAG"
            )
        spec = spec.with_nodes_of(state.spec)
        trial = successor(state, spec)
        check_prices(spec)
        changes = differences(state.spec, spec)
        changes += [f"revoke {t.id}, {t.name}" for t in self._tokens.orphaned_by(spec)]
        for name in sorted(state.accounts.keys() - trial.accounts.keys()):
            changes.append(f"set aside whatever {name} has, as {self._removed.next_id(name)}")
        doomed = [job for job in trial.jobs.values() if self._never_runs(trial, job)]
        changes += [f"reject {job.id}, which could then never run" for job in doomed[:100]]
        if len(doomed) > 100:
            changes.append(f"reject {len(doomed) - 100:,} more waiting jobs")
        warnings = [
            *lost_history(
                controller.store.engine,
                controller.timeline,
                state.spec.keep_history,
                spec.keep_history,
            ),
            *unmet_quotas(state, trial, controller.clock.now_s),
        ]
        if warnings and not (request.confirm or request.validate_only):
            raise Conflict(
                f"{' '.join(warnings)} Nothing was changed. To confirm it, add --yes "
                "(`confirm` in a program).",
                "NEEDS_CONFIRMATION",
            )
        applied = not request.validate_only
        return pb.ClusterChange(changes=changes, warnings=warnings, applied=applied)

    def _never_runs(self, state: ClusterState, job: JobRecord) -> bool:
        if not job.is_waiting:
            return False
        try:
            admission = self._controller.kernel.scheduler.admit(state, job.tenant, job.spec)
        except InvalidInput:
            return True
        return admission.refusal is not None and not admission.may_pass


def _allowed(spec: ClusterSpec, caller: Caller) -> dict[str, object]:
    """Without the names of other tenants. What is left is still a valid cluster."""
    tenants = [
        it if caller.may_see(it.parent or it.name) else it.model_copy(update={"parent": None})
        for it in spec.tenants
        if caller.may_see(it.name)
    ]
    mounts = [
        mount.model_copy(update={"tenants": seen})
        for mount in spec.allow_mounts
        if (seen := tuple(filter(caller.may_see, mount.tenants))) or not mount.tenants
    ]
    return {
        "tenants": tuple(tenants),
        "allow_commands": tuple(filter(caller.may_see, spec.allow_commands)),
        "allow_unsandboxed": tuple(filter(caller.may_see, spec.allow_unsandboxed)),
        "allow_mounts": tuple(mounts),
    }
