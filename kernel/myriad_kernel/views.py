"""The kernel's records as the resources that clients see."""

import hashlib
import math
from collections import Counter
from collections.abc import Mapping

from myriad import resources
from myriad.resources import EventType, JobState, Refusal
from myriad.specs.cluster import ClusterSpec
from myriad.units import counted
from myriad_kernel.access import Caller
from myriad_kernel.chipset import ChipSet, blocks_touched
from myriad_kernel.inventory import part_name
from myriad_kernel.lost_time import effective_time, lost_time
from myriad_kernel.records import EventRecord, HoldRecord, JobRecord
from myriad_kernel.state import ClusterState

_WAITING = (JobState.PENDING, JobState.RECOVERING)


def job_view(
    job: JobRecord, confirmed_s: float, waits_for: Refusal | None, ready_replicas: int = 0
) -> resources.Job:
    """`confirmed_s` is the time up to which the job's trays have vouched for its progress."""
    attempt = job.attempt
    plan = attempt.plan if attempt else None
    lost = lost_time(job, confirmed_s)
    return resources.Job(
        id=job.id,
        name=job.spec.name or job.id,
        kind=job.spec.kind,
        tenant=job.tenant,
        state=job.state,
        reason=f"{_shortfall(job) or job.reason} {waits_for or ''}".strip(),
        refusal=job.refusal or waits_for,
        placement=placement_view(job),
        layout=plan.layout if plan else None,
        step_s=attempt.step_s if attempt else None,
        plan=plan,
        runner_up=attempt.runner_up if attempt else None,
        progress=job.progress_at(confirmed_s),
        submit_s=job.submit_s,
        start_s=job.start_s,
        end_s=job.end_s,
        attempts=job.attempts,
        preemptions=job.preemptions,
        restarts=job.restarts,
        lost_s=lost.by_cause_s,
        effective_time=effective_time([(lost, 1)]),
        metrics=job.metrics,
        output=job.output,
        ready_replicas=ready_replicas if job.is_real else _simulated_replicas(job),
        submitted_by=job.submission.by,
        spec=job.spec,
    )


def _shortfall(job: JobRecord) -> str:
    if not job.lacks_replicas:
        return ""
    return f"It has {len(job.working_leases):,} of {counted(job.wanted_gangs, 'replica')}."


def _simulated_replicas(job: JobRecord) -> int:
    return len(job.working_leases) if job.spec.kind == "serve" else 0


def placement_view(job: JobRecord) -> list[resources.TrayShare]:
    return [
        resources.TrayShare(
            tray=part_name(share.pool, "tray", tray),
            domain=part_name(share.pool, "domain", tray * share.tray_chips // share.domain_chips),
            cabinet=part_name(
                share.pool, "cabinet", tray * share.tray_chips // share.cabinet_chips
            ),
            chips=chips,
            gang=gang,
        )
        for gang, share in job.shares()
        for tray, chips in share.counts_by(share.tray_chips).items()
    ]


def event_view(job: JobRecord, event: EventRecord) -> resources.JobEvent:
    return resources.JobEvent(
        sequence=event.sequence,
        job_id=job.id,
        type=event.type,
        state=event.state,
        time_s=event.time_s,
        progress=event.progress,
        message=event.message,
        metrics=job.metrics if event.type is EventType.PROGRESS else {},
    )


def hold_view(state: ClusterState, hold: HoldRecord, caller: Caller) -> resources.Hold:
    chips = state.hold_chips[hold.number]
    return resources.Hold(
        id=hold.id,
        spec=hold.spec,
        chips=chips.bit_count(),
        start_s=hold.start_s,
        end_s=hold.end_s if math.isfinite(hold.end_s) else None,
        running_jobs=tuple(
            job.id
            for job in state.holders(chips)
            if job.state is JobState.RUNNING and caller.may_see(job.tenant)
        ),
    )


def pool_view(state: ClusterState, name: str, free: ChipSet) -> resources.PoolStatus:
    pool, inventory = state.inventory.pools[name], state.inventory
    chips_free = inventory.within(name, free).bit_count()
    leased = inventory.within(name, state.leased).bit_count()
    broken = blocks_touched(inventory.within(name, ~free), pool.system.chips_per_domain)
    return resources.PoolStatus(
        name=name,
        system=pool.system.name,
        chips=pool.chips,
        chips_free=chips_free,
        chips_leased=leased,
        chips_out_of_service=pool.chips - chips_free - leased,
        domains=pool.domains,
        domains_free=pool.domains - sum(1 for _ in broken),
    )


def tenant_views(state: ClusterState, caller: Caller) -> tuple[resources.TenantStatus, ...]:
    waiting = Counter(job.tenant for job in state.jobs.values() if job.state in _WAITING)
    return tuple(
        resources.TenantStatus(
            name=name,
            quota=account.spec.total_quota,
            limit=account.spec.limit,
            chips_leased=account.leased.total(),
            chips_borrowed=account.borrowed,
            jobs_waiting=waiting[name],
        )
        for name, account in state.accounts.items()
        if caller.may_see(name)
    )


def node_views(
    state: ClusterState, addresses: Mapping[str, str]
) -> tuple[resources.NodeStatus, ...]:
    free = state.host_free.nodes
    return tuple(
        resources.NodeStatus(
            name=name,
            address=addresses[name],
            cpus=offered.millicores / 1000,
            cpus_free=max(free[name].millicores, 0) / 1000,
            memory_bytes=offered.memory_bytes,
            memory_free_bytes=max(free[name].memory_bytes, 0),
            gpus=offered.milligpus / 1000,
            gpus_free=max(free[name].milligpus, 0) / 1000,
        )
        for name, offered in state.host_capacity.nodes.items()
    )


def etag(spec: ClusterSpec) -> str:
    return hashlib.sha256(spec.model_dump_json().encode()).hexdigest()[:16]
