"""Runs a workflow: each block as soon as those that it needs have ended."""

import asyncio
import re
from collections.abc import Coroutine, Iterable
from dataclasses import replace
from typing import Any

from myriad.errors import (
    DeadlineExceeded,
    InvalidInput,
    MyriadError,
    NotFound,
    Overloaded,
    PermissionDenied,
    Unavailable,
)
from myriad.units import format_duration
from myriad_toolkit.apps.block import Block, Workflow
from myriad_toolkit.apps.context import Context
from myriad_toolkit.apps.journal import Suspended
from myriad_toolkit.values.rendering import Absent, Skipped, holds

_FIRST_RETRY_S = 0.25
_LONGEST_RETRY_S = 15.0


async def run_workflow(workflow: Workflow, context: Context) -> Any:
    """Its output. Raises `Skipped` if it has none, and `Suspended` if only people can go on."""
    flow = _Flow(workflow, replace(context, values=context.values.new_child()))
    await side_by_side(map(flow.run, workflow.blocks))
    return flow.output()


async def side_by_side(works: Iterable[Coroutine[Any, Any, None]]) -> None:
    """The first error ends them all. One that waits for a person holds up none of the others."""
    is_suspended = False

    async def patiently(work: Coroutine[Any, Any, None]) -> None:
        nonlocal is_suspended
        try:
            await work
        except Suspended:
            is_suspended = True

    try:
        async with asyncio.TaskGroup() as tasks:
            for work in works:
                # Closed, in case the task is cancelled before it has begun.
                tasks.create_task(patiently(work)).add_done_callback(lambda _, w=work: w.close())  # type: ignore[misc]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    if is_suspended:
        raise Suspended


class _Flow:
    def __init__(self, workflow: Workflow, context: Context) -> None:
        self._workflow, self._context = workflow, context
        self._results = context.values.maps[0]
        self._settled = {name: asyncio.Event() for name in workflow.blocks}
        self._needs = {name: context.program.needs(context.path_of(name)) for name in self._settled}
        needed = {need for needs in self._needs.values() for need in needs}
        self._last_first = [name for name in reversed([*self._settled]) if name not in needed]

    async def run(self, name: str) -> None:
        for need in self._needs[name]:
            await self._settled[need].wait()
        try:
            if not self._results.keys() >= set(self._needs[name]):
                raise Suspended
            self._results[name] = await self._result(name, self._workflow.blocks[name])
        except Skipped:
            self._results[name] = Absent(name, was_skipped=True)
        except MyriadError as error:
            raise type(error)(f"{name}: {error}", error.reason) from None
        finally:
            self._settled[name].set()

    def output(self) -> Any:
        if self._workflow.output is not None:
            return self._context.render(self._workflow.output)
        if (last := self._last()) is None:
            raise Skipped(self._last_first[0])
        return self._results[last]

    def _last(self) -> str | None:
        return next((n for n in self._last_first if not self._is_skipped(n)), None)

    def _is_skipped(self, name: str) -> bool:
        return isinstance(self._results.get(name), Absent)

    def _is_output(self, name: str) -> bool:
        """Text that a person has yet to approve, or that a template will change, is not."""
        output = self._workflow.output
        if output is None:
            return name == self._last()
        alternatives = re.fullmatch(r"\s*\{\{([\w\s]+)\}\}\s*", str(output))
        names = re.split(r"\s+or\s+", alternatives[1].strip()) if alternatives else []
        return name == next((each for each in names if not self._is_skipped(each)), None)

    async def _result(self, name: str, block: Block) -> Any:
        outer = self._context
        context = replace(outer, has_floor=lambda: outer.has_floor() and self._is_output(name))
        if reason := self._reason_to_skip(block):
            outer.journal.skip(outer.path_of(name), block.type.lower(), reason)
            raise Skipped(name)
        retries = block.default_retries if block.retries is None else block.retries
        for attempt in range(retries):
            try:
                return await _attempt(name, block, context)
            except MyriadError as error:
                if not _is_worth_retrying(error, block):
                    raise
            outer.journal.unsay(outer.path_of(name))
            await asyncio.sleep(min(_FIRST_RETRY_S * 2**attempt, _LONGEST_RETRY_S))
        return await _attempt(name, block, context)

    def _reason_to_skip(self, block: Block) -> str | None:
        for earlier in filter(self._is_skipped, block.after):
            return f"It comes after {earlier}, which has no result."
        if block.when and not holds(block.when, self._context.values):
            return "Its condition does not hold."
        return None


async def _attempt(name: str, block: Block, context: Context) -> Any:
    async def timed(inner: Context) -> Any:
        try:
            async with asyncio.timeout(block.timeout) as limit:
                return await block.run(inner)
        except TimeoutError:
            if not limit.expired():
                raise
        raise DeadlineExceeded(f"It took over {format_duration(block.timeout)}, its `timeout`.")

    return await context.step(name, block.type.lower(), timed)


def _is_worth_retrying(error: MyriadError, block: Block) -> bool:
    if block.retries is None:
        return isinstance(error, Unavailable | Overloaded)
    return not isinstance(error, InvalidInput | NotFound | PermissionDenied)
