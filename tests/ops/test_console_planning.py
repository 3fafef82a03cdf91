import asyncio
from types import SimpleNamespace

import pytest
from starlette.requests import ClientDisconnect

from myriad.errors import DeadlineExceeded, Overloaded
from myriad.specs.cluster import ClusterSpec
from myriad_modelbuilder.scheduler.learning.learner import Learner
from myriad_modelbuilder.scheduler.solver import Solver
from myriad_ops.console import planning
from myriad_ops.console.calls import while_connected
from myriad_ops.console.planning import Planning, PlanWanted
from tests.servers import MIXED

JOB = {"kind": "train", "model": "llama3-8b", "chips": 8, "global_batch": 8, "seq_len": 2048}


def test_slow_plans_are_ended_and_one_tenant_cannot_take_every_turn(monkeypatch):
    async def ask(*tenants):
        wanted, cluster = PlanWanted(job=JOB | {"steps": 1}), ClusterSpec.model_validate(MIXED)
        asked = (planner.plan(wanted, cluster, SimpleNamespace(tenant=name)) for name in tenants)
        return list(map(type, await asyncio.gather(*asked, return_exceptions=True)))

    async def ask_twice():
        slow, busy = DeadlineExceeded, Overloaded
        assert await ask(*"aaabcd") == [slow, slow, busy, slow, slow, slow]
        assert await ask("a") == [slow]

    monkeypatch.setattr(planning, "_MOST_WALL_S", 0.001)
    planner = Planning(None, Learner(Solver()))
    asyncio.run(ask_twice())


def test_a_plan_is_given_up_when_its_page_goes():
    async def leave():
        messages, ended = asyncio.Queue(), asyncio.Event()
        request = SimpleNamespace(receive=messages.get)
        assert await while_connected(request, asyncio.sleep(0, "plans")) == "plans"

        async def search():
            try:
                messages.put_nowait({"type": "http.disconnect"})
                await asyncio.Event().wait()
            finally:
                ended.set()

        with pytest.raises(ClientDisconnect):
            await while_connected(request, search())
        await ended.wait()

    asyncio.run(leave())
