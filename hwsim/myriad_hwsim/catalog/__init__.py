"""Every system that the simulator knows, as data with its sources."""

from myriad_hwsim.catalog.figures import Figure
from myriad_hwsim.catalog.loading import Catalog, describe_source, load_catalog
from myriad_hwsim.catalog.system import Basis, Chip, System

__all__ = [
    "Basis",
    "Catalog",
    "Chip",
    "Figure",
    "System",
    "describe_source",
    "load_catalog",
]
