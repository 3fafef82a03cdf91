"""One run of an agent."""

from typing import Any

from myriad_toolkit.apps.context import Context


async def run_agent(name: str, prompt: str, context: Context) -> Any:
    raise NotImplementedError
