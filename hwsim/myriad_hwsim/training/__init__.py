"""Step time and memory of training runs, from physics and a few fitted constants.

A step is built up from `kernels` (one chip's arithmetic and memory traffic), `traffic` and
`experts` (what is sent, timed by the collective engine on the job's own chips, ranked tp, cp, dp,
pp), `stage` (how much of that computation hides) and `schedule` (1F1B at the slowest stage's pace,
with stragglers growing as the cube root of the chips). Overlap never hides a transfer that outlasts
the computation, nor tensor parallelism across domains.

Assumed throughout: Adam; packed fine-tuning data, which halves its attention; LoRA on every matrix
but the routed experts'; and no time for loading data. A parameter takes 16 bytes (2 of weight, 2 of
gradient and 12 of optimizer state), or 2 if it is frozen.

A constant is fitted only if that helps on left-out models. The 80% range comes from leaving out
each model for `calibrated`, each source for `extrapolated`, and each chip architecture for
`datasheet`. `likeness` decides between the first two.

`estimate_step` times one layout on one pool. For pipelines and replicas that span pools, its
parts can be composed: a `StageTimer` and `stage_memory` for each pool, then `pipeline_step`.
"""

from myriad_hwsim.ranks import Ranks
from myriad_hwsim.training.estimate import (
    StepEstimate,
    estimate_step,
    range_factor,
)
from myriad_hwsim.training.experts import dispatcher_of
from myriad_hwsim.training.frameworks import frameworks
from myriad_hwsim.training.layout import (
    RECOMPUTES,
    SHARDINGS,
    Layout,
    Stage,
    expert_tp,
    interleave_group,
    layout_problem,
    micro_batches,
    split_layers,
)
from myriad_hwsim.training.machine import Machine, framework_of, machine_for, supports_precision
from myriad_hwsim.training.memory import MemoryUse, memory_per_chip, stage_memory
from myriad_hwsim.training.run import TrainingRun
from myriad_hwsim.training.schedule import StepTime, pipeline_step, straggler_factor
from myriad_hwsim.training.stage import Exposed, StageTime, StageTimer
from myriad_hwsim.training.traffic import activation_bytes

__all__ = [
    "RECOMPUTES",
    "SHARDINGS",
    "Exposed",
    "Layout",
    "Machine",
    "MemoryUse",
    "Ranks",
    "Stage",
    "StageTime",
    "StageTimer",
    "StepEstimate",
    "StepTime",
    "TrainingRun",
    "activation_bytes",
    "dispatcher_of",
    "estimate_step",
    "expert_tp",
    "framework_of",
    "frameworks",
    "interleave_group",
    "layout_problem",
    "machine_for",
    "memory_per_chip",
    "micro_batches",
    "pipeline_step",
    "range_factor",
    "split_layers",
    "stage_memory",
    "straggler_factor",
    "supports_precision",
]
