"""The job.yaml under a plan. It is offered only if the cluster would accept it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import yaml

from myriad.specs.loading import JOB_SPEC
from myriad.validation import validate
from myriad_kernel.api.submitting import admit
from myriad_kernel.controller import Controller


async def job_file(
    controller: Controller,
    tenant: str,
    job: Mapping[str, Any],
    plans: Sequence[Mapping[str, Any]],
    are_on_systems: bool,
) -> dict[str, Any]:
    """The file for the first plan that can run here, and what keeps those before it from running.

    Plans are on the cluster's own pools or, with `are_on_systems`, on systems of the catalogue.
    """
    obstacles: dict[str, None] = {}
    for number, plan in enumerate(plans, 1):
        pools, system = plan["pools"], plan["shares"][0]["system"]
        if are_on_systems:
            installed = controller.state.inventory.pools.values()
            pools = [pool.name for pool in installed if pool.system.name == system]
        if not pools:
            obstacles[f"This cluster has no pool of {system}."] = None
        for pool in pools:
            layout = {name: value for name, value in plan["layout"].items() if value is not None}
            fields = {**job, "chips": plan["chips"], "pool": pool, "layout": layout}
            question = partial(admit, controller, tenant, validate(JOB_SPEC, fields))
            if (refusal := (await controller.ask(question)).refusal) is None:
                text = yaml.safe_dump(fields, sort_keys=False, allow_unicode=True)
                return {"plan": number, "text": text, "obstacles": list(obstacles)}
            obstacles[f"Pool {pool} would reject it: {refusal}"] = None
    return {"obstacles": list(obstacles)}
