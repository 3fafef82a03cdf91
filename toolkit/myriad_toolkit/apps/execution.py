"""One execution of a run: from its start, a restart or a decision, until it ends or must wait."""

import asyncio
import time
from collections import ChainMap
from collections.abc import AsyncIterator
from typing import Any

import structlog

from myriad.apps import RunEvent, RunState
from myriad.errors import MyriadError
from myriad_kernel.store.database import ConnectionLost
from myriad_kernel.store.serial import storing
from myriad_toolkit.store.runs import RunRecord, RunStore
from myriad_toolkit.values.rendering import Skipped
from myriad_toolkit.values.types import as_text, fields_of
from myriad_toolkit.workflows.citations import bracketed, for_output
from myriad_toolkit.workflows.context import StepContext
from myriad_toolkit.workflows.flow import run_workflow
from myriad_toolkit.workflows.journal import Journal, Suspended, as_stored
from myriad_toolkit.workflows.loaded_app import LoadedApp

log = structlog.get_logger()


class Execution:
    def __init__(self, run: RunRecord, app: LoadedApp, store: RunStore) -> None:
        self.run, self.app, self._store = run, app, store
        self.journal = Journal(run.id, store, self._publish)
        # Watchers share them and keep only a position, so a slow one piles nothing up.
        self._events: list[RunEvent] = []
        self._changed = asyncio.Event()
        self._is_over = False

    async def proceed(self) -> None:
        """If this is cancelled, the run stays stored as running, and is resumed later."""
        while not self._is_over:
            outcome = await self._outcome()
            if await storing(self._conclude, outcome, self.journal.next_decision):
                return

    def _conclude(self, outcome: dict[str, Any], decision: asyncio.Future[None]) -> bool:
        """False if a person decided while this waited for its turn, so that there is more to do."""
        if self._is_over:
            return True  # A block has swallowed the cancellation.
        if outcome["state"] is RunState.WAITING and decision.done():
            return False
        if outcome["state"] is not RunState.SUCCEEDED:
            self.journal.retract_text("")
        conclude(self.run, self.journal, self._store, **outcome)
        return True

    def close(self) -> None:
        self._is_over = True
        self.journal.seal()
        self._changed.set()

    async def events(self) -> AsyncIterator[RunEvent]:
        """All of them, from the first."""
        position = 0
        while position < len(self._events) or not self._is_over:
            if position == len(self._events):
                await self._changed.wait()
                continue
            yield self._events[position]
            position += 1

    async def _outcome(self) -> dict[str, Any]:
        spec, steps = self.app.spec, self.journal.steps
        inputs = dict.fromkeys(fields_of(spec.input_schema) or ()) | self.run.inputs
        context = StepContext(self.app, self.journal, self.run.history, ChainMap(inputs))
        self.journal.numbering.reserve(bracketed(as_text(inputs)))
        try:
            output, _ = as_stored(await run_workflow(spec, context))
        except Suspended:
            asking = ", ".join([step.path for step in steps.values() if step.awaits_decision][:5])
            return {"state": RunState.WAITING, "reason": f"Waits for approval of {asking}."}
        except Skipped:
            skipped = {"state": RunState.SUCCEEDED, "reason": "Its output was skipped."}
            return self._rejection() or skipped
        except ConnectionLost:
            raise
        except MyriadError as error:
            return {"state": RunState.FAILED, "reason": str(error)[:2000]}
        except Exception:
            log.exception("run_crashed", run=self.run.id)
            return {"state": RunState.FAILED, "reason": "The server's log has the details."}
        # As when `output` is "{{ draft if check }}", or every item of a map was rejected.
        rejection = _is_empty(output) and self._rejection()
        return rejection or self._success(output)

    def _rejection(self) -> dict[str, Any] | None:
        for step in self.journal.steps.values():
            if step.state is RunState.REJECTED:
                reason = f"{step.output['by']} rejected {step.path}. {step.output['comment']}"
                return {"state": RunState.REJECTED, "reason": reason.strip()}
        return None

    def _success(self, output: Any) -> dict[str, Any]:
        is_behind = self.app.is_behind_output
        behind = [step for step in self.journal.steps.values() if is_behind(step.path)]
        citable = (each for step in behind for each in step.citations)
        given = (
            c for step in behind if is_behind(step.path, verbatim=True) for c in step.citations
        )
        return {
            "state": RunState.SUCCEEDED,
            "output": output,
            "text": as_text(output),
            "citations": for_output(output, citable, given),
            "cut_off": next((step.cut_off for step in behind if step.cut_off), ""),
        }

    def _publish(self, event: RunEvent) -> None:
        self._events.append(event)
        self._changed.set()
        self._changed = asyncio.Event()


def _is_empty(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_empty, value.values() if isinstance(value, dict) else value))
    return not as_text(value).strip()


def conclude(
    run: RunRecord, journal: Journal, store: RunStore, state: RunState, **fields: Any
) -> None:
    """Store where a run has come to rest."""
    fields = {"state": state, "reason": ""} | journal.spent() | fields
    fields["end_unix_s"] = time.time() if state.ended else None
    store.save(run.model_copy(update=fields), journal.cancel_under("") if state.ended else ())
    log.info(f"run_{state}", run=run.id, app=run.app, tenant=run.tenant)
