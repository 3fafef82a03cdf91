"""Serving a model: memory, prefill, decode, and their mix under continuous batching."""

from myriad_hwsim.inference.estimate import ServingEstimate, estimate_serving, step_timer
from myriad_hwsim.inference.load import ServingLayout, ServingLoad, serving_layout_problem
from myriad_hwsim.inference.memory import ServingMemory, serving_memory
from myriad_hwsim.inference.steps import Elapsed, StepTimer

__all__ = [
    "Elapsed",
    "ServingEstimate",
    "ServingLayout",
    "ServingLoad",
    "ServingMemory",
    "StepTimer",
    "estimate_serving",
    "serving_layout_problem",
    "serving_memory",
    "step_timer",
]
