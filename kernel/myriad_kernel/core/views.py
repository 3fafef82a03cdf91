"""Jobs and their events as clients see them."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter

from myriad import resources
from myriad.resources import EventType, Plan, Refusal
from myriad.units import counted
from myriad_hwsim.topology import Pool
from myriad_kernel.core.attempts import Attempt
from myriad_kernel.core.clock import Timeline
from myriad_kernel.core.host import Host
from myriad_kernel.core.inventory import part_name
from myriad_kernel.core.leases import Share
from myriad_kernel.core.lost_time import effective_time, lost_time
from myriad_kernel.core.records import EventRecord, JobRecord

_TRAY_SHARES = TypeAdapter(list[resources.TrayShare])


def job_view(
    job: JobRecord,
    confirmed_s: float,
    waits_for: Refusal | None,
    ready_replicas: int = 0,
    folder_bytes: int = 0,
    pools: Mapping[str, Pool] | None = None,
    host: Host | None = None,
) -> resources.Job:
    """Progress advances to `confirmed_s`, the time of its trays' last heartbeat."""
    attempt = job.attempt
    plan = _plan_view(attempt, pools or {}) if attempt else None
    lost = lost_time(job, confirmed_s)
    notice = host.budgets.get(job.tenant) if host and not job.state.ended else None
    return resources.Job(
        id=job.id,
        name=job.spec.name or job.id,
        kind=job.spec.kind,
        tenant=job.tenant,
        state=job.state,
        reason=f"{_shortfall(job) or job.reason} {waits_for or ''}".strip(),
        refusal=job.refusal or waits_for,
        placement=placement_view(job),
        chips=job.chips * job.spec.gangs,
        sizing=attempt.sizing if attempt else None,
        resizes=job.resizes,
        split=attempt.split if attempt else "",
        layout=plan.layout if plan else None,
        step_s=attempt.step_s if attempt else None,
        measured_step=job.measured_step,
        plan=plan,
        runner_up=attempt.runner_up if attempt else None,
        progress=job.progress_at(confirmed_s),
        submit_s=job.submit_s,
        start_s=job.start_s,
        end_s=job.end_s,
        waited_s=job.waited_s(confirmed_s),
        attempts=job.attempts,
        preemptions=job.preemptions,
        restarts=job.restarts,
        lost_s=lost.by_cause_s,
        effective_time=effective_time([(lost, 1)]),
        metrics=job.metrics,
        output=job.output,
        ready_replicas=ready_replicas,
        folder_bytes=folder_bytes,
        submitted_by=job.submission.by,
        owner=job.owner,
        spec=job.spec,
        sweep=job.sweep.id if job.sweep else "",
        variables=job.sweep.variables if job.sweep else {},
        retried=job.retried,
        exit_status=job.exit_status,
        budget_warning=notice.warning if notice else "",
        **job_dates(job, host),
        **_step_fields(job),
    )


def job_dates(job: JobRecord, host: Host | None) -> dict[str, Any]:
    """A real job has its own, since it may have ended while no server ran."""
    times_s = {"submit_unix_s": job.submit_s, "start_unix_s": job.start_s, "end_unix_s": job.end_s}
    dates = {name: host.unix_s(s) for name, s in times_s.items() if host and s is not None}
    own = asdict(job.real_times) if job.real_times else {}
    return dates | {name: value for name, value in own.items() if value is not None}


def _step_fields(job: JobRecord) -> dict[str, Any]:
    fields: dict[str, Any] = {"loss_curve": [loss for _, loss in job.losses]}
    if steps := job.steps:
        fields["measured_step_s"] = steps.timed and steps.timed.step_s
        fields["step_curve_s"] = [step_s for _, step_s in steps.curve]
        fields["expected_end_unix_s"] = job.measured_end_s and steps.end_unix_s
    if steps and steps.slow:
        fields |= {"slow_tray": steps.slow.tray, "slow_reason": str(steps.slow)}
    return fields


def _plan_view(attempt: Attempt, pools: Mapping[str, Pool]) -> Plan | None:
    """With the spread of the chips that it has now. The most scattered gang speaks for all."""
    gangs = [lease.shares for lease in attempt.leases]
    if attempt.plan is None or not gangs:
        return attempt.plan
    domains = (sum(len(share.counts_by(share.domain_chips)) for share in gang) for gang in gangs)
    spread = {"domains": max(domains)}
    if all(share.pool in pools for gang in gangs for share in gang):
        spread["pods"] = max(sum(_pods(s, pools[s.pool]) for s in gang) for gang in gangs)
    return attempt.plan.model_copy(update=spread)


def _pods(share: Share, pool: Pool) -> int:
    spans = (range(pool.pod_of(start), pool.pod_of(stop - 1) + 1) for start, stop in share.runs)
    return len({pod for span in spans for pod in span})


def _shortfall(job: JobRecord) -> str:
    if not job.lacks_replicas:
        return ""
    return f"It has {len(job.working_leases):,} of {counted(job.wanted_gangs, 'replica')}."


def placement_view(job: JobRecord) -> list[resources.TrayShare]:
    return _TRAY_SHARES.validate_python(
        [fields for gang, share in job.shares() for fields in _trays(gang, share)]
    )


def _trays(gang: int, share: Share) -> Iterator[dict[str, Any]]:
    pool, by_tray = share.pool, share.by_tray
    names = share.nodes or [f"tray-{tray}" for tray in by_tray]
    for name, (tray, slots) in zip(names, by_tray.items(), strict=True):
        first = tray * share.tray_chips
        yield {
            "tray": f"{pool}/{name}",
            "domain": part_name(pool, "domain", first // share.domain_chips),
            "cabinet": part_name(pool, "cabinet", first // share.cabinet_chips),
            "chips": len(slots),
            "gang": gang,
            "slots": slots,
        }


def event_view(job: JobRecord, event: EventRecord, timeline: Timeline) -> resources.JobEvent:
    own_end_unix_s = event.type is EventType.ENDED and job.real_times and job.real_times.end_unix_s
    return resources.JobEvent(
        sequence=event.sequence,
        job_id=job.id,
        type=event.type,
        state=event.state,
        time_s=event.time_s,
        unix_s=own_end_unix_s or timeline.unix_s(event.time_s),
        progress=event.progress,
        message=event.message,
        metrics=job.metrics if event.type is EventType.PROGRESS else {},
    )
