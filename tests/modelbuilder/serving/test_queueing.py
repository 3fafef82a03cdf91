import asyncio
import random
from contextlib import aclosing

import pytest

from myriad import MyriadError, NotFound, Overloaded, Unavailable
from myriad_modelbuilder.models.serving import deployment
from myriad_modelbuilder.models.serving.pool import Load
from tests.modelbuilder.serving.scripted import PROMPT_TOKENS, in_a_loop, serving, ticks, until


def counted(cluster):
    (usage,) = cluster.serving.ledger.totals()
    return usage.requests, usage.input_tokens, usage.output_tokens


@in_a_loop
async def test_requests_go_to_the_least_loaded_replica_and_then_queue_up_to_the_bound():
    async with serving(replicas=2, concurrency=2, max_queue=1) as cluster:
        cluster.flowing = False
        asked = []
        for expected in ([1, 0], [1, 1], [2, 1], [2, 2], [2, 2]):
            asked.append(cluster.ask())
            await ticks(5)
            assert sorted(w.running for w in cluster.workers) == sorted(expected)
        assert cluster.load == Load(waiting=1, running=4, ready=2, starting=0)
        with pytest.raises(Overloaded):
            await cluster.ask()
        cluster.flowing = True
        assert await asyncio.gather(*asked) == [["a"] * 3] * 5
        assert counted(cluster) == (5, 5 * PROMPT_TOKENS, 15)


@in_a_loop
async def test_hanging_up_frees_a_slot_or_a_place_and_counts_the_tokens_so_far():
    async with serving(concurrency=1) as cluster:
        cluster.flowing = False
        running, queued = cluster.ask(), cluster.ask()
        await ticks(10)
        for task, waiting_and_running in ((queued, (0, 1)), (running, (0, 0))):
            task.cancel()
            await ticks(5)
            assert (cluster.load.waiting, cluster.load.running) == waiting_and_running
        assert cluster.workers[0].running == 0
        assert counted(cluster) == (1, PROMPT_TOKENS, 1)


@in_a_loop
async def test_closing_one_of_several_choices_closes_all():
    async with serving(concurrency=2) as cluster:
        async with aclosing(cluster.chunks(tokens=1000, choices=3)) as chunks:
            await anext(chunks)
            assert (cluster.load.waiting, cluster.load.running) == (1, 2)
        assert (cluster.load.waiting, cluster.load.running) == (0, 0)


@in_a_loop
async def test_only_a_begun_stream_fails_with_its_replica_and_the_rest_await_the_next():
    async with serving(concurrency=2, max_queue=1) as cluster:
        cluster.flowing = False
        begun, whole, queued = cluster.ask(stream=True), cluster.ask(), cluster.ask(stream=True)
        await ticks(10)
        await cluster.workers[0].stop()
        with pytest.raises(Unavailable, match="stopped while it was answering"):
            await begun
        cluster.flowing = True
        cluster.start_replica()
        assert await whole == await queued == ["a"] * 3


@in_a_loop
async def test_a_request_that_kills_every_replica_is_given_up():
    async with serving(replicas=4) as cluster:
        cluster.flowing = False
        poison = cluster.ask()
        while not poison.done():
            await ticks(10)
            for worker in [w for w in cluster.workers if w.running]:
                await worker.stop()
        assert poison.exception().reason == "REPLICA_LOST"
        assert sum(not worker.dead.is_set() for worker in cluster.workers) == 1


@in_a_loop
async def test_a_pending_job_holds_requests_briefly_and_an_ended_one_releases_them(monkeypatch):
    async with serving(started=False) as cluster:
        deployments, held = cluster.serving.deployments, cluster.ask()
        await ticks(5)
        deployments.refuse_overdue_requests()
        assert cluster.load.waiting == 1
        with monkeypatch.context() as patch:
            patch.setattr(deployment, "_FIRST_REPLICA_S", 0.0)
            deployments.refuse_overdue_requests()
        with pytest.raises(Unavailable, match="myriad why job-1"):
            await held
        held = cluster.ask()
        await ticks(5)
        cluster.ended = True
        deployments.refuse_overdue_requests()
        with pytest.raises(NotFound, match="no longer served"):
            await held


@in_a_loop
async def test_a_surplus_replica_finishes_its_streams_and_takes_no_more():
    async with serving(replicas=2) as cluster:
        cluster.flowing = False
        streams = [cluster.ask(stream=True), cluster.ask(stream=True)]
        await ticks(10)
        surplus, run = next(iter(cluster.gangs.items()))
        run.cancel()
        await ticks(10)
        streams += [cluster.ask(stream=True), cluster.ask(stream=True)]
        await ticks(10)
        assert surplus.worker.running == 1 and not run.done()
        cluster.flowing = True
        assert await asyncio.gather(*streams) == [["a"] * 3] * 4
        await until(run.cancelled)


@in_a_loop
async def test_observers_hear_of_each_request():
    heard = []

    class Observer:
        def __getattr__(self, event):
            return lambda job_id, *figures: heard.append((event, *figures))

    async with serving() as cluster:
        cluster.serving.deployments.observers.append(Observer())
        await cluster.ask()
    assert [event for event, *_ in heard] == ["arrived", "first_token", "finished"]
    assert heard[1][1] >= heard[1][2] > 0 and heard[2][1].output_tokens == 3


@pytest.mark.parametrize("seed", range(20))
@in_a_loop
async def test_whatever_happens_a_reply_comes_whole_from_one_model_and_no_slot_leaks(
    seed, monkeypatch
):
    monkeypatch.setattr(deployment, "_MOST_TRIES", 100)
    rng = random.Random(seed)
    async with serving(replicas=2, concurrency=2, max_queue=1000) as cluster:
        asked = {}
        for _ in range(150):
            match rng.choices(["ask", "hang up", "kill", "update"], [20, 4, 1, 2])[0]:
                case "ask":
                    stream = rng.random() < 0.5
                    asked[cluster.ask(tokens=5, stream=stream)] = stream
                case "hang up" if asked:
                    rng.choice(list(asked)[-5:]).cancel()
                case "kill" if living := [w for w in cluster.workers if not w.dead.is_set()]:
                    await rng.choice(living).stop()
                case "update":
                    cluster.update(model=rng.choice(["a@1", "a.x@1", "a.y@1", "b@1", "b.x@1"]))
            await ticks(rng.randrange(6))
            assert all(worker.running <= 2 for worker in cluster.workers)
            replace_the_dead(cluster)
        await until(lambda: replace_the_dead(cluster) or all(task.done() for task in asked))
        for task, stream in asked.items():
            if not task.cancelled() and (error := task.exception()):
                assert stream and isinstance(error, MyriadError) and error.reason == "REPLICA_LOST"
            elif not task.cancelled():
                assert len(task.result()) == 5 and len(set(task.result())) == 1
        await until(lambda: replace_the_dead(cluster) or cluster.load == Load(0, 0, 2, 0))
        assert not cluster.roll_backs


def replace_the_dead(cluster):
    for assignment, run in list(cluster.gangs.items()):
        if run.done():
            assert type(cluster.gangs.pop(assignment).exception()).__name__ == "WorkerLost"
            cluster.start_replica()
