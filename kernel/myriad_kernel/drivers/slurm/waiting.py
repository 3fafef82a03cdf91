"""Waiting for something that need not happen."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress


async def wait_at_most(awaited: Awaitable[object], wall_s: float | None) -> None:
    """`asyncio.wait_for` can swallow a cancellation, and the server would then never stop."""
    with suppress(TimeoutError):
        async with asyncio.timeout(wall_s):
            await awaited
