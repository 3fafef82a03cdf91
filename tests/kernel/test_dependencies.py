import random

import pytest

from myriad.errors import InvalidInput
from tests.builders import HOUR, Played, Restartable, cluster, gang
from tests.kernel.job_service import LONG, OUTSIDER, exiting, fail, in_loop


def test_a_job_that_waits_for_another_reserves_nothing_and_is_forecast():
    jobs = [
        gang("first", 8, "2h"),
        gang("second", 16, after=[1], priority=5),
        gang("other", 8, "90m", at=HOUR),
    ]
    played = Played(cluster(16), jobs, until=HOUR)
    why = played.why("second")
    assert (why.refusal.cause, why.blocking_jobs) == ("dependency", ("job-1",))
    assert "waits for job-1 (running) to succeed" in why.summary
    assert (played["other"].start_s, played["second"].waited_s(HOUR)) == (HOUR, 0)
    played.go()
    assert played["second"].start_s == why.estimated_start_s == 2 * HOUR


def test_a_job_does_not_age_while_it_waits_for_another():
    jobs = [
        gang("first", 8, "10d"),
        gang("second", 8, after=[1]),
        gang("urgent", 8, priority=1, at="239h", preemptible=False),
    ]
    jobs[0]["priority"] = 9
    played = Played(cluster(8), jobs)
    assert played["urgent"].start_s < played["second"].start_s


def test_a_failure_cancels_a_chain_of_any_length():
    chain = [gang(str(n), 8, after=[n]) for n in range(1, 1200)]
    played = Played(cluster(8), [gang("first", 8, time_limit="1m"), *chain])
    assert {(job.state, job.end_s) for job, _ in played.jobs[1:]} == {("cancelled", 60)}
    assert played["1"].reason == "It was to start after job-1, which has failed."
    assert played["2"].reason == "It was to start after job-2, which was cancelled."


@pytest.mark.parametrize("seed", range(5))
def test_a_job_runs_exactly_if_all_before_it_succeed_whenever_the_server_restarts(seed, tmp_path):
    draw, jobs = random.Random(seed), []
    for index in range(30):
        fate = draw.choice([{}] * 12 + [{"time_limit": 30}, {"chips": 999}])
        after = draw.sample(range(1, index + 1), min(index, draw.randint(0, 2)))
        jobs.append(gang(str(index), 8, draw.randint(60, 600), index * 40, after=after) | fate)
    played = Restartable(tmp_path, cluster=cluster(24), jobs=jobs)
    for until_s in sorted(draw.sample(range(2000), 6)):
        played.go(until_s)
        played.restart()
        played.jobs = [(played.state.jobs.get(job.number, job), a) for job, a in played.jobs]
    played.go()
    stored = {f"job-{number}": played.store.job(number) for number in range(1, 31)}
    for job in (job for job in stored.values() if job.state != "rejected"):
        before = [stored[each] for each in job.spec.after]
        if all(each.state == "succeeded" for each in before):
            assert all(each.end_s <= job.start_s for each in before)
            assert job.state in ("succeeded", "failed")
        else:
            assert (job.state, job.attempts) == ("cancelled", 0)


@in_loop
async def test_only_the_tenants_own_jobs_can_be_waited_for(site):
    async with site.server():
        await site.send(LONG)
        for reference in "job-1", "job-2", "sweep-1":
            with pytest.raises(InvalidInput, match=f"after: tenant other has no {reference}"):
                await site.send(LONG | {"after": reference}, OUTSIDER)


@in_loop
async def test_jobs_that_ended_under_an_earlier_server_still_count(site):
    async with site.server():
        good, bad = [await site.ended(await site.send(exiting(status))) for status in (0, 1)]
    async with site.server():
        assert (await site.send(LONG | {"after": good.id})).state == "running"
        assert (await site.send(LONG | {"after": [good.id, bad.id]})).state == "cancelled"
        assert (await site.send(LONG | {"after": bad.id}, validate_only=True)).state == "cancelled"


@in_loop
async def test_a_pipeline_hands_its_folder_on_though_a_commit_fails(site):
    async with site.server():
        first = await site.send(exiting("wait"))
        with pytest.raises(InvalidInput, match=r"add `after: \[job-1\]`"):
            await site.send(exiting(0, resume_from=first.id))
        second = await site.send(exiting(0, after=first.id, resume_from=first.id))
        third = await site.send(exiting(0, after=second.id, resume_from=second.id))
        folderless = await site.send(LONG)
        with pytest.raises(InvalidInput, match="has no folder"):
            await site.send(exiting(0, after=folderless.id, resume_from=folderless.id))
        site.at_commit(1, fail)
        site.scripts.may_stop.set()
        assert (await site.ended(third)).state == "succeeded"
        assert site.scripts.runs[third.id] == [["job-1.1", "job-2.1"]]
        assert site.events(second) == ["submitted", "updated", "started", "ended"]
