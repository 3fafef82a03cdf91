"""What a serving job has served. Only models that a replica has loaded count."""

from myriad.specs.real_jobs import ServedModels, ServeSpec
from myriad_kernel.core.records import JobRecord


def note_loaded(job: JobRecord, models: ServedModels) -> None:
    if models not in job.served[-1:]:
        job.served = (*job.served[-1:], models)


def rollback_target(job: JobRecord) -> ServedModels | None:
    """The latest that worked, other than what its spec names now."""
    if not isinstance(job.spec, ServeSpec):
        return None
    return next((each for each in reversed(job.served) if each != job.spec.serves), None)


def is_unproven_update(job: JobRecord) -> bool:
    return (
        isinstance(job.spec, ServeSpec) and bool(job.served) and job.served[-1] != job.spec.serves
    )
