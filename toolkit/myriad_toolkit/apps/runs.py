"""What callers do with runs: start, follow, decide and cancel them."""

import secrets
import time
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from typing import Any, Self

from pydantic import Field, model_validator
from pydantic_core import PydanticSerializationError, to_json

from myriad.apps import Run, RunEvent, RunState, RunStep, Turn
from myriad.errors import Conflict, InvalidInput, NotFound, Overloaded, PermissionDenied, suggest
from myriad.replies import TokenUsage
from myriad.specs.apps import DEEPEST_DATA, is_within
from myriad.validation import Label, Spec, field_error
from myriad_kernel.access import Caller
from myriad_toolkit.apps.catalog import AppCatalog
from myriad_toolkit.apps.execution import conclude
from myriad_toolkit.apps.run_storage import RunStorage
from myriad_toolkit.apps.runner import Runner
from myriad_toolkit.apps.spec import chat_input
from myriad_toolkit.store.runs import RunRecord
from myriad_toolkit.values.types import Schema, as_text, fields_of, require_fit
from myriad_toolkit.workflows.block import MOST_TURNS
from myriad_toolkit.workflows.journal import LARGEST_VALUE_BYTES, Journal
from myriad_toolkit.workflows.plugin_api import Approval

_OPTIONS = ("conversation", "tenant", "timeout_s")
_OPTION_HINT = 'An option goes beside the inputs, as in run(APP, {"text": …}, conversation=…).'
# For each tenant.
_MOST_RUNNING = 128
_MOST_WAITING = 10_000
_LONGEST_COMMENT = 2_000
# All who hold a link share its conversations and requests, which only their names keep apart.
_SHORTEST_NAME_WITH_LINK = 16
_DECIDED = (RunState.SUCCEEDED, RunState.REJECTED)
_FOR_GUESTS = {
    RunState.SUCCEEDED: "Its output was skipped.",
    RunState.WAITING: "It waits for a person's approval.",
    RunState.REJECTED: "A person rejected it.",
    RunState.CANCELLED: "It was cancelled.",
    RunState.FAILED: "It failed. The app's owners can see why in the trace of {id}.",
}


class NewRun(Spec):
    app: str
    tenant: str | None = None
    inputs: dict[str, Any] = Field(default_factory=dict)
    conversation: Label = ""
    history: tuple[Turn, ...] = ()
    request_id: Label = ""

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        for name in ("inputs", "history"):
            try:
                size = len(to_json(getattr(self, name)))
            except PydanticSerializationError:
                raise field_error(name, "should be JSON data") from None
            if size > LARGEST_VALUE_BYTES or not is_within(getattr(self, name), DEEPEST_DATA):
                raise field_error(name, f"may take at most 1 MiB, and nest {DEEPEST_DATA} deep")
        return self


