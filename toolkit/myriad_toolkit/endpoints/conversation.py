"""A run as one turn of a conversation, for callers that know messages and nothing of runs."""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any

from pydantic_core import from_json

from myriad.apps import App, Run, RunEvent, RunState
from myriad.errors import Conflict, InvalidInput, MyriadError
from myriad.validation import validate
from myriad_kernel.access import Caller
from myriad_kernel.store.serial import storing
from myriad_toolkit.apps.runs import NewRun, Runs

_SOURCES_HEADING = "\n\nSources:"
_SOURCE_LINES = re.compile(r"(?:\n\[\d+\] .*)+")


def inputs_from(message: str, app: App) -> dict[str, Any]:
    """A message fills the chat input, unless it is the app's inputs as JSON."""
    fields = app.inputs.get("properties", {})
    given = None
    with suppress(ValueError):
        given = from_json(message, allow_inf_nan=False)
    if isinstance(given, dict) and (
        not app.chat_input or (app.chat_input in given and given.keys() <= fields.keys())
    ):
        return given
    if app.chat_input:
        return {app.chat_input: message}
    if fields:
        raise InvalidInput(f"Send {app.name} its inputs as a JSON object: {', '.join(fields)}.")
    return {}


def new_run(app: App, inputs: Any, **options: Any) -> NewRun:
    fields = {"app": app.name, "tenant": app.tenant, "inputs": inputs}
    return validate(NewRun, fields | options)


async def run_events(runs: Runs, caller: Caller, request: NewRun) -> AsyncGenerator[RunEvent, None]:
    """The events of a new run, until it ends or waits. Closing it early cancels the run."""
    run = await storing(runs.start, caller, request)
    try:
        async with aclosing(runs.watch(caller, run.id, True)) as events:
            async for event in events:
                run = event.run or run
                yield event
    finally:
        if run.state is RunState.RUNNING:
            # Whoever hung up may cancel this again while it waits for its turn.
            await asyncio.shield(storing(_cancel, runs, caller, run.id))


def _cancel(runs: Runs, caller: Caller, run_id: str) -> None:
    with suppress(MyriadError):
        runs.cancel(caller, run_id)


def require_answer(run: Run) -> None:
    if run.state is RunState.WAITING:
        raise Conflict(
            f"The run {run.id} has no answer yet. {run.reason} It goes on once that is given.",
            "RUN_WAITING",
        )
    if run.state is not RunState.SUCCEEDED:
        what = "failed" if run.state is RunState.FAILED else f"was {run.state}"
        raise Conflict(f"The run {run.id} {what}. {run.reason}".rstrip(), "RUN_FAILED")


def sources_of(run: Run) -> str:
    """Lines to put under a text that cites passages. Under JSON they would break it."""
    cited = (each for each in run.citations if each.cited and isinstance(run.output, str))
    names = ((each.number, ", ".join(filter(None, (each.source, each.place)))) for each in cited)
    lines = "".join(f"\n[{number}] {' '.join(name.split())}" for number, name in names)
    return lines and f"{_SOURCES_HEADING}{lines}"


def without_sources(answer: str) -> str:
    """Shown its earlier lists of sources, a model would make up the next."""
    text, heading, lines = answer.rpartition(_SOURCES_HEADING)
    return text if heading and _SOURCE_LINES.fullmatch(lines) else answer
