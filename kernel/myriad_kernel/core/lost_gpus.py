"""Leases that lack the GPUs that their workers need."""

from myriad_kernel.core.host import NodeResources, Workers
from myriad_kernel.core.lifecycle import Lifecycle
from myriad_kernel.core.records import JobRecord, Lease


def requeue_without_gpus(jobs: Lifecycle, now_s: float) -> None:
    """A host may come back with fewer GPUs, and a lease stored by 0.1.0 names none."""
    capacity = jobs.state.host_capacity
    for job in list(jobs.state.real_jobs.values()):
        held = job.open_leases if job.is_halted else job.working_leases
        struck = [lease for lease in held if not _has_gpus(job, lease, capacity)]
        if struck and not job.is_halted:
            jobs.interrupt(job, struck, "it must be given its GPUs anew", now_s)
        if struck and job.is_halted:
            jobs.requeue(job, f"{job.reason} Queued again.", now_s)


def _has_gpus(job: JobRecord, lease: Lease, capacity: NodeResources) -> bool:
    needed = len(Workers.of(job.spec, 1).each.milligpus_by_device)
    return all(
        len(slot.devices) == needed
        and max(slot.devices, default=-1) < len(capacity.nodes[slot.node].milligpus_by_device)
        for slot in lease.slots
    )
