"""The calls that ended jobs owe. The commit that ends a job adds its row."""

from sqlalchemy import Engine, select

from myriad_kernel.store.database import transaction
from myriad_kernel.store.schema import webhooks


def due_webhooks(engine: Engine) -> dict[int, int]:
    """The tries made so far, by job."""
    query = select(webhooks.c.job, webhooks.c.tries).where(webhooks.c.is_due)
    with transaction(engine) as connection:
        return {row.job: row.tries for row in connection.execute(query.order_by("job"))}


def note_try(engine: Engine, job: int, tries: int, is_due: bool, result: str) -> None:
    change = webhooks.update().where(webhooks.c.job == job)
    with transaction(engine) as connection:
        connection.execute(change.values(tries=tries, is_due=is_due, result=result))


def webhook_result(engine: Engine, job: int) -> str:
    with transaction(engine) as connection:
        return connection.scalar(select(webhooks.c.result).where(webhooks.c.job == job)) or ""
