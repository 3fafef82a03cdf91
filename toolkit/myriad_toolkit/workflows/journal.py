"""A run's steps. Each is stored as it ends, so the run can start over and skip what is done."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import structlog
from pydantic_core import from_json, to_json

from myriad.apps import Citation, RunEvent, RunState, RunStep
from myriad.errors import InvalidInput, MyriadError
from myriad.replies import TokenUsage
from myriad.specs.apps import DEEPEST_DATA, is_within
from myriad_kernel.store.database import ConnectionLost
from myriad_kernel.store.serial import storing
from myriad_modelbuilder.models.serving.requests import total_usage
from myriad_toolkit.store.runs import RunRecord, RunStore, StepRecord
from myriad_toolkit.values.rendering import Skipped
from myriad_toolkit.values.types import as_text
from myriad_toolkit.workflows.citations import CitationNumbers, bracketed
from myriad_toolkit.workflows.plugin_api import Approval

log = structlog.get_logger()

LARGEST_VALUE_BYTES = 2**20
_LARGEST_RUN_BYTES = 16 * 2**20
_MOST_STEPS = 5_000
_LONGEST_NOTED_BYTES = 20_000
# Once a run's steps have noted this much of their inputs, later ones note only the beginning.
_MOST_NOTED_BYTES = 8 * 2**20
_BRIEFLY_NOTED_BYTES = 500


class Suspended(BaseException):
    """A person must decide. It is not an error, so blocks must not catch it."""


class Journal:
    def __init__(self, run_id: str, store: RunStore, publish: Callable[[RunEvent], None]) -> None:
        self.run_id = run_id
        self.steps = {step.path: step for step in store.steps(run_id)}
        self.next_decision = asyncio.Future[None]()
        self._store, self._publish = store, publish
        self.numbering = CitationNumbers()
        self.numbering.restore(each for step in self.steps.values() for each in step.citations)
        self._stored_bytes, self._noted_bytes = 0, 0
        # By step, each call's usage so far, and whether that is an estimate.
        self._readings: dict[str, list[tuple[TokenUsage, bool]]] = {}
        self._planned: dict[str, int] = {}
        # By step, those that the step around them has yet to store.
        self._questions: dict[str, dict[str, Any]] = {}
        self._speaker: str | None = None
        self._is_sealed = False

    async def step(self, path: str, kind: str, work: Callable[[], Awaitable[Any]]) -> Any:
        await asyncio.sleep(0)  # Many steps never wait, and the loop has other work.
        if earlier := self.steps.get(path):
            if earlier.state is RunState.SUCCEEDED:
                self.numbering.reserve(bracketed(as_text(earlier.output)))
                return earlier.output
            if earlier.state is RunState.REJECTED:
                raise Skipped(path)
            if earlier.awaits_decision:
                raise Suspended
        await storing(self._begin, path, kind)
        try:
            output = self._storable(await work())
        except Suspended:
            await storing(self._wait, path)
            raise
        except ConnectionLost:  # The run goes on from here once the database is back.
            raise
        except Skipped as skipped:
            reason = f"It needs {skipped}, which has no result."
            await storing(self._end, path, RunState.SKIPPED, reason=reason)
            raise
        except MyriadError as error:
            await storing(self._end, path, RunState.FAILED, reason=str(error)[:2000])
            raise
        except Exception as error:
            log.error("step_failed", run=self.run_id, step=path, exc_info=error)
            reason = f"{type(error).__name__}: {str(error)[:500]}"
            await storing(self._end, path, RunState.FAILED, reason=reason)
            raise MyriadError(reason, "STEP_FAILED") from None
        self.numbering.reserve(bracketed(as_text(output)))
        await storing(self._end, path, RunState.SUCCEEDED, output=output)
        return output

    def plan(self, path: str, steps: int) -> None:
        """Refuse work that could never end, before it is paid for or fills the memory."""
        self._planned[path] = steps
        if sum(self._planned.values()) >= _MOST_STEPS:
            raise _too_many_steps()

    def skip(self, path: str, kind: str, reason: str) -> None:
        if path not in self.steps:
            self._add(path, kind)
            self._end(path, RunState.SKIPPED, reason=reason)

    def approval(self, path: str, question: str, details: Any) -> Approval:
        step = self.steps.get(path) or self._add(path, "approval")
        if step.state in (RunState.SUCCEEDED, RunState.REJECTED):
            return Approval(step.state is RunState.SUCCEEDED, **step.output)
        if not step.awaits_decision:
            # Whole, unlike other inputs, since a person must see all that they approve.
            asked = {"reason": self._storable(question), "input": self._storable(details)}
            self._questions[path] = asked | {"attempts": 1}
        raise Suspended

    def decide(self, run: RunRecord, path: str, decision: Approval) -> None:
        """Stored together with the run, which is to go on."""
        decided = {
            "state": RunState.SUCCEEDED if decision.approved else RunState.REJECTED,
            "output": {"by": decision.by, "comment": decision.comment},
            "end_unix_s": time.time(),
        }
        step = self.steps[path].model_copy(update=decided)
        self._store.save(run.model_copy(update={"state": RunState.RUNNING, "reason": ""}), [step])
        self._note(step)
        self.next_decision.set_result(None)
        self.next_decision = asyncio.Future()

    def note_input(self, path: str, given: Any) -> None:
        text = to_json(given, inf_nan_mode="null", fallback=str)
        has_room = self._noted_bytes < _MOST_NOTED_BYTES
        most_bytes = _LONGEST_NOTED_BYTES if has_room else _BRIEFLY_NOTED_BYTES
        cut = f"{text[:most_bytes].decode(errors='ignore')}…"
        is_whole = len(text) <= most_bytes and is_within(given, DEEPEST_DATA)
        self._noted_bytes += min(len(text), most_bytes)
        self._change(path, input=from_json(text) if is_whole else cut)

    def meter(self, path: str) -> Callable[[TokenUsage, bool], None]:
        """For one call to a model: takes its usage so far, and whether that is an estimate."""
        step = self.steps[path]
        readings = self._readings.setdefault(path, [(step.usage, step.usage_estimated)])
        index = len(readings)
        readings.append((TokenUsage(), False))

        def record(usage: TokenUsage, is_estimate: bool) -> None:
            readings[index] = usage, is_estimate
            usages, estimates = zip(*readings, strict=True)
            self._change(path, usage=total_usage(usages), usage_estimated=any(estimates))

        return record

    def note_cut_off(self, path: str, cause: str) -> None:
        self._change(path, cut_off=cause)

    def cite(self, path: str, citations: Sequence[Citation]) -> None:
        self._change(path, citations=list(citations))

    def say(self, path: str, text: str) -> None:
        if self._speaker != path:
            self.retract_text("")
        self._speaker = path
        self._publish(RunEvent(text=text))

    def retract_text(self, path: str) -> None:
        if self._speaker is not None and _is_under(self._speaker, path):
            self._speaker = None
            self._publish(RunEvent(restart=True))

    def usage_under(self, path: str) -> TokenUsage:
        return total_usage([s.usage for s in self.steps.values() if _is_under(s.path, path)])

    def spent(self) -> dict[str, Any]:
        """The run's fields about its usage."""
        is_estimate = any(step.usage_estimated for step in self.steps.values())
        return {"usage": self.usage_under(""), "usage_estimated": is_estimate}

    def cancel_under(self, path: str) -> list[StepRecord]:
        """Mark the unfinished steps, for the caller to store."""
        ending = {"state": RunState.CANCELLED, "end_unix_s": time.time()}
        unfinished = [step.path for step in self.steps.values() if not step.state.ended]
        return [self._change(each, **ending) for each in unfinished if _is_under(each, path)]

    def seal(self) -> None:
        """Blocks that are being cancelled must not write over how the run ended."""
        self._is_sealed = True

    def _add(self, path: str, kind: str) -> StepRecord:
        if len(self.steps) >= _MOST_STEPS:
            raise _too_many_steps()
        self.steps[path] = StepRecord(
            path=path,
            type=kind,
            state=RunState.RUNNING,
            start_unix_s=time.time(),
            position=len(self.steps),
        )
        return self.steps[path]

    def _begin(self, path: str, kind: str) -> None:
        step = self.steps.get(path) or self._add(path, kind)
        attempts = step.attempts + (step.state is not RunState.WAITING)
        afresh = {"reason": "", "cut_off": "", "end_unix_s": None}
        self._write(path, state=RunState.RUNNING, attempts=attempts, **afresh)

    def _wait(self, path: str) -> None:
        inner = [each for each in self._questions if _is_under(each, path) and each != path]
        for each in (*inner, path):
            self._write(each, state=RunState.WAITING, **self._questions.pop(each, {}))

    def _end(self, path: str, state: RunState, **fields: Any) -> None:
        inner = self.cancel_under(path) if state is RunState.FAILED else []
        self._write(path, *inner, state=state, end_unix_s=time.time(), **fields)

    def _write(self, path: str, *others: StepRecord, **fields: Any) -> None:
        if self._is_sealed:
            raise asyncio.CancelledError
        step = self.steps[path].model_copy(update=fields)
        self._store.save_steps(self.run_id, [*others, step])
        self._note(step)

    def _note(self, step: StepRecord) -> None:
        self.steps[step.path] = step
        self._publish(RunEvent(step=RunStep(**step.model_dump(exclude={"input", "output"}))))

    def _change(self, path: str, **fields: Any) -> StepRecord:
        """In memory. It is stored with the step's next change of state."""
        self.steps[path] = self.steps[path].model_copy(update=fields)
        return self.steps[path]

    def _storable(self, value: Any) -> Any:
        value, size_bytes = as_stored(value)
        self._stored_bytes += size_bytes
        if self._stored_bytes > _LARGEST_RUN_BYTES:
            raise InvalidInput("A run's results may take 16 MiB in all.", "RUN_TOO_LARGE")
        return value


def as_stored(value: Any) -> tuple[Any, int]:
    """As it will be read back, so that a restart changes nothing, and its size in bytes."""
    if is_within(value, DEEPEST_DATA, LARGEST_VALUE_BYTES):
        text = to_json(value, inf_nan_mode="null")
        if len(text) <= LARGEST_VALUE_BYTES:
            return from_json(text), len(text)
    raise InvalidInput(f"A result may take 1 MiB, and nest {DEEPEST_DATA} deep.", "RUN_TOO_LARGE")


def _too_many_steps() -> InvalidInput:
    return InvalidInput(f"A run may have at most {_MOST_STEPS:,} steps.", "RUN_TOO_LARGE")


def _is_under(path: str, outer: str) -> bool:
    return not outer or path == outer or path.startswith(f"{outer}/")
