"""Keeps real jobs within their tenants' `storage`, and off the last of the server's disk.

Jobs write straight to the disk, so one can fill it between two looks. A ballast file is then given
up piece by piece, so that the database can still store outcomes, cancels and deletes. A job
that writes outside its folder may take those pieces too, so the last is kept until a job ends.
"""

import asyncio
import os
import shutil
import time
from contextlib import suppress

import structlog

from myriad.errors import MyriadError, Overloaded
from myriad.units import format_bytes
from myriad_kernel.controller import Controller
from myriad_kernel.store.disk import reserve_bytes

log = structlog.get_logger()

_LOOK_EVERY_WALL_S = 0.2
_MEASURE_EVERY_WALL_S, _MEASURE_SHARED_EVERY_WALL_S = 2.0, 60.0
# Folders of very many files are measured less often.
_MOST_TIME_MEASURING = 0.05
_BALLAST_PIECES = 4


class DiskGuard:
    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._folders = controller.folders
        self._ballast = self._folders.root / "ballast"
        self._reserve_bytes = reserve_bytes(self._folders.root)
        self._piece_bytes = self._reserve_bytes // 8 // _BALLAST_PIECES
        # What a job may still write once the disk is down to its reserve, such as a few lines.
        self._slack_bytes = self._reserve_bytes // 32
        self._is_low = False
        self._writers: set[str] = set()
        # What each job had, and the disk had free, at the last measuring before that.
        self._before_bytes: dict[str, int] = {}
        self._free_before_bytes = 0
        self._shared_due_s: dict[str, float] = {}

    def stored_bytes(self, tenant: str) -> int:
        sizes = self._folders.sizes_bytes
        numbers = self._controller.store.job_numbers(0, None, [tenant], most=2**62) if sizes else ()
        return sum(sizes.get(f"job-{number}", 0) for number in numbers)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._measure_all())
            due_s = 0.0
            while True:
                free_bytes = self._free_bytes()
                if (began_s := time.monotonic()) >= due_s or free_bytes < self._reserve_bytes:
                    await self._check(free_bytes)
                    took_s = time.monotonic() - began_s
                    due_s = began_s + max(_MEASURE_EVERY_WALL_S, took_s / _MOST_TIME_MEASURING)
                await asyncio.sleep(_LOOK_EVERY_WALL_S)

    async def _measure_all(self) -> None:
        for job_id in self._folders.job_ids():
            await asyncio.to_thread(self._folders.measure, job_id)

    async def _check(self, free_bytes: int) -> None:
        was_low, self._is_low = self._is_low, free_bytes < self._reserve_bytes
        self._controller.note_disk(is_full=self._is_low)
        jobs = self._controller.driver.tasks.writers()
        known = {job_id: self._folders.sizes_bytes.get(job_id, 0) for job_id in jobs}
        # A job that has just started again did not write what its earlier attempts left.
        self._before_bytes = known | self._before_bytes
        used = await asyncio.to_thread(lambda: {job_id: self._used(job_id) for job_id in jobs})
        if self._is_low:
            await self._stop_writers(used, free_bytes, was_low)
        if not (self._is_low and was_low):
            self._before_bytes, self._free_before_bytes = used, free_bytes
        with suppress(OSError):
            self._adjust_ballast(has_job_ended=not jobs or bool(self._writers - jobs.keys()))
        self._writers = set(jobs)
        self._shared_due_s = {id: due_s for id, due_s in self._shared_due_s.items() if id in jobs}
        for job_id, tenant in jobs.items():
            if self._folders.sizes_bytes.get(job_id, 0) > known[job_id]:
                self._stop_if_over_storage(job_id, tenant)

    async def _stop_writers(self, used: dict[str, int], free_bytes: int, was_low: bool) -> None:
        """At first only a job that took most of what went, so that its neighbours go on."""
        lost_bytes = 0 if was_low else self._free_before_bytes - free_bytes
        most_bytes = max(self._slack_bytes, lost_bytes // 2)
        if not was_low:
            log.error("disk_full", detail=f"{format_bytes(free_bytes)} is free. No job may write.")
        for job_id, size_bytes in used.items():
            if size_bytes - self._before_bytes[job_id] > most_bytes:
                reason = (
                    f"It was stopped because the server's disk is full. It has written "
                    f"{format_bytes(size_bytes)}, which `myriad delete {job_id}` frees."
                )
                await self._controller.driver.tasks.kill(job_id, reason)

    def _stop_if_over_storage(self, job_id: str, tenant: str) -> None:
        try:
            self._controller.require_storage(tenant, 0)
        except Overloaded as error:
            self._controller.driver.tasks.stop(
                job_id, f"It was stopped as its folder grew. {error}"
            )
        except MyriadError:  # The database cannot be read just now.
            pass

    def _adjust_ballast(self, has_job_ended: bool) -> None:
        whole_bytes, free_bytes = self._piece_bytes * _BALLAST_PIECES, self._free_bytes()
        with self._ballast.open("ab") as ballast:
            if free_bytes < self._piece_bytes // 2:
                if (left_bytes := ballast.tell()) > self._piece_bytes:
                    ballast.truncate(max(left_bytes - self._piece_bytes, self._piece_bytes))
                elif has_job_ended:
                    ballast.truncate(left_bytes // 2)
            elif ballast.tell() < whole_bytes < free_bytes - self._reserve_bytes:
                os.posix_fallocate(ballast.fileno(), 0, whole_bytes)

    def _used(self, job_id: str) -> int:
        """Of the server's own disk. A folder on Slurm's shared one is measured seldom."""
        folders, log_bytes = self._folders, self._folders.logs.size_bytes(job_id)
        if folders.work(job_id).is_relative_to(folders.root):
            return folders.measure(job_id) + log_bytes
        if time.monotonic() >= self._shared_due_s.get(job_id, 0.0):
            folders.measure(job_id)
            self._shared_due_s[job_id] = time.monotonic() + _MEASURE_SHARED_EVERY_WALL_S
        return log_bytes

    def _free_bytes(self) -> int:
        try:
            return shutil.disk_usage(self._folders.root).free
        except OSError:
            return 0
