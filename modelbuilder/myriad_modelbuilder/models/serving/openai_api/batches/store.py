"""Batches as they are stored. Every method is slow."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

from sqlalchemy import ColumnElement, Connection, Engine, RowMapping, and_, exists, func, select

from myriad.errors import Conflict, NotFound, Overloaded
from myriad.replies import TokenUsage
from myriad_kernel.access import Caller
from myriad_kernel.store.database import transaction
from myriad_modelbuilder.models.serving.openai_api.batches import files
from myriad_modelbuilder.models.serving.openai_api.batches.files import UNFINISHED, ApiFile
from myriad_modelbuilder.models.serving.openai_api.documents import Document
from myriad_modelbuilder.models.serving.openai_api.ownership import managed_by, named
from myriad_modelbuilder.models.serving.openai_api.pages import PageQuery, rows_for
from myriad_modelbuilder.models.serving.openai_api.responses.writer import token_counts
from myriad_modelbuilder.store.serving import api_file_parts, api_files, batches

_MOST_UNFINISHED = 100
# From the close of its window.
_KEPT_S = 30 * 86400
_STAGES = ("in_progress", "finalizing", "completed", "failed", "expired", "cancelling", "cancelled")
_columns = batches.c


@dataclass(frozen=True)
class Batch:
    id: str
    tenant: str
    owner: str
    endpoint: str
    input_file_id: str
    output_file_id: str
    error_file_id: str
    created_unix_s: float
    expires_unix_s: float
    # How long its output and error files are kept. Without it, until they are deleted.
    output_kept_s: float | None
    status: str = "validating"
    total: int = 0
    completed: int = 0
    failed: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    # The fields of its document that are only ever shown, such as when each stage began.
    details: Document = field(default_factory=dict)

    @classmethod
    def from_row(cls, row: RowMapping) -> Self:
        return cls(**{**row, "details": json.loads(row["details"])})

    def document(self) -> Document:
        has_ended = self.status not in UNFINISHED
        usage = TokenUsage(input_tokens=self.input_tokens, output_tokens=self.output_tokens)
        unset = dict.fromkeys(["errors", "model", *(f"{stage}_at" for stage in _STAGES)])
        return (unset | self.details) | {
            "id": self.id,
            "object": "batch",
            "endpoint": self.endpoint,
            "status": self.status,
            "input_file_id": self.input_file_id,
            "output_file_id": self.output_file_id if has_ended and self.completed else None,
            "error_file_id": self.error_file_id if has_ended and self.failed else None,
            "created_at": int(self.created_unix_s),
            "expires_at": int(self.expires_unix_s),
            "request_counts": {k: getattr(self, k) for k in ("total", "completed", "failed")},
            "usage": token_counts(usage, {}),
        }


class Result(NamedTuple):
    # Of its request in the input file.
    line: int
    # A line of the output file or, with no usage, of the error file.
    text: bytes
    usage: TokenUsage | None


class BatchStore:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def add(self, caller: Caller, batch: Batch) -> None:
        # An update, so that a deletion of the file at the same moment waits, and sees the batch.
        source = api_files.update().where(named(api_files, batch.input_file_id))
        source = source.where(files.visible_to(caller)).values(is_listed=True)
        unfinished = select(func.count()).where(
            _columns.tenant == batch.tenant, _columns.status.in_(UNFINISHED)
        )
        with transaction(self._engine) as connection:
            if not connection.execute(source).rowcount:
                raise files.file_not_found(batch.input_file_id)
            if connection.scalars(unfinished).one() >= _MOST_UNFINISHED:
                raise Overloaded(f"A tenant may have {_MOST_UNFINISHED} unfinished batches.")
            row = asdict(batch) | {"details": json.dumps(batch.details)}
            connection.execute(batches.insert(), row)
            for kind, file_id in (("output", batch.output_file_id), ("error", batch.error_file_id)):
                names = batch.tenant, batch.owner, f"{batch.id}_{kind}.jsonl", "batch_output"
                file = ApiFile(file_id, *names, 0, batch.created_unix_s, None)
                connection.execute(api_files.insert(), asdict(file))

    def get(self, caller: Caller, batch_id: str) -> Batch:
        query = select(batches).where(named(batches, batch_id), managed_by(batches, caller))
        with transaction(self._engine) as connection:
            if row := connection.execute(query).mappings().first():
                return Batch.from_row(row)
        raise NotFound(
            f"You have no batch {batch_id[:80]!r}. One is kept for {_KEPT_S // 86400} days after "
            "its window, or for as long as its results.",
            "BATCH_NOT_FOUND",
        )

    def list(self, caller: Caller, query: PageQuery) -> Sequence[Batch]:
        own = _columns.tenant == caller.acting_for(query.tenant), managed_by(batches, caller)
        return self._read(rows_for(batches, query).where(*own))

    def unfinished(self) -> Sequence[Batch]:
        """The oldest first."""
        query = select(batches).where(_columns.status.in_(UNFINISHED))
        return self._read(query.order_by(_columns.id))

    def answered_lines(self, batch: Batch) -> set[int]:
        its = api_file_parts.c.file_id.in_([batch.output_file_id, batch.error_file_id])
        with transaction(self._engine) as connection:
            return set(connection.scalars(select(api_file_parts.c.number).where(its)))

    def add_results(self, batch: Batch, results: Sequence[Result]) -> None:
        """Those that come after a cancellation are dropped, since its files may have been read."""
        usages = [each.usage for each in results if each.usage]
        counted = batches.update().filter_by(id=batch.id, status="in_progress")
        counted = counted.values(
            completed=_columns.completed + len(usages),
            failed=_columns.failed + len(results) - len(usages),
            input_tokens=_columns.input_tokens + sum(usage.input_tokens for usage in usages),
            output_tokens=_columns.output_tokens + sum(usage.output_tokens for usage in usages),
        )
        answers = {each.line: each.text for each in results if each.usage}
        errors = {each.line: each.text for each in results if not each.usage}
        with transaction(self._engine) as connection:
            if connection.execute(counted).rowcount:
                files.append(connection, batch.output_file_id, answers)
                files.append(connection, batch.error_file_id, errors)

    def cancel(self, caller: Caller, batch_id: str) -> Batch:
        self.get(caller, batch_id)
        batch = self.advance(batch_id, ("validating", "in_progress"), "cancelling")
        if batch.status not in ("cancelling", "cancelled"):
            raise Conflict(f"{batch.id} has already {batch.status}.", "BATCH_ENDED")
        return batch

    def advance(
        self, batch_id: str, before: Sequence[str], status: str, total: int = 0, **details: Any
    ) -> Batch:
        """It changes nothing unless the batch's status is among `before`."""
        its = batches.update().filter_by(id=batch_id)
        change = its.where(_columns.status.in_(before))
        change = change.values(status=status, total=_columns.total + total)
        with transaction(self._engine) as connection:
            has_changed = connection.execute(change).rowcount
            row = connection.execute(select(batches).filter_by(id=batch_id)).mappings().one()
            batch = Batch.from_row(row)
            if has_changed:
                stages = ("finalizing", status) if status == "completed" else (status,)
                batch.details.update(details | {f"{it}_at": int(time.time()) for it in stages})
                connection.execute(its.values(details=json.dumps(batch.details)))
                if status not in UNFINISHED:
                    _publish_files(connection, batch)
        return batch

    def _read(self, query: Any) -> Sequence[Batch]:
        with transaction(self._engine) as connection:
            return [Batch.from_row(row) for row in connection.execute(query).mappings()]


def is_outdated(now_unix_s: float) -> ColumnElement[bool]:
    """A batch is the way to its results, so it stays for as long as they do."""
    results = _columns.output_file_id, _columns.error_file_id
    return and_(
        _columns.expires_unix_s < now_unix_s - _KEPT_S,
        _columns.status.not_in(UNFINISHED),
        *(~exists().where(api_files.c.id == file_id) for file_id in results),
    )


def _publish_files(connection: Connection, batch: Batch) -> None:
    its = api_files.c.id.in_([batch.output_file_id, batch.error_file_id])
    now_unix_s = time.time()
    expires_unix_s = batch.output_kept_s and now_unix_s + batch.output_kept_s
    listed = {"is_listed": True, "created_unix_s": now_unix_s, "expires_unix_s": expires_unix_s}
    connection.execute(api_files.delete().where(its, api_files.c.size_bytes == 0))
    connection.execute(api_files.update().where(its).values(listed))
