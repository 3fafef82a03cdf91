"""The console's lists of jobs, over a history that is longer than one request reads."""

import asyncio
from types import SimpleNamespace

import pytest

from myriad_kernel.core.requests import Request
from myriad_kernel.drivers.slurm import reasons
from myriad_ops.console import history, job_rows
from myriad_ops.console.slurm_jobs import slurm_job
from tests.builders import Restartable, cluster, gang


def test_pages_of_a_search_miss_and_repeat_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "_JOBS_IN_A_SLICE", 4)
    monkeypatch.setattr(history, "_MOST_JOBS_SEARCHED", 8)
    monkeypatch.setattr(history, "_MOST_LABELS_KEPT", 10)
    needles = [2, 3, 4, 5, 6, 30, 31, 40]
    jobs = [gang(f"{'Needle' if n in needles else 'hay'} {n}", 1) for n in range(1, 41)]
    store = Restartable(tmp_path, cluster=cluster(8), jobs=jobs).store
    found, after, stored = [], 0, history.History(store.engine)
    test = job_rows._test(job_rows.RowsWanted(search="needle"))
    while after is not None:
        numbers, after, _ = asyncio.run(stored.page(after, 2, None, test=test))
        found += numbers
    store.close()
    assert found == needles[::-1]


@pytest.mark.parametrize(
    ("said", "id", "state"),
    [
        ({}, None, None),
        ({"refusal": reasons.silence("it timed out")}, None, None),
        ({"refusal": reasons.waiting(4711, "Priority")}, "4711", "pending"),
        ({"refusal": reasons.starting(4711)}, "4711", "starting"),
        ({"granted": ("n0",), "known_as": "Slurm job 4711"}, "4711", "starting"),
    ],
)
def test_a_jobs_place_in_slurm_is_read_from_what_the_driver_says(said, id, state):
    job = SimpleNamespace(request=Request("gpu", 1, 1, 1, **said))
    assert slurm_job(job) == {"pool": "gpu", "id": id, "state": state}
