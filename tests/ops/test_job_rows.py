"""Searching a history that is longer than one request reads."""

import asyncio

from myriad_ops.console import job_rows
from tests.builders import Restartable, cluster, gang


def test_pages_of_a_search_miss_and_repeat_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(job_rows, "_JOBS_IN_A_SLICE", 4)
    monkeypatch.setattr(job_rows, "_MOST_JOBS_SEARCHED", 8)
    needles = [2, 3, 4, 5, 6, 30, 31, 40]
    jobs = [gang(f"{'Needle' if n in needles else 'hay'} {n}", 1) for n in range(1, 41)]
    store = Restartable(tmp_path, cluster=cluster(8), jobs=jobs).store
    found, after = [], 0
    while after is not None:
        wanted = job_rows.RowsWanted(search="needle", after=after, size=2)
        numbers, after, _ = asyncio.run(job_rows._stored_page(store, wanted, None))
        found += numbers
    store.close()
    assert found == needles[::-1]
