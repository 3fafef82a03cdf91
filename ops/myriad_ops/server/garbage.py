"""Garbage collection for a process that lives long."""

import asyncio
import gc

from myriad_kernel.heap import return_freed_memory

# Each refused call and closed stream leaves a cycle. At a command's threshold, ten times this,
# they would pile up for minutes at a time.
_OBJECTS_BETWEEN_COLLECTIONS = 5_000
_PERIOD_WALL_S = 30.0


async def collect_steadily() -> None:
    """Start it once the libraries are loaded, so that no collection walks them while calls wait."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    while True:
        await asyncio.to_thread(return_freed_memory)
        await asyncio.sleep(_PERIOD_WALL_S)
