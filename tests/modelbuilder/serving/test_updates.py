import asyncio

import pytest

from myriad import Conflict, InvalidInput, NotFound, ServeSpec
from tests.modelbuilder.serving.scripted import in_a_loop, serving, ticks, until


@pytest.mark.parametrize("replicas", [1, 3])
@in_a_loop
async def test_a_new_base_rolls_out_one_replica_at_a_time_and_fails_nothing(replicas):
    async with serving(replicas=replicas, concurrency=2, max_queue=0) as cluster:
        replies, fewest_ready = [], replicas

        async def keep_asking():
            while replies[-20:] != [["b"] * 3] * 20:
                replies.append(await cluster.ask(stream=True))

        clients = asyncio.gather(*(keep_asking() for _ in range(2 * replicas)))
        await ticks(10)
        cluster.update(model="b@1")
        while not clients.done():
            fewest_ready = min(fewest_ready, cluster.load.ready)
            await ticks(1)
        await clients
        await cluster.ready()
        assert fewest_ready == replicas - 1
        assert {tuple(reply) for reply in replies} == {("a",) * 3, ("b",) * 3}
        assert [w.base for w in cluster.workers if not w.dead.is_set()] == ["b"] * replicas


@in_a_loop
async def test_a_new_adapter_needs_no_process_and_the_old_outlives_its_requests():
    async with serving(model="a.x@1", adapters={"plain": "a@1"}) as cluster:
        cluster.flowing = False
        earlier = cluster.ask()
        await ticks(10)
        cluster.update(model="a.x@2", adapters={"other": "a.y@1"})
        await cluster.ready()
        (worker,) = cluster.workers
        assert worker.adapters == {"a.x@1", "a.x@2", "a.y@1"}
        cluster.flowing = True
        assert await earlier == ["a.x@1"] * 3
        assert await cluster.ask() == ["a.x@2"] * 3
        assert await cluster.ask("other") == ["a.y@1"] * 3
        with pytest.raises(NotFound):
            await cluster.ask("plain")
        await until(lambda: worker.adapters == {"a.x@2", "a.y@1"})


@pytest.mark.parametrize(("model", "processes"), [("bad@1", 3), ("a.bad@1", 2)])
@in_a_loop
async def test_an_update_that_cannot_load_is_rolled_back_each_time(model, processes):
    async with serving(replicas=2) as cluster:
        for tries in (1, 2):
            cluster.update(model=model)
            while len(cluster.roll_backs) < tries:
                assert await cluster.ask() == ["a"] * 3
            await cluster.ready()
            assert cluster.spec.model == "a@1" and "is broken" in cluster.roll_backs[-1]
            assert tries > 1 or len(cluster.workers) == processes


@in_a_loop
async def test_a_first_model_that_cannot_load_fails_the_job():
    async with serving(started=False, model="bad@1") as cluster:
        with pytest.raises(InvalidInput, match="is broken"):
            await cluster.gangs[cluster.start_replica()]
        assert not cluster.roll_backs


@in_a_loop
async def test_two_broken_updates_in_a_row_end_on_what_last_worked():
    async with serving() as cluster:
        cluster.update(model="bad@1")
        await ticks(10)
        cluster.update(model="too-bad@1")
        await until(lambda: cluster.roll_backs)
        assert await cluster.ask() == ["a"] * 3


@pytest.mark.parametrize(
    ("fields", "job_id", "error", "message"),
    [
        ({"name": "m"}, None, Conflict, "already belongs to job-1"),
        ({"adapters": {"m": "a.x@1"}}, None, Conflict, "already belongs to job-1"),
        ({"name": "app/mine"}, None, InvalidInput, "clients cannot call"),
        ({"adapters": {"a": "a.x@1"}}, None, InvalidInput, "the job's own model"),
        ({"adapters": {"x": "b.x@1"}}, None, InvalidInput, "adapters.x: .* not an adapter of a@1"),
        ({"adapters": {"x": "missing"}}, None, NotFound, "adapters.x: "),
        ({"name": "m", "model": "vectors@1"}, "job-1", InvalidInput, "callers of m expect chat"),
    ],
)
@in_a_loop
async def test_admission_refuses_with_the_cause(fields, job_id, error, message):
    async with serving(started=False) as cluster:
        with pytest.raises(error, match=message):
            cluster.serving.runner.admit("default", ServeSpec(**{"model": "a@1"} | fields), job_id)


@in_a_loop
async def test_admission_fills_in_the_name_and_memory_and_keeps_tenants_apart():
    async with serving(started=False) as cluster:
        admit = cluster.serving.runner.admit
        first = admit("default", ServeSpec(model="a.x@1"), None)
        assert first.name == "a.x" and first.memory > 4 * 10**6
        assert admit("default", ServeSpec(model="a@1", memory="5MB"), None).memory == 5e6
        assert admit("vision", ServeSpec(name="m", model="a@1"), None).name == "m"
        larger = first.model_copy(update={"name": "m", "model": "larger@1"})
        assert admit("default", larger, "job-1").memory > first.memory
