"""Answers one question of the `plan` form, from standard input to standard output."""

import json
import math
import os
import signal
import sys
from typing import Any

from pydantic_core import to_json

from myriad.errors import InvalidInput
from myriad.resources import PoolCorrections
from myriad.specs.cluster import ClusterSpec
from myriad.specs.jobs import ModelJobSpec
from myriad.specs.loading import JOB_SPEC
from myriad.validation import validate
from myriad_ops.cli.planning.plan_advice import advise
from myriad_ops.cli.planning.plan_search import (
    best_layouts,
    cluster_hardware,
    launch_of,
    roomy_hardware,
    sized_plans,
)
from myriad_ops.cli.planning.plan_terms import read_limits
from myriad_ops.cli.planning.plan_view import explain_choice
from myriad_ops.cli.planning.planned_job import with_target

# The scheduler and the API come first.
_NICENESS = 10


def _answer(question: dict[str, Any]) -> dict[str, Any]:
    from myriad_modelbuilder.scheduler.planning import resolve_model

    spec = resolve_model(validate(JOB_SPEC, question["job"]))
    assert isinstance(spec, ModelJobSpec)
    cluster, systems = ClusterSpec.model_validate(question["cluster"]), question["systems"]
    limits = read_limits(question["deadline"], question["budget"])
    if systems:
        spec = spec.model_copy(update={"pool": None, "pools": ()})
        hardware = roomy_hardware(systems, cluster.systems, [spec], any_size=bool(limits))
    else:
        corrections = [PoolCorrections(**each) for each in question["corrections"]]
        hardware = cluster_hardware(cluster, corrections)
    if limits:
        plans, refusals = sized_plans(spec, hardware, limits)
    else:
        plans, refusals = best_layouts([spec], hardware, comparing=len(systems) > 1)
    assumes_tpot = with_target(spec, has_chips=True).assumes_tpot
    advice = advise(spec, plans, refusals, hardware, limits, assumes_tpot)
    launch = launch_of(spec, plans[0], hardware.pools) if plans else None
    return advice.document() | {
        "is_by_cost": advice.is_by_cost,
        "explanation": explain_choice(plans[0], plans[1]) if plans[1:] and not limits else "",
        "warnings": advice.warnings(),
        "prices": advice.prices(),
        "megatron": launch and launch.document(),
    }


def main() -> None:
    os.nice(_NICENESS)
    question = json.load(sys.stdin)
    # The server ends a slow search. This ends one whose server has been killed.
    signal.alarm(math.ceil(question["most_wall_s"]) + 1)
    try:
        answer = _answer(question)
    except InvalidInput as error:
        answer = {"error": str(error), "reason": error.reason}
    sys.stdout.buffer.write(to_json(answer, inf_nan_mode="null"))


if __name__ == "__main__":
    main()
