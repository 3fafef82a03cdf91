"""Scale-up fabrics: how the chips of one domain are wired, one class to a kind."""

from myriad_hwsim.fabric.base import Damage, Fabric, Reach
from myriad_hwsim.fabric.crews import Crews
from myriad_hwsim.fabric.mesh import FullMesh, UbMesh
from myriad_hwsim.fabric.ring import Ring
from myriad_hwsim.fabric.switch import Switch
from myriad_hwsim.fabric.torus import Torus
from myriad_hwsim.fabric.wafer import Wafer

_CLASSES: tuple[type[Fabric], ...] = (Switch, FullMesh, UbMesh, Torus, Ring, Wafer)
FABRIC_KINDS = {fabric.kind: fabric for fabric in _CLASSES}

__all__ = [
    "FABRIC_KINDS",
    "Crews",
    "Damage",
    "Fabric",
    "FullMesh",
    "Reach",
    "Ring",
    "Switch",
    "Torus",
    "UbMesh",
    "Wafer",
]
