"""A serving plan as the simulated job that holds its chips."""

import math
from typing import Any

import yaml

from myriad.resources import Plan, StagePlan
from myriad.specs.jobs import ModelSource, SimulatedServeSpec
from myriad_hwsim.models import builtin_config, builtin_names


def job_file(spec: SimulatedServeSpec, plan: Plan) -> str:
    *reading, last = plan.stages
    given = spec.model_dump(mode="json", exclude_defaults=True)
    chosen = ("kind", "model", "pool", "pools", "request_rate", "disaggregated", "prefill")
    fields: dict[str, Any] = {"kind": "serve", "simulate": True, "model": _model(spec.model)}
    fields |= {name: value for name, value in given.items() if name not in chosen}
    fields |= {"pools": list(plan.pools)} if plan.pools[1:] else {"pool": last.pool}
    fields |= {"chips": last.chips} | _layout(last)
    for first in reading:
        fields["chips"] = sum(stage.replicas * stage.chips for stage in plan.stages)
        pool = {"pool": first.pool} if plan.pools[1:] else {}
        fields["prefill"] = (
            pool | {"workers": first.replicas, "chips": first.chips} | _layout(first)
        )
    if spec.request_rate and reading:
        # The whole fleet is one replica, with the clients that it has at that rate.
        request_s = ((plan.ttft_ms or 0) + (plan.tpot_ms or 0) * spec.output_tokens) / 1e3
        fields |= {"replicas": 1, "concurrency": math.ceil(spec.request_rate * request_s)}
        if spec.segment:
            fields["segment"] = math.gcd(spec.segment, *(stage.chips for stage in plan.stages))
    elif spec.request_rate:
        fields |= {"replicas": last.replicas, "concurrency": last.concurrency}
    elif not reading:
        fields["concurrency"] = last.concurrency
    return yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, default_flow_style=None)


def _model(model: ModelSource) -> Any:
    is_builtin = model.name in builtin_names() and model.config in (
        None,
        builtin_config(model.name),
    )
    return model.name if is_builtin else model.model_dump(mode="json")


def _layout(stage: StagePlan) -> dict[str, Any]:
    sizes = stage.layout.model_dump(include={"tp", "pp", "ep"})
    return {"layout": sizes, "attention_dp": stage.attention_dp}
