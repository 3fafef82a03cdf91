"""Follows the wall clock and the tenants' budgets, as a part of the server."""

import asyncio
import time

import structlog

from myriad.errors import Unavailable
from myriad_kernel.budgets import Budgets
from myriad_kernel.controller import Controller
from myriad_kernel.wall_clock import follow_wall_clock
from myriad_ops.server.part import Part

log = structlog.get_logger()

_EVERY_WALL_S = 1.0
_MOST_TIME_CHECKING = 0.05
_LONGEST_REST_WALL_S = 10.0


class Bookkeeping(Part):
    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self.budgets = Budgets(controller)

    async def run(self) -> None:
        rest_wall_s = _EVERY_WALL_S
        while True:
            await asyncio.sleep(min(max(rest_wall_s, _EVERY_WALL_S), _LONGEST_REST_WALL_S))
            began_s = time.monotonic()
            try:
                await follow_wall_clock(self._controller)
                await self.budgets.check()
                rest_wall_s = (time.monotonic() - began_s) / _MOST_TIME_CHECKING
            except Unavailable as error:
                log.warning("bookkeeping_failed", detail=str(error))
                rest_wall_s = _LONGEST_REST_WALL_S
