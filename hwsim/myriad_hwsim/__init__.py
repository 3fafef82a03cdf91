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
    "System",
    "load_catalog",
]
