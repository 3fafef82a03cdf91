"""Commands on a real agent, with no server."""

import asyncio
import os
from contextlib import asynccontextmanager

import psutil

from myriad_kernel.core.host import Resources
from myriad_kernel.drivers.node.agent import RankId
from myriad_kernel.drivers.node.launch import Allocation, Launch
from myriad_kernel.drivers.node.node import Node
from myriad_kernel.drivers.tasks.program import AgentProgram


class Running:
    def __init__(self, node, folder, line, is_adopted=False, epoch=1, **launch):
        self.program = AgentProgram("job-1", RankId(epoch, 0), node, f"t{os.getpid()}", is_adopted)
        self.lines, self.launch = [], Launch(("sh", "-c", line), folder, **launch)

    async def begin(self, allocation):
        async def prepare():
            return self.launch

        await self.program.open(allocation, set(), lambda t: self.lines.extend(t.splitlines()))
        self.ending = asyncio.create_task(self.program.run(prepare))
        return self

    async def said(self, line, times=1):
        async with asyncio.timeout(120):
            while self.lines.count(line) < times:
                assert not self.ending.done() or not self.ending.result().error
                await asyncio.sleep(0.01)

    async def family(self):
        supervisor = psutil.Process(await self.program.ask("start", None))
        return [supervisor, *supervisor.children(recursive=True)]


def local_node():
    return Node("local", "127.0.0.1", Resources())


@asynccontextmanager
async def running(folder, line, allocation=None, node=None, **launch):
    run = Running(node or local_node(), folder, line, **launch)
    try:
        yield await run.begin(allocation or Allocation())
    finally:
        await run.program.begin_to_stop(0.0)
        await asyncio.gather(run.ending, return_exceptions=True)


def finished(folder, line, allocation=None, **launch):
    """How it ended, and what it printed."""

    async def main():
        async with running(folder, line, allocation, **launch) as run:
            ending = await run.ending
        return ending, run.lines

    return asyncio.run(main())
