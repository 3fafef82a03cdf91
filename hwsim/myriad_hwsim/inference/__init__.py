"""Serving a model: memory, prefill, decode, and their mix under continuous batching."""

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
