"""What callers, readers and drivers meet while a commit is slow, fails late, or is in doubt."""

import asyncio
import threading
from contextlib import contextmanager

import pytest

from benchmarks.support.postgres import sql
from myriad import NotFound, Unavailable
from myriad_kernel.core.writes import Writes
from myriad_kernel.store import serial, writer
from myriad_kernel.store.database import migrate_kernel, transaction
from myriad_kernel.store.postgres import parse_url, postgres_engine
from myriad_kernel.store.schema import holds
from tests.databases import HeldCommits, on_both, postgres
from tests.kernel.drivers import conformance, rigs, sites
from tests.kernel.job_service import LONG, Site, exiting, fail
from tests.servers import eventually


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(writer, "_PATIENCE_WALL_S", {"sqlite": 0, "postgresql": 0})


@contextmanager
def held(site, then=lambda save: None):
    """The next commit that changes anything waits in its thread until this ends."""
    may_go = threading.Event()
    site.at_commit(0, lambda save: (may_go.wait(), then(save)))
    try:
        yield
    finally:
        may_go.set()


async def with_a_running_command(site):
    job = await site.send(exiting("wait"))
    await site.until(lambda: site.scripts.runs[job.id])
    await quiet(site)
    return job


async def quiet(site):
    await site.controller.commit()
    while site.controller.kernel.writes != Writes():
        await site.controller.commit()


def in_site(test, tmp_path):
    async def main(site):
        async with site.server():
            await test(site)

    asyncio.run(main(Site(tmp_path / "home")))


@on_both
@pytest.mark.parametrize("is_stored", [True, False])
def test_readers_and_drivers_see_nothing_of_a_commit_until_it_is_stored(tmp_path, is_stored):
    async def test(site):
        running = await with_a_running_command(site)
        with held(site, *([] if is_stored else [fail])):
            calls = asyncio.gather(
                site.cancel(running.id), site.send(exiting(0)), return_exceptions=True
            )
            await site.until(lambda: site.has_struck)
            assert (await site.job(running)).state == "running"
            assert (await site.listed(), list(site.scripts.runs)) == ([1], [running.id])
            with pytest.raises(NotFound):
                await site.job(running.model_copy(update={"id": "job-2"}))
            assert not calls.done() and site.driver.tasks.writers() == {running.id: "default"}
        assert [isinstance(each, Unavailable) for each in await calls] == [not is_stored] * 2
        assert (await site.job(running)).state == ("cancelled" if is_stored else "running")
        assert await site.listed() == ([1, 2] if is_stored else [1])

    in_site(test, tmp_path)


def test_a_change_that_overtakes_a_slow_commit_reaches_no_driver_before_its_own(tmp_path):
    async def test(site):
        running = await with_a_running_command(site)
        with held(site):
            submitting = asyncio.create_task(site.send(exiting(0), request_id="once"))
            await site.until(lambda: site.has_struck)
            again = asyncio.create_task(site.send(exiting(0), request_id="once"))
            cancelling = asyncio.create_task(site.cancel(running.id))
            await site.until(lambda: site.controller.find(1).state.ended)
            site.at_commit(0, fail)
        first, *failed = await asyncio.gather(submitting, again, cancelling, return_exceptions=True)
        assert [type(each) for each in failed] == [Unavailable] * 2
        assert (await site.ended(first)).state == "succeeded" and await site.listed() == [1, 2]
        site.scripts.may_stop.set()
        ended = await site.ended(running)
        assert (ended.state, len(site.scripts.runs[running.id])) == ("succeeded", 1)

    in_site(test, tmp_path)


@pytest.mark.parametrize(
    "check",
    [
        conformance.a_job_runs_to_its_end_and_frees_its_chips,
        conformance.a_fault_is_reported_and_its_job_goes_on_elsewhere,
        conformance.a_failed_commit_at_any_step_loses_no_outcome_and_repeats_no_task,
    ],
)
def test_the_drivers_promises_hold_when_no_commit_is_waited_for(check, tmp_path):
    conformance.run(check, rigs.InProcess(), tmp_path)


