"""Ray drops its connection to a process that is frozen, and then fails the calls in flight."""

import asyncio
import os
import sys
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from myriad_kernel.core.host import Resources
from myriad_kernel.core.progress import ProgressRate
from myriad_kernel.core.tray_messages import Outcome, RunEnded, StartRun
from myriad_kernel.drivers.node.actors import Actor
from myriad_kernel.drivers.node.launch import Allocation
from myriad_kernel.drivers.node.node import Node
from myriad_kernel.drivers.simulated.actor import Briefing, TrayActor
from myriad_kernel.drivers.tasks.actor import End
from myriad_kernel.drivers.tasks.contract import WorkerLost
from myriad_kernel.drivers.tasks.worker import RayWorker


class Dropped(Exception):
    pass


@pytest.fixture(autouse=True)
def ray(monkeypatch):
    stand_in = Mock(exceptions=SimpleNamespace(ActorUnavailableError=Dropped))
    monkeypatch.setitem(sys.modules, "ray", stand_in)
    return stand_in


def worker_with(**answers):
    methods = {name: AsyncMock(side_effect=it) for name, it in answers.items()}
    handle = Mock(**{"in_term.remote": lambda _, name, *given: methods.get(name, Mock())(*given)})
    node = Node("a", "127.0.0.1", Resources())
    return RayWorker(Actor(1, 0, "a", "", handle), node, "", stored=AsyncMock())


def test_trays_whose_answer_was_lost_give_it_again(monkeypatch):
    monkeypatch.setattr(os, "nice", lambda _: 0)
    trays, answers = TrayActor(), []

    async def exchange(*arguments):
        answers.append(trays.in_term(*arguments))
        if len(answers) < 3:
            raise Dropped
        return answers[-1]

    run = StartRun(1, 0b1, ProgressRate(0, 0, 91), 999, 600)
    trays.exchange("server", 1, 0, Briefing(0b1, b"", []), [run])
    actor = Actor(0, 0, "a", "", Mock(**{"in_term.remote": exchange}))
    heartbeat = asyncio.run(actor.retry("exchange", "server", 2, 100, None, []))
    assert heartbeat.reports == [RunEnded(1, 91, Outcome.FINISHED)]


def test_a_silent_workers_own_work_is_waited_for(ray):
    worker = worker_with(open_lasting_stream=[None], pull=[([1], 1), Dropped, ([2, End()], 3)])

    async def follow():
        return [item async for item in worker.follow("run")]

    assert (asyncio.run(follow()), ray.kill.called) == ([1, 2], False)


def test_a_worker_that_outgrows_its_memory_is_killed_and_said_to_be(ray):
    worker = worker_with(open=[None], remember=[set()], outgrow=[None], output=[(b"", 0)])

    async def watch():
        await worker.open(Allocation(memory_bytes=2 * 10**9), set(), print)
        await worker.watch()

    with pytest.raises(WorkerLost, match="more than the 2 GB of memory"):
        asyncio.run(watch())
    assert ray.kill.called


def test_a_worker_that_is_silent_on_a_request_is_ended_and_not_said_to_have_died(ray):
    with pytest.raises(WorkerLost, match="stopped answering"):
        asyncio.run(worker_with(call=Dropped).call("embed"))
    assert ray.kill.called
