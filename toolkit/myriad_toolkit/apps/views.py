"""What a caller sees of a run. The holder of a link sees its answer, and none of its workings."""

from myriad.apps import Run, RunEvent, RunState, RunStep
from myriad.replies import TokenUsage
from myriad_kernel.access import Caller
from myriad_toolkit.store.runs import RunRecord
from myriad_toolkit.workflows.journal import Journal

_FOR_GUESTS = {
    RunState.SUCCEEDED: "Its output was skipped.",
    RunState.WAITING: "It waits for a person's approval.",
    RunState.REJECTED: "A person rejected it.",
    RunState.CANCELLED: "It was cancelled.",
    RunState.FAILED: "It failed. The app's owners can see why in the trace of {id}.",
}


def may_see(caller: Caller, run: RunRecord) -> bool:
    is_theirs = not caller.guest_of or (run.by_guest and caller.guest_of == run.app)
    return caller.may_see(run.tenant) and is_theirs


def run_view(run: RunRecord, journal: Journal | None, caller: Caller) -> Run:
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
