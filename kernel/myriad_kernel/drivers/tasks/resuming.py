"""Which job's folder another may begin with."""

from myriad.errors import InvalidInput
from myriad.specs.any_job import JobSpec
from myriad.specs.jobs import RangedJobSpec
from myriad.specs.real_jobs import FinetuneSpec, RealJobSpec
from myriad_kernel.core.records import JobRecord
from myriad_kernel.drivers.tasks.folders import JobFolders

# A checkpoint holds the state of one schedule over one data set.
_TUNING_FIELDS = (
    FinetuneSpec.model_fields.keys()
    - RealJobSpec.model_fields.keys()
    - RangedJobSpec.model_fields.keys()
    - {"output", "checkpoint_steps", "resume_from", "layout", "workload"}
)


def check_source(
    tenant: str,
    spec: JobSpec,
    source_id: str,
    source: JobRecord | None,
    folders: JobFolders,
    is_awaited: bool,
) -> None:
    """One that is awaited will have ended, and left its folder, before the new job starts."""
    if source is None or source.tenant != tenant:
        problem = f"tenant {tenant} has no job {source_id}"
    elif not (source.state.ended or is_awaited):
        problem = f"{source_id} is {source.state}. Cancel it first, or add `after: [{source_id}]`"
    elif not (source.has_folder if is_awaited else _has_folder(source_id, folders)):
        problem = f"{source_id} has no folder. It never had one, or it has been deleted"
    elif not isinstance(spec, FinetuneSpec):
        return
    elif not isinstance(source.spec, FinetuneSpec):
        problem = f"{source_id} is not a fine-tune"
    elif changed := [n for n in _TUNING_FIELDS if getattr(spec, n) != _setting(source.spec, n)]:
        was = _setting(source.spec, min(changed))
        problem = f"{source_id} had {min(changed)}: {was}, and its checkpoint fits nothing else"
    else:
        return
    raise InvalidInput(f"resume_from: {problem}.", "CANNOT_RESUME")


def _setting(spec: FinetuneSpec, name: str) -> object:
    """A job that 0.1.0 stored names no objective."""
    return spec.objective or "sft" if name == "objective" else getattr(spec, name)


def _has_folder(job_id: str, folders: JobFolders) -> bool:
    return job_id not in folders.being_deleted and folders.work(job_id).exists()
