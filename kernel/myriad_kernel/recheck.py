"""The kernel's own check of each decision, so that no scheduler can break an invariant."""

from myriad.resources import JobState
from myriad_kernel.chipset import union
from myriad_kernel.decisions import BadDecision, Decision, Preempt, Reject, Start
from myriad_kernel.records import Gang, JobRecord
from myriad_kernel.state import ClusterState, amounts_in


def recheck(state: ClusterState, decision: Decision, now_s: float) -> None:
    match decision:
        case Start(job):
            _require(job.is_waiting, job, "it is not waiting")
            _check_chips(state, decision, now_s)
        case Reject(job):
            _require(job.is_waiting, job, "it is not waiting")
        case Preempt(jobs, forced=forced):
            for job in jobs:
                _require(job.state is JobState.RUNNING, job, "it is not running")
                _require(forced or job.spec.preemptible, job, "it is not preemptible")


def _check_chips(state: ClusterState, start: Start, now_s: float) -> None:
    job, spec = start.job, start.job.spec
    chips = union(state.gang_chips(gang) for gang in start.gangs)
    _require(not chips & ~state.free(now_s), job, "some of the chips are not free")
    whole = len(start.gangs) == spec.gangs and chips.bit_count() == spec.chips * spec.gangs
    _require(whole, job, "the chips are not the whole job")
    for gang in start.gangs:
        _require(sum(share.count for share in gang) == spec.chips, job, "a gang is uneven")
        _require(_keeps_segments(gang, spec.segment), job, "a segment spans domains")
        pools = {share.pool for share in gang}
        right_pools = pools == set(spec.named_pools) if spec.named_pools else len(pools) == 1
        _require(right_pools, job, "these are not its pools")
    allowed = state.accounts[job.tenant].allows(amounts_in(start.gangs), spec.preemptible)
    _require(allowed, job, "its tenant may not take the chips")


def _keeps_segments(gang: Gang, segment: int | None) -> bool:
    return segment is None or all(
        count % segment == 0
        for share in gang
        for count in share.counts_by(share.domain_chips).values()
    )


def _require(condition: bool, job: JobRecord, problem: str) -> None:
    if not condition:
        raise BadDecision(f"{job.id}: {problem}")
