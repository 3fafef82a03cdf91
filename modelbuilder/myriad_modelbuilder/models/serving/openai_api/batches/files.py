"""Files, kept in the database in parts, so that a batch's results are stored with its counts."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import asdict, dataclass
from typing import IO

from sqlalchemy import ColumnElement, Connection, Engine, and_, exists, func, or_, select

from myriad.errors import Conflict, NotFound
from myriad_kernel.access import Caller
from myriad_kernel.store.database import transaction
from myriad_modelbuilder.models.serving.openai_api.documents import Document
from myriad_modelbuilder.models.serving.openai_api.ownership import managed_by, named
from myriad_modelbuilder.models.serving.openai_api.pages import PageQuery, rows_for
from myriad_modelbuilder.store.serving import api_file_parts as parts
from myriad_modelbuilder.store.serving import api_files, batches

UNFINISHED = ("validating", "in_progress", "cancelling")
# Small enough that no other commit waits long for one.
_PART_BYTES = 2**18
_DELETED_AT_ONCE_BYTES = 2**22
_MOST_PARTS_AT_ONCE = 200
_files = api_files.c


@dataclass(frozen=True)
class ApiFile:
    id: str
    tenant: str
    owner: str
    filename: str
    purpose: str
    size_bytes: int
    created_unix_s: float
    expires_unix_s: float | None
    # False while it is written, and once it has been deleted.
    is_listed: bool = False

    def document(self) -> Document:
        return {
            "id": self.id,
            "object": "file",
            "bytes": self.size_bytes,
            "created_at": int(self.created_unix_s),
            "expires_at": self.expires_unix_s and int(self.expires_unix_s),
            "filename": self.filename,
            "purpose": self.purpose,
            "status": "processed",
        }


class FileStore:
    """Every method that is not a coroutine is slow."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def add(self, file: ApiFile, content: IO[bytes]) -> None:
        """Until it is whole it expires within a day, in case the server is killed meanwhile."""
        with transaction(self._engine) as connection:
            draft = asdict(file) | {"expires_unix_s": time.time() + 86400}
            connection.execute(api_files.insert(), draft)
        for number, data in enumerate(iter(lambda: content.read(_PART_BYTES), b"")):
            with transaction(self._engine) as connection:
                _add_parts(connection, file.id, {number: data})
        whole = {"is_listed": True, "expires_unix_s": file.expires_unix_s}
        with transaction(self._engine) as connection:
            connection.execute(api_files.update().filter_by(id=file.id).values(whole))

    def get(self, caller: Caller, file_id: str) -> ApiFile:
        query = select(api_files).where(named(api_files, file_id), visible_to(caller))
        with transaction(self._engine) as connection:
            if row := connection.execute(query).mappings().first():
                return ApiFile(**row)
        raise file_not_found(file_id)

    def list(self, caller: Caller, query: PageQuery, purpose: str | None) -> list[ApiFile]:
        tenant = caller.acting_for(query.tenant)
        rows = rows_for(api_files, query).where(_files.tenant == tenant, visible_to(caller))
        if purpose:
            rows = rows.where(_files.purpose == purpose)
        with transaction(self._engine) as connection:
            return [ApiFile(**row) for row in connection.execute(rows).mappings()]

    def withdraw(self, caller: Caller, file_id: str) -> None:
        """`delete_some` then frees its room."""
        self.get(caller, file_id)
        unused = api_files.update().filter_by(id=file_id).where(~is_in_use())
        with transaction(self._engine) as connection:
            if not connection.execute(unused.values(is_listed=False, expires_unix_s=0)).rowcount:
                raise Conflict(f"A batch is reading {file_id}. Cancel it first, or wait.", "IN_USE")

    def delete_some(self, which: ColumnElement[bool]) -> bool:
        """A few parts of such a file or, once it has none, the file. False if there is none."""
        with transaction(self._engine) as connection:
            if (file_id := connection.scalar(select(_files.id).where(which).limit(1))) is None:
                return False
            its = parts.c.file_id == file_id
            numbers = _first_parts(connection, its, _DELETED_AT_ONCE_BYTES)
        with transaction(self._engine) as connection:
            if numbers:
                connection.execute(parts.delete().where(its, parts.c.number.in_(numbers)))
            else:
                connection.execute(api_files.delete().filter_by(id=file_id))
        return True

    async def content(self, file_id: str) -> AsyncIterator[bytes]:
        after = -1
        while found := await asyncio.to_thread(self._parts_after, file_id, after):
            after = max(found)
            yield b"".join(found.values())

    def _parts_after(self, file_id: str, after: int) -> dict[int, bytes]:
        later = and_(parts.c.file_id == file_id, parts.c.number > after)
        with transaction(self._engine) as connection:
            numbers = _first_parts(connection, later, _PART_BYTES)
            wanted = select(parts.c.number, parts.c.data).where(later, parts.c.number.in_(numbers))
            return {row.number: row.data for row in connection.execute(wanted.order_by("number"))}


def append(connection: Connection, file_id: str, by_number: dict[int, bytes]) -> None:
    if by_number:
        size_bytes = _files.size_bytes + sum(map(len, by_number.values()))
        connection.execute(api_files.update().filter_by(id=file_id).values(size_bytes=size_bytes))
        _add_parts(connection, file_id, by_number)


def visible_to(caller: Caller) -> ColumnElement[bool]:
    is_kept = or_(_files.expires_unix_s.is_(None), _files.expires_unix_s > time.time())
    return and_(_files.is_listed, is_kept, managed_by(api_files, caller))


def is_in_use() -> ColumnElement[bool]:
    return exists().where(batches.c.input_file_id == _files.id, batches.c.status.in_(UNFINISHED))


def file_not_found(file_id: str) -> NotFound:
    return NotFound(f"You have no file {file_id[:80]!r}.", "FILE_NOT_FOUND")


def _add_parts(connection: Connection, file_id: str, by_number: dict[int, bytes]) -> None:
    rows = [{"file_id": file_id, "number": at, "data": data} for at, data in by_number.items()]
    connection.execute(parts.insert(), rows)


def _first_parts(connection: Connection, which: ColumnElement[bool], most_bytes: int) -> list[int]:
    """Their numbers. The last may go over the limit, so that there is at least one."""
    sizes = select(parts.c.number, func.length(parts.c.data)).where(which).order_by(parts.c.number)
    numbers = []
    for number, size_bytes in connection.execute(sizes.limit(_MOST_PARTS_AT_ONCE)).all():
        if most_bytes > 0:
            numbers.append(number)
        most_bytes -= size_bytes
    return numbers
