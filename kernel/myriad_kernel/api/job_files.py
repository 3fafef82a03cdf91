"""myriad.v1.JobFileService."""

import asyncio
import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from urllib.parse import quote_from_bytes, unquote_to_bytes

from myriad.errors import Conflict, InvalidInput, NotFound, Unavailable
from myriad.registry import CHUNK_BYTES
from myriad.resources import Role
from myriad.v1 import job_files_pb2 as pb
from myriad_kernel.access import Caller
from myriad_kernel.api.jobs import managed_job, visible_job
from myriad_kernel.api.rpc import needs
from myriad_kernel.controller import Controller
from myriad_kernel.core.records import JobRecord
from myriad_kernel.drivers.node.files import tree

_MOST_IN_PAGE = 2000
# With room for the longest paths within one message.
_MOST_PAGE_BYTES = 2 * 2**20


class JobFileService:
    """Not for viewers: a job's folder is its HOME, where programs keep their keys."""

    descriptor = pb.DESCRIPTOR.services_by_name["JobFileService"]

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._folders = controller.folders

    @needs(Role.USER, audited=False)
    async def ListJobFiles(
        self, request: pb.ListJobFilesRequest, caller: Caller
    ) -> pb.ListJobFilesResponse:
        job = self._readable(request.id, caller)
        if _is_stopping(job):
            return pb.ListJobFilesResponse(job_id=job.id, is_stopping=True)
        after = os.fsdecode(unquote_to_bytes(request.page_token))
        page = await asyncio.to_thread(_list, self._folder(job), request.path, after)
        page.job_id = job.id
        return page

    @needs(Role.USER, audited=False)
    async def ReadJobFiles(
        self, request: pb.ReadJobFilesRequest, caller: Caller
    ) -> pb.ReadJobFilesResponse:
        folder = self._folder(self._readable(request.id, caller))
        if request.offset < 0:
            raise InvalidInput("offset: cannot be negative.")
        return await asyncio.to_thread(_read, folder, request.paths[:_MOST_IN_PAGE], request.offset)

    @needs(Role.USER)
    async def DeleteJobFiles(
        self, request: pb.DeleteJobFilesRequest, caller: Caller
    ) -> pb.DeletedJobFiles:
        """It stores nothing, and so works on a full disk."""
        job = managed_job(self._controller, request.id, caller, "delete its files")
        if not job.state.ended:
            raise Conflict(f"{job.id} is {job.state}. Cancel it first, or wait.", "NOT_ENDED")
        for other in self._controller.state.jobs_with_tasks.values():
            is_uncopied = other.resume_from == job.id and not self._folders.work(other.id).exists()
            if is_uncopied and not other.state.ended:
                raise Conflict(f"{other.id} has yet to resume from {job.id}.", "IN_USE")
        if _is_stopping(job):
            return pb.DeletedJobFiles(job_id=job.id, is_stopping=True)
        self._folders.being_deleted.add(job.id)
        freed_bytes = await asyncio.to_thread(self._folders.delete, job.id)
        if self._folders.work(job.id).exists():
            raise Conflict(f"The server may not delete all of {job.id}'s folder.", "STORAGE_FAILED")
        return pb.DeletedJobFiles(job_id=job.id, freed_bytes=freed_bytes)

    def _readable(self, job_id: str, caller: Caller) -> JobRecord:
        caller.require_folder(job := visible_job(self._controller, job_id, caller))
        return job

    def _folder(self, job: JobRecord) -> Path:
        if (folder := self._folders.work(job.id)).is_dir():
            return folder.resolve()
        why = "it has been deleted" if job.start_s is not None else "it has not started"
        why = why if job.has_folder else "only commands and fine-tunes have one"
        raise NotFound(f"{job.id} has no folder: {why}.", "NO_FILES")


def _is_stopping(job: JobRecord) -> bool:
    """In its grace period, and so perhaps still writing a checkpoint."""
    return job.has_folder and job.state.ended and not job.is_settled


def _inside(folder: Path, path: str) -> Path:
    real = Path(os.path.realpath(folder / path)) if "\0" not in path else None
    if real is None or not real.is_relative_to(folder):
        raise InvalidInput(f"{path[:200]!r} leads out of the job's folder.")
    return real


def _list(folder: Path, path: str, after: str) -> pb.ListJobFilesResponse:
    top, page = _inside(folder, path), pb.ListJobFilesResponse()
    part = "" if top == folder else str(top.relative_to(folder))
    page.top, size_bytes = os.fsencode(part), 0
    try:
        if not os.path.lexists(top):
            has = ", ".join(repr(each.name) for each in islice(sorted(folder.iterdir()), 20))
            problem = f"The job's folder has no {path[:200]!r}. At its top is {has or 'nothing'}."
            raise NotFound(problem, "NO_FILES")
        for name, stamp in tree.walk(folder, part, after):
            if len(page.files) == _MOST_IN_PAGE or size_bytes > _MOST_PAGE_BYTES:
                page.next_page_token = quote_from_bytes(page.files[-1].path)
                break
            page.files.append(_described(name, stamp))
            size_bytes += page.files[-1].ByteSize()
    except OSError as error:
        raise _unreadable(folder, error) from None
    return page


def _read(folder: Path, paths: Sequence[bytes], offset: int) -> pb.ReadJobFilesResponse:
    reply, room = pb.ReadJobFilesResponse(), CHUNK_BYTES
    for name in map(os.fsdecode, paths):
        try:
            chunk = _chunk(folder, str(_inside(folder, name).relative_to(folder)), offset, room)
        except OSError as error:
            raise _unreadable(folder, error) from None
        reply.chunks.append(chunk)
        offset, room = 0, room - len(chunk.data)
        if not room:
            break
    return reply


def _chunk(folder: Path, name: str, offset: int, most_bytes: int) -> pb.JobFileChunk:
    if (file := tree.open_file(folder, name)) is None:
        return pb.JobFileChunk(is_gone=True)
    with file:
        data, status = os.pread(file.fileno(), most_bytes, offset), os.fstat(file.fileno())
    return pb.JobFileChunk(data=data, size_bytes=status.st_size, modified_ns=status.st_mtime_ns)


def _described(name: str, stamp: tree.Stamp) -> pb.JobFile:
    return pb.JobFile(
        path=os.fsencode(name),
        size_bytes=stamp.size_bytes,
        modified_ns=stamp.modified_ns,
        mode=stamp.mode,
        link=os.fsencode(stamp.link),
    )


def _unreadable(folder: Path, error: OSError) -> Unavailable:
    name = os.path.relpath(error.filename or folder, folder)
    return Unavailable(
        f"The server cannot read {name[:200]!r} in the job's folder: {error.strerror}.",
        "STORAGE_FAILED",
    )