def checked_inputs(inputs: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
    """The inputs, checked against the app's. One that is null counts as not given."""
    given = {name: value for name, value in inputs.items() if value is not None}
    known = fields_of(schema) or {}
    for name in given.keys() - known.keys():
        hint = _OPTION_HINT if name in _OPTIONS else suggest(name, known)
        raise InvalidInput(f"The app has no input {name[:63]!r}. {hint}")
    if missing := [name for name in schema.get("required", ()) if name not in given]:
        raise InvalidInput(f"The app needs the input {missing[0]!r}.")
    require_fit(given, schema, "inputs")
    return given


class Runs:
    def __init__(
        self, storage: RunStorage, catalog: AppCatalog, keep_s: Callable[[], float]
    ) -> None:
        self._storage, self._store, self._catalog = storage, storage.store, catalog
        self._runner = Runner(self._store, catalog, keep_s)

    async def run(self) -> None:
        await self._runner.run()

    def halt(self) -> None:
        """Call before the ports close, or runs would fail to reach their models."""
        self._runner.halt()

    def start(self, caller: Caller, request: NewRun) -> Run:
        app = self._catalog.find(caller, request.app, request.tenant)
        by_guest, schema = bool(caller.guest_of), self._catalog.live(app).inputs
        if by_guest:
            _refuse_short_names(request)
        if request.request_id and (
            earlier := self._store.requested(app.tenant, app.name, request.request_id, by_guest)
        ):
            return self.get(caller, earlier)
        inputs = checked_inputs(request.inputs, schema)
        self._require_room(app.tenant)
        self._storage.make_room(app, by_guest)
        history = list(request.history[-MOST_TURNS:])
        if request.conversation and not history:
            key = (app.tenant, app.name, request.conversation, by_guest)
            history = _turns(self._store.answered(*key, MOST_TURNS), chat_input(schema))
        run = RunRecord(
            id=f"run-{secrets.token_hex(10)}",
            app=app.name,
            tenant=app.tenant,
            version=app.live_version,
            state=RunState.RUNNING,
            inputs=inputs,
            conversation=request.conversation,
            started_by=caller.name,
            start_unix_s=time.time(),
            history=history,
            by_guest=by_guest,
        )
        self._store.add(run, request.request_id)
        self._runner.resume(run)
        return self.get(caller, run.id)

    def get(self, caller: Caller, run_id: str) -> Run:
        run = self._find(caller, run_id)
        return run_view(run, self._runner.journal(run), caller)

    def page(
        self, caller: Caller, tenant: str, app: str, state: str | None, before: int, most: int
    ) -> Iterator[tuple[int, Run]]:
        """Runs without their steps, the newest first, each with its position."""
        if app:
            self._catalog.find(caller, app, tenant)
        for number, run_id in self._store.page(caller.acting_for(tenant), app, state, before, most):
            yield number, run_view(self._find(caller, run_id), None, caller)

    def decide(self, caller: Caller, run_id: str, step: str, approve: bool, comment: str) -> Run:
        run = self._find(caller, run_id)
        if caller.guest_of:
            raise PermissionDenied("A link decides nothing. Use a token.", "LINK_ONLY")
        if len(comment) > _LONGEST_COMMENT:
            raise InvalidInput(f"comment: may have at most {_LONGEST_COMMENT:,} characters.")
        journal = self._runner.journal(run)
        path = _step_to_decide(run, list(journal.steps.values()), step)
        journal.decide(run, path, Approval(approve, caller.name, comment))
        self._runner.resume(run)
        return self.get(caller, run_id)

    def cancel(self, caller: Caller, run_id: str) -> Run:
        if not (run := self._find(caller, run_id)).state.ended:
            reason = f"Cancelled by {caller.name}."
            conclude(run, self._runner.journal(run), self._store, RunState.CANCELLED, reason=reason)
            self._runner.stop(run_id)
        return self.get(caller, run_id)

    async def watch(
        self, caller: Caller, run_id: str, until_waiting: bool
    ) -> AsyncGenerator[RunEvent, None]:
        self._find(caller, run_id)
        with self._runner.changes_to(run_id) as changed:
            while True:
                if execution := self._runner.executions.get(run_id):
                    async for event in execution.events():
                        yield event_view(event, caller)
                changed.clear()
                run = self.get(caller, run_id)
                if run.state is not RunState.RUNNING:
                    yield RunEvent(run=run)
                    if run.state.ended or until_waiting:
                        return
                if run_id not in self._runner.executions:
                    await changed.wait()

    async def outcome(self, caller: Caller, run_id: str) -> Run:
        """The run, once it has ended or waits for a person."""
        events = self.watch(caller, run_id, until_waiting=True)
        return [event.run async for event in events if event.run][-1]

    def _find(self, caller: Caller, run_id: str) -> RunRecord:
        run = self._store.get(run_id)
        if run is None or not may_see(caller, run):
            hint = "" if run_id.startswith("run-") else " `myriad app runs` lists their ids."
            raise NotFound(f"There is no run {run_id[:63]!r}.{hint}", "RUN_NOT_FOUND")
        return run

    def _require_room(self, tenant: str) -> None:
        at_work = self._runner.executions.values()
        if sum(each.run.tenant == tenant for each in at_work) >= _MOST_RUNNING:
            raise Overloaded(f"A tenant may have {_MOST_RUNNING} runs at work. Try again soon.")
        if self._store.count_waiting(tenant) >= _MOST_WAITING:
            raise Overloaded(f"{_MOST_WAITING:,} runs wait for approval. Decide or cancel some.")


def _refuse_short_names(request: NewRun) -> None:
    for field in ("conversation", "request_id"):
        if 0 < len(getattr(request, field)) < _SHORTEST_NAME_WITH_LINK:
            raise InvalidInput(
                f"{field}: with a link, use a random one of at least {_SHORTEST_NAME_WITH_LINK} "
                "characters, such as a UUID. Others who choose the same would see your runs."
            )


def _turns(runs: list[RunRecord], chat_input: str) -> list[Turn]:
    """As many of the latest as fit in the size of one value."""
    turns, room = [], LARGEST_VALUE_BYTES
    for run in reversed(runs):
        # An earlier version may have had another name for its one text.
        only = next(iter(run.inputs.values())) if chat_input and len(run.inputs) == 1 else None
        asked = run.inputs.get(chat_input, only or run.inputs)
        turn = Turn(asked=as_text(asked), answered=run.text)
        if (room := room - len(turn.asked) - len(turn.answered)) < 0:
            break
        turns.append(turn)
    return turns[::-1]


def _step_to_decide(run: Run, steps: list[RunStep], named: str) -> str:
    waiting = [step.path for step in steps if step.awaits_decision]
    for step in steps:
        if step.path == named and step.type == "approval" and step.state in _DECIDED:
            verb = "approved" if step.state is RunState.SUCCEEDED else "rejected"
            raise Conflict(f"{step.output['by']} has already {verb} {named}.", "NOT_WAITING")
    if not waiting:
        raise Conflict(f"{run.id} is {run.state}, and waits for no approval.", "NOT_WAITING")
    # Otherwise the second of two people who answer one question would decide the next unseen.
    is_first = not any(step.type == "approval" and step.state in _DECIDED for step in steps)
    if named in waiting or (not named and len(waiting) == 1 and is_first):
        return named or waiting[0]
    raise Conflict(f"Name one of the steps that wait: {', '.join(waiting[:20])}.", "NOT_WAITING")


def may_see(caller: Caller, run: RunRecord) -> bool:
    is_theirs = not caller.guest_of or (run.by_guest and caller.guest_of == run.app)
    return caller.may_see(run.tenant) and is_theirs


def run_view(run: RunRecord, journal: Journal | None, caller: Caller) -> Run:
    """The holder of a link sees the answer, and no steps or usage."""
    fields = {name: getattr(run, name) for name in Run.model_fields}
    if caller.guest_of:
        fields["reason"] = run.reason and _FOR_GUESTS.get(run.state, "").format(id=run.id)
        fields["usage"] = TokenUsage()
    elif journal:
        fields |= journal.spent()
        fields["steps"] = [RunStep(**dict(step)) for step in journal.steps.values()]
    return Run(**fields)


def event_view(event: RunEvent, caller: Caller) -> RunEvent:
    if not (caller.guest_of and event.step):
        return event
    return RunEvent(step=event.step.model_copy(update={"reason": "", "usage": TokenUsage()}))
