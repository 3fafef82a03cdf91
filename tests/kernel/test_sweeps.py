from dataclasses import replace

import pytest

from myriad.errors import InvalidInput, NotFound, Unavailable
from myriad.specs.loading import JOB_SPEC, load_job
from myriad.v1 import job_spec_pb2, jobs_pb2
from myriad.wire.messages import from_message, to_message
from tests.kernel.job_service import (
    ADMIN,
    ANN,
    BOB,
    LEAD,
    LONG,
    OUTSIDER,
    VIEWER,
    exiting,
    fail,
    in_loop,
)

GRID = {"SEED": [1, 2], "LR": ["0.1", "0.01", "0.001"]}
TRAIN = {"kind": "train", "model": "llama3-8b", "global_batch": 8, "seq_len": 128, "steps": 1}


def ids(jobs):
    return [job.id for job in jobs]


@pytest.mark.parametrize("kind", [{}, TRAIN])
def test_a_sweep_keeps_its_order_on_the_wire(kind):
    spec = load_job(exiting(0, sweep=GRID, retries=2, after=[3, "Sweep-4"]) | kind)
    again = from_message(JOB_SPEC, to_message(job_spec_pb2.JobSpec, spec))
    assert (again, list(again.sweep), again.after) == (spec, ["SEED", "LR"], ("job-3", "sweep-4"))


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"sweep": {"LR": []}}, "sweep.LR: has no values"),
        ({"sweep": {"LR": [0.10]}}, r"sweep.LR\[0\]: put it in quotes"),
        ({"sweep": {"A B": [1]}}, "sweep"),
        ({"sweep": {"LR": [1]}, "env": {"LR": "2"}}, "LR is in env"),
        ({"sweep": {"A": list(range(1001))}}, "limit is 1,000 jobs"),
        ({"sweep": {f"V{n}": list(range(1000)) for n in range(32)}}, "limit is 1,000"),
        ({"sweep": {"A": [1]}, "env": {f"V{n}": "" for n in range(256)}}, "more than 256"),
        ({"after": ["yesterday"]}, "should be the id of a job or a sweep"),
        ({"retries": 101}, "retries"),
        ({"webhook": "https://user:password@host/"}, "should be a URL"),
    ],
)
def test_bad_fields_are_named(fields, problem):
    with pytest.raises(InvalidInput, match=problem):
        load_job(exiting(0, **fields))


@in_loop
async def test_each_combination_is_a_job_with_its_variables(site):
    async with site.server():
        await site.send(LONG)
        preview = await site.send(exiting(0, sweep=GRID), validate_only=True)
        jobs = await site.send(exiting(0, sweep=GRID, env={"A": "b"}))
        expected = [{"SEED": seed, "LR": rate} for seed in "12" for rate in GRID["LR"]]
        assert [job.variables for job in preview] == [job.variables for job in jobs] == expected
        assert [job.spec.env for job in jobs] == [each | {"A": "b"} for each in expected]
        assert {(job.sweep, bool(job.spec.sweep)) for job in jobs} == {("sweep-2", False)}
        assert [(await site.ended(job)).state for job in jobs] == ["succeeded"] * 6
        assert await site.listed("sweep-2", page_size=4) == [2, 3, 4, 5, 6, 7]
        assert await site.listed("6..999999999", "job-1", "3-4", page_size=1) == [1, 3, 4, 6, 7]
        assert await site.listed("1..9", by=OUTSIDER) == []
        assert set((await site.job(jobs[0], VIEWER)).variables.values()) == {"(hidden)"}
        for unseen, by in ("sweep-2", OUTSIDER), ("sweep-3", ANN), ("sweep-1", ANN):
            with pytest.raises(NotFound, match="no sweep"):
                await site.listed(unseen, by=by)


