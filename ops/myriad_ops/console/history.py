"""Stored jobs, newest first, with what they are searched by."""

import asyncio
from collections.abc import Callable, Collection
from typing import NamedTuple

from sqlalchemy import Engine

from myriad_kernel.store.job_labels import Label, job_labels, newest_jobs

LAST_NUMBER = 2**53
_JOBS_IN_A_SLICE = 250
# Older jobs are searched by the next page.
_MOST_JOBS_SEARCHED = 20_000
_MOST_LABELS_KEPT = 2 * _MOST_JOBS_SEARCHED

# Given a job's number, tenant and label.
Test = Callable[[int, str, Label], bool]


class Page(NamedTuple):
    numbers: list[int]
    # Where the next page starts.
    next: int | None
    total: int | None = None


class History:
    """An open page repeats its search every few seconds, so labels are read only once."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._labels: dict[int, Label] = {}

    async def page(
        self,
        before: int,
        size: int,
        tenants: Collection[str] | None,
        state: str | None = None,
        test: Test | None = None,
    ) -> Page:
        """`before` is 0 for the first page."""
        before, found = before or LAST_NUMBER, list[int]()
        for _ in range(_MOST_JOBS_SEARCHED // _JOBS_IN_A_SLICE):
            jobs = newest_jobs(self._engine, before, state, tenants, _JOBS_IN_A_SLICE)
            found += self._passing(jobs, test) if test else jobs
            if len(found) > size:
                return Page(found[:size], found[size - 1])
            if len(jobs) < _JOBS_IN_A_SLICE:
                return Page(found, None)
            before = min(jobs)
            await asyncio.sleep(0)
        return Page(found, before)

    def _passing(self, tenants: dict[int, str], test: Test) -> list[int]:
        labels = self._labels
        if len(labels) > _MOST_LABELS_KEPT:
            labels.clear()
        if unread := [number for number in tenants if number not in labels]:
            labels |= job_labels(self._engine, unread)
        return [n for n, tenant in tenants.items() if n in labels and test(n, tenant, labels[n])]
