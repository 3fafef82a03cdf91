"""Follows an evaluation to its end, and says whether a new version may replace an old one."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypedDict

from myriad.client.parts import Sender
from myriad.client.rpc import Methods, one
from myriad.errors import Conflict, MyriadError
from myriad.registry import Evaluation, EvaluationRun
from myriad.specs.evaluation import EvaluationSpec
from myriad.v1 import evaluation_pb2

_call = Methods(evaluation_pb2).call
_read = one(EvaluationRun)


class EvaluationOptions(TypedDict, total=False):
    # `exact`, `contains`, `number`, `loss` or `judge`.
    metric: str | None
    # The model that grades the replies.
    judge: str | None
    # A sample of this many.
    rows: int | None
    max_tokens: int | None
    # The name of a serving job, whose engine and resources the versions are to run with.
    like: str | None
    # `builtin`, `vllm` or `llamacpp`.
    engine: str | None
    # For a model that is not served yet.
    pool: str | None
    chips: int | None
    gpus: float | None
    tenant: str | None


def evaluate(
    sender: Sender, spec: EvaluationSpec, watch: Callable[[EvaluationRun], object] | None
) -> list[Evaluation]:
    run = sender.send(_call("StartEvaluation", _read, False, **spec.model_dump()))
    try:
        while not run.is_done:
            if watch:
                watch(run)
            run = sender.send(_call("GetEvaluation", _read, id=run.id))
    except KeyboardInterrupt:
        with suppress(MyriadError):
            sender.send(_call("CancelEvaluation", _read, id=run.id))
        raise
    return list(run.evaluations)


def require_no_worse(new: Evaluation, old: Evaluation, margin: float) -> None:
    """By the figures themselves. Asking only that it be not provably worse would pass few rows."""
    if new.difference is None:
        raise Conflict(
            f"{new.model} and {old.model} split these rows into other tokens, so their losses "
            "cannot be compared. Use another metric.",
            "GATE_FAILED",
        )
    if new.accuracy == old.accuracy == 0:
        raise Conflict(
            f"Neither {new.model} nor {old.model} gets a row of {new.data} right, so the gate "
            "cannot tell them apart. Use another metric, or give more `max_tokens`.",
            "GATE_FAILED",
        )
    if (new.difference if new.metric == "loss" else -new.difference) > margin + 1e-9:
        raise Conflict(
            f"{new.model} is worse than {old.model} on {new.data}: {new.figure} against "
            f"{old.figure}.",
            "GATE_FAILED",
        )
