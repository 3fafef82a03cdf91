"""The ways to lay out a serving replica that its engine can start."""

from collections.abc import Iterator

from myriad.specs.jobs import Layout as Pins
from myriad_hwsim.inference import ServingLayout, serving_layout_problem
from myriad_hwsim.training import Layout
from myriad_modelbuilder.scheduler.planning.space import allowed, divisors
from myriad_modelbuilder.scheduler.planning.workload import ServingTask

UNSPLIT = Layout(sharding="none")


def training_only_pins(pins: Pins) -> list[str]:
    """Pinned fields that ask for something that serving lacks."""
    return [
        field
        for field, value in pins.model_dump(exclude_none=True, exclude={"tp", "pp", "ep"}).items()
        if value != getattr(UNSPLIT, field)
    ]


def tried_serving_layouts(task: ServingTask, chips: int, pins: Pins) -> Iterator[ServingLayout]:
    """Every way to factor the chips that agrees with the pins, shortest pipeline first."""
    # A job that names no engine gets only what all of them can start.
    depths = divisors(chips) if task.framework or not task.draft_tokens else (1,)
    for pp in [pins.pp] if pins.pp in divisors(chips) else allowed(pins.pp, depths):
        for tp in allowed(pins.tp, [chips // pp]):
            none_or_all = sorted({1, tp if task.shape.experts else 1})
            groups = divisors(tp) if task.shape.experts and task.framework else none_or_all
            for ep in [pins.ep] if pins.ep else groups:
                for attention_dp in [task.attention_dp] if task.attention_dp else none_or_all:
                    yield ServingLayout(tp, pp, ep, attention_dp)


def serving_layouts(task: ServingTask, chips: int, pins: Pins) -> list[ServingLayout]:
    if training_only_pins(pins):
        return []
    tried = tried_serving_layouts(task, chips, pins)
    return [layout for layout in tried if not serving_layout_problem(task, layout)]
