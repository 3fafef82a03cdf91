"""Keeps dates right when the host's clock is set, or the host has slept."""

import structlog

from myriad_kernel.controller import Controller
from myriad_kernel.core.clock import Stretch
from myriad_kernel.store.database import transaction
from myriad_kernel.store.serial import storing
from myriad_kernel.store.timeline import add_stretch

log = structlog.get_logger()

# NTP's gradual corrections move both of the host's clocks alike, and never add up to this.
_MOST_DRIFT_WALL_S = 2.0


async def follow_wall_clock(controller: Controller) -> None:
    """Nothing is billed for the jump, and dates that have passed stay as they are."""
    stretch = controller.clock.stretch_from(controller.clock.now_s)
    jump_wall_s = stretch.start_unix_s - controller.timeline.unix_s(stretch.start_s)
    if abs(jump_wall_s) > _MOST_DRIFT_WALL_S:
        await controller.commit()
        await storing(_begin_stretch, controller, stretch)
        log.warning("wall_clock_jumped", by_s=round(jump_wall_s, 1))


def _begin_stretch(controller: Controller, stretch: Stretch) -> None:
    with transaction(controller.store.engine) as connection:
        timeline = add_stretch(connection, stretch)
    controller.kernel.handle_timeline(timeline)
