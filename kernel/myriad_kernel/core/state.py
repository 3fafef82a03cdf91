"""The cluster at one moment. Only `Kernel` changes it; everything else reads."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from myriad.errors import InvalidInput, suggest
from myriad.resources import Cause, JobState, Refusal
from myriad.specs.any_job import JobSpec
from myriad.specs.cluster import ClusterSpec
from myriad.units import format_duration
from myriad_kernel.core.accounts import Account, Amounts, open_accounts
from myriad_kernel.core.chipset import ChipSet, set_of_runs, span, union
from myriad_kernel.core.dependencies import Dependencies
from myriad_kernel.core.health import Health
from myriad_kernel.core.holds import HoldRecord
from myriad_kernel.core.host import LOCAL_NODE, Host, NodeResources, Resources, Workers
from myriad_kernel.core.inventory import Inventory, build_pools
from myriad_kernel.core.leases import Gang, Lease
from myriad_kernel.core.observations import Observations
from myriad_kernel.core.records import Counters, JobRecord
from myriad_kernel.core.requests import Request
from myriad_kernel.core.shared_chips import SharedChips

_SHORTEST_LIMIT_S = 1e-6
_BEING_QUEUED = Refusal(cause=Cause.QUEUE, message="it is being submitted to Slurm.")
_DISK_FULL = Refusal(
    cause=Cause.HOST,
    message="the server's disk is full, so no job that writes to it starts.",
    suggestion="Free some space, as with `myriad delete`.",
)


class Owned(Protocol):
    """A job, or what stands for one in the queue."""

    @property
    def tenant(self) -> str: ...

    @property
    def owner(self) -> str: ...


class ClusterState:
    """The stored records, and indexes that are rebuilt from them."""

    def __init__(
        self,
        spec: ClusterSpec,
        jobs: Iterable[JobRecord] = (),
        holds: Iterable[HoldRecord] = (),
        counters: Counters | None = None,
        host: Host | None = None,
        observations: Observations | None = None,
    ) -> None:
        self.spec = spec = spec.with_nodes_of(spec)
        self.inventory = Inventory(build_pools(spec))
        # None in a replay, which does no real work.
        self.host = host
        self.counters = counters or Counters()
        # A job leaves memory once it has ended and let go of its chips.
        self.jobs: dict[int, JobRecord] = {}
        self.jobs_with_tasks: dict[int, JobRecord] = {}
        # Those of them that serve, by tenant. The gateway looks here for every request.
        self.serving_jobs: dict[str, dict[int, JobRecord]] = {}
        for job in jobs:
            self.add_job(job)
        self.dependencies = Dependencies(self.jobs)
        self.holds = {hold.number: hold for hold in holds}
        # Kept idle, to replace trays that fail.
        self.spares = union(
            self.inventory.across(pool.name, span(pool.chips - pool.spares, pool.chips))
            for pool in spec.pools
            if pool.spares
        )
        self.health = Health(self.inventory)

        self.accounts = open_accounts(spec)
        self.observations = (observations or Observations()).of_tenants(self.accounts)
        self.total_quota = sum(each.spec.total_quota for each in self.accounts.values())
        self._users_accounts: dict[tuple[str, str], Account] = {}
        self.leased: ChipSet = 0
        # The pools with a queue of their own, what others' jobs hold there, and our jobs in it.
        self.queueing_pools = {pool.name for pool in spec.pools if pool.has_queue}
        self.occupied: ChipSet = 0
        self.requests: dict[int, JobRecord] = {}
        self.chips_of: dict[int, ChipSet] = {}
        self.holder_of: dict[int, JobRecord] = {}
        # The jobs that hold chips, by their owner and then their number.
        self.holders_by_owner: dict[str, dict[int, JobRecord]] = {}
        self.shared = SharedChips()
        # For each lease with workers, by its epoch: the room that they take beside its chips.
        self.hosted: dict[int, NodeResources] = {}
        # The sums of those: on each node, and by (tenant, whether it can be preempted).
        self._host_taken = NodeResources()
        self._host_held: dict[tuple[str, bool], Resources] = {}
        # Serving jobs whose replicas fail to load: when each may try again, and why not before.
        self.backoffs: dict[int, tuple[float, Refusal]] = {}
        # By job, for its latest stop: the leases, and the work that was charged as lost.
        self.unsaved_at_stop: dict[int, tuple[tuple[int, ...], float]] = {}
        self.hold_chips = {hold.number: self.chips_under(hold) for hold in self.holds.values()}
        for job in self.jobs.values():
            for lease in job.open_leases:
                self.open_lease(job, lease)
            if job.request:
                self.open_request(job, job.request)

    def account(self, tenant: str) -> Account:
        """For a name that a user gave."""
        if tenant not in self.accounts:
            hint = suggest(tenant, self.accounts)
            raise InvalidInput(f"tenant: unknown tenant {tenant!r}. {hint}", "UNKNOWN_TENANT")
        return self.accounts[tenant]

    def account_of(self, job: Owned) -> Account:
        if (account := self._users_accounts.get(key := (job.tenant, job.owner))) is None:
            account = self._users_accounts[key] = self.accounts[job.tenant].of(job.owner)
        return account

    def add_job(self, job: JobRecord) -> None:
        self.jobs[job.number] = job
        if job.tasks.workers().count:
            self.jobs_with_tasks[job.number] = job
            if job.is_resizable:
                self.serving_jobs.setdefault(job.tenant, {})[job.number] = job

    def put_hold(self, hold: HoldRecord) -> None:
        self.holds[hold.number], self.hold_chips[hold.number] = hold, self.chips_under(hold)

    def open_request(self, job: JobRecord, request: Request) -> None:
        job.request, self.requests[request.number] = request, job
        self.account_of(job).charge(((request.pool, request.chips),), job.spec.preemptible)

    def close_request(self, job: JobRecord, request: Request) -> None:
        job.request = None
        del self.requests[request.number]
        self.account_of(job).charge(((request.pool, request.chips),), job.spec.preemptible, -1)

    def granted_chips(self, request: Request) -> ChipSet:
        """Those of its nodes that no lease holds. The queue has found room, whatever we believe."""
        nodes = (self.inventory.nodes.get((request.pool, name), 0) for name in request.granted)
        return union(nodes) & ~self.leased

    def open_lease(self, job: JobRecord, lease: Lease) -> None:
        chips = self.gang_chips(lease.shares)
        if self.shared.add(chips, job, lease):
            assert not chips & self.leased, f"{job.id} was leased chips that another job holds"
            self.leased |= chips
            self.account_of(job).charge(amounts_in([lease.shares]), job.spec.preemptible)
        self.chips_of[job.number] = self.chips_of.get(job.number, 0) | chips
        self.holder_of[lease.epoch] = job
        self.holders_by_owner.setdefault(job.owner, {})[job.number] = job
        if lease.nodes:
            self.reserve_host(job, [lease])

    def reserve_host(self, job: JobRecord, leases: Iterable[Lease]) -> None:
        for lease in (lease for lease in leases if lease.nodes):
            slots = () if lease.is_on_machines else lease.slots
            self._set_hosted(job, lease, NodeResources.taken(job.tasks.each, slots))

    def close_lease(self, job: JobRecord, lease: Lease) -> None:
        chips = self.gang_chips(lease.shares)
        if self.shared.remove(chips, lease):
            self.leased ^= chips
            self.account_of(job).charge(amounts_in([lease.shares]), job.spec.preemptible, -1)
        if rest := self.chips_of.pop(job.number) ^ chips:
            self.chips_of[job.number] = rest
        else:
            del self.holders_by_owner[job.owner][job.number]
        del self.holder_of[lease.epoch]
        if lease.epoch in self.hosted:
            self._set_hosted(job, lease, NodeResources())
            del self.hosted[lease.epoch]

    def working_under(self, epoch: int) -> JobRecord | None:
        """The job of a lease, unless that lease has been halted or told to stop."""
        job = self.holder_of.get(epoch)
        is_working = job and job.state is JobState.RUNNING and not job.lease(epoch).is_dropped
        return job if is_working else None

    def leases_on(self, job: JobRecord, chips: ChipSet) -> list[Lease]:
        return [lease for lease in job.working_leases if self.gang_chips(lease.shares) & chips]

    @property
    def host_capacity(self) -> NodeResources:
        if self.host is None:
            return NodeResources()
        nodes = self.host.capacity.nodes
        if LOCAL_NODE in nodes and nodes[LOCAL_NODE].milligpus and self.inventory.nodes:
            # The server's own machine may have joined a pool, whose jobs its GPUs then serve.
            return NodeResources({LOCAL_NODE: replace(nodes[LOCAL_NODE], milligpus_by_device=())})
        return self.host.capacity

    @property
    def host_free(self) -> NodeResources:
        return self.host_capacity - self._host_taken

    def host_guarantee(self, tenant: str) -> Resources:
        """The same part of all nodes' room as the tenant has of all quotas."""
        whole, quota = self.host_capacity.total, self.accounts[tenant].spec.total_quota
        cores, memory, gpus = (
            amount * quota // max(self.total_quota, 1)
            for amount in (whole.millicores, whole.memory_bytes, whole.milligpus)
        )
        return Resources(cores, memory, (gpus,))

    def host_held(self, tenant: str, *, firm_only: bool = False) -> Resources:
        """By the tenant's workers, or only by those that cannot be preempted."""
        firm = self._host_held.get((tenant, False), Resources())
        return firm if firm_only else firm + self._host_held.get((tenant, True), Resources())

    def guarantee_covers(self, tenant: str, workers: Workers) -> bool:
        """Whether the tenant may have these as further workers that cannot be preempted."""
        left = self.host_guarantee(tenant) - self.host_held(tenant, firm_only=True)
        return left.covers(workers.total)

    def time_limit(self, job: JobRecord) -> float | None:
        """By the job's own clock: what it gave, or else its tenant's longest."""
        if job.spec.time_limit or job.spec.kind == "serve":
            return job.spec.time_limit
        return self.accounts[job.tenant].spec.max_time_limit

    def time_limit_s(self, job: JobRecord) -> float | None:
        """In cluster time, for its latest or next attempt. A resize does not renew it."""
        limit = self.time_limit(job)
        return limit and max(limit * self.speed_for(job) - job.resized_after_s, _SHORTEST_LIMIT_S)

    def speed_for(self, job: JobRecord) -> float:
        """Cluster seconds in one of the job's own."""
        return self.host.speed if self.host and job.tasks.keeps_real_time else 1.0

    def too_long(self, tenant: str, spec: JobSpec) -> Refusal | None:
        account = self.accounts[tenant]
        longest, asked = account.spec.max_time_limit, spec.time_limit
        if not (longest and asked and asked > longest) or spec.kind == "serve":
            return None
        return Refusal(
            cause=Cause.LIMIT,
            message=f"its time limit is {format_duration(asked)}, but {account.time_limit_rule}.",
            suggestion=f"Give it at most {format_duration(longest)}. An admin can extend that.",
        )

    def held_back(self, job: JobRecord) -> Refusal | None:
        """Why a job may not take chips for now, whatever is free."""
        if job.is_blocked:
            return self.dependencies.refusal(job)
        if job.sweep and (later := self.dependencies.out_of_turn(job)):
            return later
        if job.request:
            return job.request.refusal or _BEING_QUEUED
        if job.number in self.backoffs:
            return self.backoffs[job.number][1]
        if spent := self.spent_budget(job):
            return spent
        return _DISK_FULL if self.host and self.host.is_disk_full and job.has_folder else None

    def spent_budget(self, job: JobRecord) -> Refusal | None:
        """A job that has started may go on, also after a fault or a preemption, but not grow."""
        if not (self.host and (notice := self.host.budgets.get(job.tenant))):
            return None
        return (
            notice.refusal
            if not job.attempts or len(job.working_leases) >= job.spec.gangs
            else None
        )

    def grace_wall_s(self, job: JobRecord) -> float:
        """How long its processes have between SIGTERM and SIGKILL."""
        return min(job.tasks.grace_wall_s, self.spec.policy.max_grace)

    def grace_s(self, job: JobRecord) -> float:
        """In cluster time. A replay has no processes to wait for."""
        return self.grace_wall_s(job) * self.host.speed if self.host else 0.0

    @property
    def max_grace_s(self) -> float:
        return self.spec.policy.max_grace * self.host.speed if self.host else 0.0

    def gang_chips(self, gang: Gang) -> ChipSet:
        chips = 0
        for share in gang:
            chips |= self.inventory.across(share.pool, share.chips)
        return chips

    def is_booked_for(self, hold: HoldRecord, tenant: str) -> bool:
        """Whether it is a reservation whose chips that tenant's jobs may use."""
        if not (hold.booking and tenant):
            return False
        above = (group.spec.name for group in self.accounts[tenant].above)
        return hold.booking.tenant == tenant or hold.booking.tenant in above

    def holds_during(self, hold: HoldRecord) -> list[HoldRecord]:
        """The other holds and reservations that are in force at some time during this one."""
        return [it for it in self.holds.values() if it.number != hold.number and it.overlaps(hold)]

    def idle_reserved(self, now_s: float) -> ChipSet:
        """Those that are free only to the tenants that they are kept for."""
        begun = (hold.booking for hold in self.holds.values() if hold.start_s <= now_s)
        tenants = {booking.tenant for booking in begun if booking}
        return (
            union(self.free(now_s, each) for each in tenants) & ~self.free(now_s) if tenants else 0
        )

    def out_of_service(self, now_s: float, tenant: str = "") -> ChipSet:
        """Chips that are reserved are so too, to all but the `tenant` that they are kept for."""
        chips = self.health.unusable
        for hold in self.holds.values():
            if hold.start_s <= now_s < hold.end_s and not self.is_booked_for(hold, tenant):
                chips |= self.hold_chips[hold.number]
        return chips

    def held_nodes(self, pool: str, now_s: float) -> dict[str, ChipSet]:
        """All chips of the nodes that have a cordoned one. A queue avoids only whole nodes."""
        if not (held := self.out_of_service(now_s) & ~self.health.unusable):
            return {}
        nodes = self.inventory.nodes.items()
        return {name: chips for (its, name), chips in nodes if its == pool and chips & held}

    def next_hold_change_s(self, now_s: float) -> float:
        edges = (edge for hold in self.holds.values() for edge in (hold.start_s, hold.end_s))
        return min((edge for edge in edges if edge > now_s), default=math.inf)

    def free(self, now_s: float, tenant: str = "") -> ChipSet:
        taken = self.leased | self.occupied | self.out_of_service(now_s, tenant)
        return self.inventory.all & ~taken

    def holders(self, chips: ChipSet) -> list[JobRecord]:
        return [self.jobs[number] for number, held in self.chips_of.items() if held & chips]

    def _set_hosted(self, job: JobRecord, lease: Lease, room: NodeResources) -> None:
        before, key = (
            self.hosted.get(lease.epoch, NodeResources()),
            (job.tenant, job.spec.preemptible),
        )
        self.hosted[lease.epoch] = room
        self._host_held[key] = self._host_held.get(key, Resources()) + room.total - before.total
        taken = (self._host_taken + room - before).nodes
        # Every worker takes some of a core, so this drops only idle nodes, which may have gone.
        self._host_taken = NodeResources(
            {node: each for node, each in taken.items() if each.millicores}
        )

    def chips_under(self, hold: HoldRecord) -> ChipSet:
        chips = 0
        for target in hold.spec.targets:
            # A hold outlives the hardware that was drained in order to be removed.
            with suppress(InvalidInput):
                chips |= self.inventory.find(target, clip=True)
        if chips and (booking := hold.booking) and booking.runs:
            chips &= self.inventory.across(booking.pool, set_of_runs(booking.runs))
        return chips


def amounts_in(gangs: Iterable[Gang]) -> Amounts:
    amounts: dict[str, int] = {}
    for gang in gangs:
        for share in gang:
            amounts[share.pool] = amounts.get(share.pool, 0) + share.count
    return tuple(amounts.items())


def workers_on(job: JobRecord, gangs: Sequence[Gang]) -> Workers:
    """Those that need room on the nodes. In a real pool, their chips bring it."""
    if not (tasks := job.tasks).workers().count or gangs[0][0].nodes:
        return tasks.workers(gangs=0)
    trays = sum(len(share.counts_by(share.tray_chips)) for share in gangs[0])
    return tasks.workers(trays, len(gangs))


def keeps_workers(job: JobRecord, gangs: Sequence[Gang]) -> bool:
    """Whether the slots that a job holds would do for it on these chips."""
    return workers_on(job, gangs).count <= sum(len(lease.nodes) for lease in job.open_leases)
