"""Simulated AI hardware and its physics, as a library that needs no server.

Only the names here are public, with the members that docs/reference/hardware.md lists.
"""

from myriad_hwsim.catalog import Catalog, Chip, System, load_catalog
from myriad_hwsim.collectives import (
    BridgedCommunicator,
    CollectiveTime,
    Communicator,
    Conditions,
    Op,
)
from myriad_hwsim.inference import (
    ServingEstimate,
    ServingLayout,
    ServingLoad,
    ServingMemory,
    estimate_serving,
    serving_layout_problem,
    serving_memory,
)
from myriad_hwsim.models import ModelShape, builtin_names, builtin_shape, read_shape
from myriad_hwsim.ranks import Ranks
from myriad_hwsim.topology import Pool
from myriad_hwsim.training import (
    Layout,
    MemoryUse,
    StepEstimate,
    TrainingRun,
    estimate_step,
    layout_problem,
    memory_per_chip,
)

__all__ = [
    "BridgedCommunicator",
    "Catalog",
    "Chip",
    "CollectiveTime",
    "Communicator",
    "Conditions",
    "Layout",
    "MemoryUse",
    "ModelShape",
    "Op",
    "Pool",
    "Ranks",
    "ServingEstimate",
    "ServingLayout",
    "ServingLoad",
    "ServingMemory",
    "StepEstimate",
    "System",
    "TrainingRun",
    "builtin_names",
    "builtin_shape",
    "estimate_serving",
    "estimate_step",
    "layout_problem",
    "load_catalog",
    "memory_per_chip",
    "read_shape",
    "serving_layout_problem",
    "serving_memory",
]
