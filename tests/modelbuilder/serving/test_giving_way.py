"""Background requests, such as a batch's, beside those that somebody is waiting for."""

import asyncio
import contextvars
import random

import pytest

from myriad_modelbuilder.models.serving.pool import give_way
from tests.modelbuilder.serving.scripted import in_a_loop, serving, ticks


def in_background(cluster, **options):
    def start():
        give_way.set(lambda: task.cancel())
        return cluster.ask(**options)

    task = contextvars.copy_context().run(start)
    return task


@in_a_loop
async def test_the_latest_gives_up_its_slot_and_none_takes_a_place_in_the_queue():
    async with serving(concurrency=2, max_queue=0) as cluster:
        cluster.flowing = False
        background = [in_background(cluster) for _ in range(4)]
        await ticks(10)
        assert (cluster.load.running, cluster.load.waiting) == (2, 0)
        assert await cluster.ask(tokens=1) == ["a"]
        assert [task.cancelled() for task in background] == [False, True, False, False]
        cluster.flowing = True
        assert await asyncio.gather(background[0], *background[2:]) == [["a"] * 3] * 3


@in_a_loop
async def test_beside_other_requests_a_replica_takes_only_one():
    async with serving(concurrency=8) as cluster:
        cluster.flowing = False
        asked = [cluster.ask(), *(in_background(cluster) for _ in range(5))]
        await ticks(10)
        assert cluster.load.running == 2
        asked[0].cancel()
        await ticks(10)
        assert cluster.load.running == 5
        cluster.flowing = True
        await asyncio.gather(*asked[1:])


@in_a_loop
async def test_they_call_for_a_first_replica():
    async with serving(started=False, max_queue=0) as cluster:
        asked = in_background(cluster)
        await ticks(10)
        assert cluster.load.waiting == 1
        cluster.start_replica()
        assert await asked == ["a"] * 3


@pytest.mark.parametrize("seed", range(5))
@in_a_loop
async def test_no_request_is_ever_left_waiting_behind_one(seed):
    chance, asked = random.Random(seed), []
    async with serving(replicas=2, concurrency=3, max_queue=100) as cluster:
        cluster.flowing = False
        for _ in range(80):
            if asked and chance.random() < 0.5:
                asked.pop(chance.randrange(len(asked))).cancel()
            else:
                asked.append(chance.choice([in_background, type(cluster).ask])(cluster))
            await ticks(12)
            load = cluster.load
            assert not load.waiting or (load.background, load.running) == (0, 6)
        cluster.flowing = True
        await asyncio.gather(*asked, return_exceptions=True)
        assert cluster.load.running == 0
