"""Keeps an unexpected error in scheduling one job from costing that job or any other."""

from collections.abc import Iterator

from myriad_kernel.core.decisions import Decision, Grow, NotReady, Postpone, Replace, Start
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.validation import validate_decision
from myriad_modelbuilder.scheduler.queue.backoff import REASON
from myriad_modelbuilder.scheduler.queue.cache import Board


def guarded(
    board: Board, job: JobRecord, decisions: Iterator[Decision], now_s: float
) -> Iterator[Decision]:
    """The decisions for a job. Should making them fail, it steps out of the queue for a pause.

    A replay raises the error instead: it would only meet it again, and its figures would be wrong.
    """
    if board.state.host is None:
        yield from decisions
        return
    try:
        for decision in decisions:
            # The kernel's own refusal would end the whole cycle, and every later one at this job.
            validate_decision(board.state, decision, now_s)
            yield decision
            if isinstance(decision, Start | Grow | Replace):
                board.backoff.forget(decision.job)
    except NotReady:
        raise
    except Exception as error:
        waiter = board.queue.find(job.number)
        board.queue.discard(job.number)
        board.promises.pop(job.number, None)
        board.damage.pop(job.number, None)
        line = waiter and waiter.profile
        is_first = board.backoff.note(job, line, error, now_s, board.state.host.speed)
        if is_first and not job.state.ended:
            yield Postpone(job, REASON)
