"""Simulated AI hardware and its physics, as a library that needs no server."""

from myriad_hwsim.catalog import Catalog, Chip, System, load_catalog
from myriad_hwsim.collectives import (
    BridgedCommunicator,
    CollectiveTime,
    Communicator,
    Conditions,
    Op,
)
from myriad_hwsim.fabric import Fabric
from myriad_hwsim.inference import (
    ServingEstimate,
    ServingLayout,
    ServingLoad,
    ServingMemory,
    estimate_serving,
    serving_layout_problem,
    serving_memory,
)
from myriad_hwsim.topology import Pool

__all__ = [
    "BridgedCommunicator",
    "Catalog",
    "Chip",
    "CollectiveTime",
    "Communicator",
    "Conditions",
    "Fabric",
    "Op",
    "Pool",
    "ServingEstimate",
    "ServingLayout",
    "ServingLoad",
    "ServingMemory",
    "System",
    "estimate_serving",
    "load_catalog",
    "serving_layout_problem",
    "serving_memory",
]