def test_a_commit_whose_answer_was_lost_is_stored_once(tmp_path, monkeypatch):
    engine = postgres_engine(parse_url(url := postgres().new_database()))
    migrate_kernel(engine)
    monkeypatch.setattr(sites, "open_database", lambda _: engine)

    async def test(site):
        running = await site.send(LONG)
        commits = HeldCommits(url, "alarms")
        site.rig.break_tray(site, (await site.job(running)).placement[0].tray)
        await site.until(commits.is_holding)
        waiting = asyncio.create_task(site.send(LONG, request_id="once"))
        await site.until(lambda: site.controller.find(2))
        commits.release(cut_off=True)
        with pytest.raises(Unavailable, match="may yet take effect"):
            await waiting
        await site.until(lambda: not site.controller.outage)
        assert (await site.send(LONG, request_id="once")).id == "job-2"
        keys = sql(url, "SELECT key, record FROM alarms")
        assert len(keys) == len(set(keys)) > 0 and await site.listed() == [1, 2]

    in_site(test, tmp_path)
    engine.dispose()


@pytest.fixture
def slow_commit(monkeypatch):
    """Plain code's commit, which lasts until the loop has called what it is given."""
    for name, value in vars(serial.SerialChanges()).items():
        monkeypatch.setattr(serial.changes, name, value)

    def commit(meanwhile):
        loop = asyncio.get_running_loop()
        loop.call_soon(meanwhile)
        serial.changes._writer._last_wall_s = 1.0
        serial.changes.commit(lambda: asyncio.run_coroutine_threadsafe(turns(), loop).result())

    async def turns():
        for _ in range(10):
            await asyncio.sleep(0)

    return commit


def test_a_cancellation_outlasts_several_slow_commits(slow_commit):
    async def main():
        serial.changes.begin()
        await serial.storing(slow_commit, asyncio.current_task().cancel)
        await serial.storing(slow_commit, lambda: None)
        await asyncio.sleep(0)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())


def test_a_time_limit_that_passes_in_a_slow_commit_cancels_nothing_after_its_block(slow_commit):
    async def main():
        serial.changes.begin()
        async with asyncio.timeout(None) as limit:
            await serial.storing(slow_commit, lambda: limit.reschedule(0))
        await asyncio.sleep(0)
        return limit.expired()

    assert asyncio.run(main())


def test_other_changes_wait_out_a_slow_commit_and_readers_do_not(monkeypatch):
    engine = postgres_engine(parse_url(url := postgres().new_database()))
    migrate_kernel(engine)
    for name, value in vars(serial.SerialChanges()).items():
        monkeypatch.setattr(serial.changes, name, value)
    commits, in_memory = HeldCommits(url, "holds"), []

    def add():
        with transaction(engine) as connection:
            connection.execute(holds.insert(), {"number": len(in_memory), "record": ""})
        in_memory.append(len(in_memory))

    async def add_and_linger():
        await serial.storing(add)
        await asyncio.Event().wait()

    async def main():
        serial.changes.begin()
        first = asyncio.ensure_future(serial.serially(add_and_linger()))
        await asyncio.to_thread(eventually, commits.is_holding)
        second, third = (asyncio.create_task(serial.storing(add)) for _ in range(2))
        await asyncio.sleep(0)
        first.cancel(), third.cancel()
        await asyncio.sleep(0)
        with transaction(engine) as connection:
            assert connection.execute(holds.select()).all() == in_memory == []
        commits.release()
        await asyncio.wait([first, second, third])
        assert [each.cancelled() for each in (first, second, third)] == [True, False, True]
        in_memory.pop()
        with pytest.raises(Unavailable, match="duplicate key"):
            await serial.storing(add)

    asyncio.run(main())
    assert sql(url, "SELECT number FROM holds ORDER BY 1") == [(0,), (1,)]
    engine.dispose()
