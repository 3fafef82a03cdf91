"""Finding stored jobs by their id, name or tenant."""

from sqlalchemy import JSON, select, type_coerce

from myriad_kernel.store.records import Store
from myriad_kernel.store.schema import jobs

# Only this field of each record is read, since parsing whole ones is many times slower.
_NAME = type_coerce(jobs.c.record, JSON)["spec", "name"].as_string()


def matching_job_numbers(store: Store, numbers: list[int], text: str) -> list[int]:
    """Those whose id is `text`, or whose name or tenant holds it in any case. Newest first."""
    wanted = text.casefold()
    query = select(jobs.c.number, jobs.c.tenant, _NAME).where(jobs.c.number.in_(numbers))
    return [
        number
        for number, tenant, name in store._read(query.order_by(jobs.c.number.desc()))
        if wanted in (f"job-{number}", str(number))
        or any(wanted in label.casefold() for label in (tenant, name or ""))
    ]
