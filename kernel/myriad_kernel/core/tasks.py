"""The processes that a job runs. This is the kernel's one reading of the kinds of spec."""

from dataclasses import dataclass

from myriad.specs.any_job import JobSpec
from myriad.specs.real_jobs import CommandSpec, FinetuneSpec, RealJobSpec
from myriad_kernel.core.host import Resources, Workers


@dataclass(frozen=True, slots=True)
class Tasks:
    # What each worker reserves on its node.
    each: Resources
    # Otherwise a gang has one worker.
    one_for_each_tray: bool = False
    # Without a folder, they serve until they are stopped.
    has_folder: bool = False
    # The job whose folder this one's begins as.
    resume_from: str | None = None
    may_rerun: bool = True
    # Further runs after the program has exited with an error.
    retries: int = 0
    grace_wall_s: float = 0.0


def tasks_of(spec: JobSpec) -> Tasks | None:
    """None for a job that only holds chips."""
    if not isinstance(spec, RealJobSpec):
        return None
    each = Resources.of(spec.cpus, spec.memory or 0, spec.gpus or 0)
    if isinstance(spec, CommandSpec):
        return Tasks(
            each,
            one_for_each_tray=True,
            has_folder=True,
            resume_from=spec.resume_from,
            may_rerun=spec.requeue,
            retries=spec.retries,
            grace_wall_s=spec.grace,
        )
    if isinstance(spec, FinetuneSpec):
        return Tasks(each, has_folder=True, resume_from=spec.resume_from)
    return Tasks(each)


def workers_of(spec: JobSpec, trays: int, gangs: int = 1) -> Workers:
    if (tasks := tasks_of(spec)) is None:
        return Workers(Resources(), 0)
    return Workers(tasks.each, gangs * (trays if tasks.one_for_each_tray else 1))


def has_replicas(spec: JobSpec) -> bool:
    """Whether its gangs come and go singly while it runs."""
    return spec.kind == "serve" and (spec.gangs > 1 or isinstance(spec, RealJobSpec))
