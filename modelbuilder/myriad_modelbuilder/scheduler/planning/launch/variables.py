"""A plan as the variables of the job's own program."""

from myriad.resources import Plan
from myriad.specs.jobs import BaseJobSpec, TrainingSpec
from myriad_hwsim.catalog import System
from myriad_modelbuilder.scheduler.planning.launch.megatron import megatron_launch


def plan_variables(spec: BaseJobSpec, plan: Plan, system: System) -> dict[str, str]:
    if not isinstance(spec, TrainingSpec):  # A fine-tune needs to be told no more.
        return {"MYRIAD_SHARDING": plan.layout.sharding or "none"}
    launch = megatron_launch(spec, plan, system)
    settings = {
        **plan.layout.model_dump(),
        "global_batch": spec.global_batch,
        "seq_len": spec.seq_len,
        "steps": spec.total_steps,
        "precision": spec.precision,
        "checkpoint_interval_s": spec.checkpoint_interval and f"{spec.checkpoint_interval:.10g}",
        # Empty where the job's own framework can run a layout that Megatron cannot.
        "megatron_args": " ".join(launch.arguments) if launch else "",
    }
    given = {f"MYRIAD_{name.upper()}": str(it) for name, it in settings.items() if it is not None}
    return {**(launch.environment if launch else {}), **given}