@in_loop
async def test_no_more_than_max_parallel_run_however_the_others_end(site):
    async def running(*numbers):
        jobs = site.controller.state.jobs
        await site.until(lambda: all(jobs[n].state == "running" for n in numbers))
        assert [n for n, job in jobs.items() if job.state != "pending"] == list(numbers)

    async with site.server():
        await site.send(exiting("wait", sweep=GRID, max_parallel=2))
        await running(1, 2)
        held = site.controller.state.held_back(site.controller.state.jobs[3])
        assert held.message == "sweep-1 runs at most 2 jobs at once, in order."
        await site.cancel("3")
        await running(1, 2)
        await site.cancel("2")
        await running(1, 4)
    async with site.server():
        await running(1, 4)
        site.scripts.may_stop.set()
        assert [(await site.settled(n)).state for n in (5, 6)] == ["succeeded"] * 2


@in_loop
async def test_a_sweep_is_stored_whole_or_not_at_all_and_only_once(site):
    spec = exiting(0, sweep=GRID)
    async with site.server():
        site.at_commit(0, fail)
        with pytest.raises(Unavailable):
            await site.send(spec, request_id="r")
        assert await site.listed() == []
        jobs = await site.send(spec, request_id="r")
        await site.ended(jobs[0])
    async with site.server():
        assert ids(await site.send(spec, request_id="r")) == ids(jobs)
        with pytest.raises(InvalidInput, match="already used"):
            await site.send(exiting(1, sweep=GRID), request_id="r")
        with pytest.raises(InvalidInput, match="would take more than"):
            await site.send(exiting(0, sweep={"N": list(range(1000))}, env={"A": "x" * 60_000}))
        with pytest.raises(InvalidInput, match="SubmitSweep"):
            request = to_message(jobs_pb2.SubmitJobRequest, {"spec": load_job(spec)})
            await site.service.SubmitJob(request, ANN)
        assert len(await site.listed()) == 6


@in_loop
async def test_ranges_and_filters_cancel_only_the_callers_own_jobs(site):
    async with site.server() as controller:
        for by, name in (ANN, "a-1"), (BOB, "a-2"), (OUTSIDER, "a-3"), (ANN, "b"), (ADMIN, "a-4"):
            await site.send(LONG | {"name": name}, by)

        async def reached(*given, **fields):
            found = await site.cancel(*given, validate_only=True, **fields)
            return [int(job.id[4:]) for job in found.jobs], found.others_jobs

        assert await reached("1..99") == await reached(all=True) == ([1, 4], 2)
        assert await reached(name="a-*") == ([1], 2)
        assert await reached(name="a-?", everyone=True, by=LEAD) == ([1, 2, 5], 0)
        assert await reached(name="a") == await reached(state="pending") == ([], 0)
        assert await reached("2", "job-4..job-5", by=replace(LEAD, user="ann")) == ([2, 4], 1)
        assert await reached(all=True, by=ADMIN) == ([5], 4)
        assert await reached(all=True, by=ADMIN, everyone=True, tenant="other") == ([3], 4)
        for wrong in {}, {"everyone": True}, {"state": "failed"}, {"ids": ["5..1"]}:
            with pytest.raises(InvalidInput):
                await site.cancel(**wrong)
        with pytest.raises(NotFound):
            await site.cancel("1", "3")
        assert len(controller.state.jobs) == 5


@in_loop
async def test_a_sweep_is_cancelled_in_one_step_with_what_waits_for_it(site):
    async with site.server():
        done = await site.ended(await site.send(exiting(0)))
        jobs = await site.send(exiting("wait", chips=8, sweep=GRID))
        last = await site.send(LONG | {"after": "sweep-2"}, BOB)
        result = await site.cancel("sweep-2", done.id)
        told = map(ids, (result.jobs, result.dependents, result.already_ended))
        assert list(told) == [ids(jobs), [last.id], [done.id]]
        ended = [await site.ended(job) for job in (*jobs, last)]
        assert {job.state for job in ended} == {"cancelled"}
        assert sum(job.attempts for job in ended) == 2
