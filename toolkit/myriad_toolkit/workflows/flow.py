"""Runs a workflow: each block as soon as those that it needs have ended."""

import asyncio
import re
from asyncio import FIRST_COMPLETED
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

from myriad.apps import RunState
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
from myriad_kernel.store.serial import storing
from myriad_toolkit.values.rendering import Absent, Skipped, holds
from myriad_toolkit.workflows.block import BaseBlock, Workflow
from myriad_toolkit.workflows.context import StepContext
from myriad_toolkit.workflows.journal import Journal, Suspended

K = TypeVar("K")

_FIRST_RETRY_S = 0.25
_LONGEST_RETRY_S = 15.0


async def run_workflow(workflow: Workflow, context: StepContext) -> Any:
    """Its output. Raises `Skipped` if it has none, and `Suspended` if only people can go on."""
    flow = _Flow(workflow, replace(context, values=context.values.new_child()))
    await run_concurrently(flow.run, flow.needs, len(workflow.blocks), context.journal)
    return flow.output()


async def run_concurrently(
    work: Callable[[K], Coroutine[Any, Any, None]],
    needs: Mapping[K, Sequence[K]],
    most: int,
    journal: Journal,
) -> None:
    """Do the work of each key once its needs are done, `most` at once. An error ends them all.

    Work that waits for a person holds up only what needs it, and starts again at each decision.
    """
    left, done = dict(needs), set[K]()
    running: dict[asyncio.Future[None], K] = {}
    # For each key that has been started, the first decision that it may not have seen.
    unseen: dict[K, asyncio.Future[None]] = {}

    def is_due(key: K) -> bool:
        return done.issuperset(left[key]) and (key not in unseen or unseen[key].done())

    try:
        while left or running:
            for key in list(islice(filter(is_due, left), most - len(running))):
                running[asyncio.create_task(work(key))], unseen[key] = key, journal.next_decision
                del left[key]
            if not running:
                raise Suspended
            await asyncio.wait([*running, journal.next_decision], return_when=FIRST_COMPLETED)
            for task in [task for task in running if task.done()]:
                key = running.pop(task)
                if task.cancelled():
                    raise MyriadError(f"{key}: It cancelled itself.", "STEP_FAILED")
                try:
                    task.result()
                    done.add(key)
                except Suspended:
                    left[key] = needs[key]
    finally:
        # Nothing may be awaited on the way out of a wait, or a decision made then would be missed.
        if running:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)


class _Flow:
    def __init__(self, workflow: Workflow, context: StepContext) -> None:
        self._workflow, self._context = workflow, context
        self._results = context.values.maps[0]
        self._graph = context.app.graph(context.path)
        self.needs = self._graph.needs
        self._skipped: set[str] = set()
        self._rejected: set[str] = set()

    async def run(self, name: str) -> None:
        try:
            self._results[name] = await self._result(name, self._workflow.blocks[name])
        except Skipped:
            self._results[name] = Absent(name, was_skipped=True)
            self._skipped.add(name)
            step = self._context.journal.steps[self._context.path_of(name)]
            if step.state is RunState.REJECTED:
                self._rejected.add(name)
        except MyriadError as error:
            raise type(error)(f"{name}: {error}", error.reason) from None

    def output(self) -> Any:
        if self._workflow.output is not None:
            return self._context.render(self._workflow.output)
        if (answer := self._graph.answer(self._skipped, self._rejected)) is None:
            raise Skipped(self._graph.answers[0])
        return self._results[answer]

    def _is_output(self, name: str) -> bool:
        """Text that a person has yet to approve, or that a template will change, is not."""
        output = self._workflow.output
        if output is None:
            return name == self._graph.answer(self._skipped, self._rejected)
        alternatives = re.fullmatch(r"\s*\{\{([\w\s]+)\}\}\s*", str(output))
        names = re.split(r"\s+or\s+", alternatives[1].strip()) if alternatives else []
        return name == next((each for each in names if each not in self._skipped), None)

    async def _result(self, name: str, block: BaseBlock) -> Any:
        outer = self._context
        context = replace(outer, is_output=lambda: outer.is_output() and self._is_output(name))
        if reason := self._reason_to_skip(block):
            await storing(outer.journal.skip, outer.path_of(name), block.type, reason)
            raise Skipped(name)
        retries = block._default_retries if block.retries is None else block.retries
        for attempt in range(retries):
            try:
                return await _attempt(name, block, context)
            except MyriadError as error:
                if not _is_worth_retrying(error, block):
                    raise
            outer.journal.retract_text(outer.path_of(name))
            await asyncio.sleep(min(_FIRST_RETRY_S * 2**attempt, _LONGEST_RETRY_S))
        return await _attempt(name, block, context)

    def _reason_to_skip(self, block: BaseBlock) -> str | None:
        for earlier in filter(self._skipped.__contains__, block.after):
            return f"It comes after {earlier}, which has no result."
        if block.when and not holds(block.when, self._context.values):
            return "Its condition does not hold."
        return None


async def _attempt(name: str, block: BaseBlock, context: StepContext) -> Any:
    async def timed(inner: StepContext) -> Any:
        try:
            async with asyncio.timeout(block.timeout) as limit:
                return await block.run(inner)
        except TimeoutError:
            if not limit.expired():
                raise
        raise DeadlineExceeded(f"It took over {format_duration(block.timeout)}, its `timeout`.")

    return await context.step(name, block.type, timed)


def _is_worth_retrying(error: MyriadError, block: BaseBlock) -> bool:
    if block.retries is None:
        return isinstance(error, Unavailable | Overloaded)
    return not isinstance(error, InvalidInput | NotFound | PermissionDenied)
