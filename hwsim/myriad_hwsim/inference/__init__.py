"""Serving a model: memory, prefill, decode, and their mix under continuous batching.

`kernels` times each part as the slower of reading and multiplying, plus a fixed cost. `steps` adds
the collectives, which nothing overlaps, and the host's costs for each step and each request. A step
with prompts replays no captured graph, so it also waits for the host's launches. `batching` and
`disaggregation` then solve the steady state in closed form. A cached prefix spares prefill, but no
memory. A lone long prompt is taken through a pipeline one chunk at a time, which overstates TTFT.

The engines were written for CUDA, so one set of factors covers all their ports to other stacks,
measured or not. It times attention's arithmetic at about a quarter of its usual efficiency, from
29 runs of vLLM, none with latent attention. Engines' releases are not modelled. The basis is
`calibrated` for measured systems of an architecture that has serving runs, and there `extrapolated`
for pipelines, hybrids and sparse attention.

`python -m myriad_hwsim.calibration inference` refits the constants.
"""

from myriad_hwsim.inference.estimate import (
    ServingEstimate,
    Stage,
    estimate_disaggregated,
    estimate_serving,
    step_timer,
)
from myriad_hwsim.inference.load import ServingLayout, ServingLoad
from myriad_hwsim.inference.memory import CHUNK_TOKENS, ServingMemory, serving_memory
from myriad_hwsim.inference.rules import serving_layout_problem
from myriad_hwsim.inference.steps import Elapsed, StepTimer

__all__ = [
    "CHUNK_TOKENS",
    "Elapsed",
    "ServingEstimate",
    "ServingLayout",
    "ServingLoad",
    "ServingMemory",
    "Stage",
    "StepTimer",
    "estimate_disaggregated",
    "estimate_serving",
    "serving_layout_problem",
    "serving_memory",
    "step_timer",
]
