"""From a fault as an admin or a scenario writes it to one that the simulator takes."""

import math

from myriad.errors import InvalidInput
from myriad.specs.cluster import FaultSpec
from myriad_hwsim.faults import fault_at
from myriad_hwsim.faults.parts import Parts
from myriad_kernel.core.chipset import ChipSet
from myriad_kernel.core.inventory import Inventory
from myriad_kernel.core.tray_messages import Inject, Repair


def injection(inventory: Inventory, spec: FaultSpec, now_s: float) -> Inject:
    pool, _, part = inventory.full_name(spec.target).partition("/")
    inventory.find(pool)
    if inventory.pools[pool].nodes is not None:
        raise InvalidInput(f"Pool {pool} is real, so no fault can be injected.", "NOT_SIMULATED")
    fault = fault_at(
        inventory.pools[pool],
        spec.kind,
        part,
        xid=spec.xid,
        speed=spec.speed,
        warning_s=spec.warning,
    )
    repair_s = math.inf if spec.repair is None else spec.warning + spec.repair
    return Inject(pool, fault, now_s, now_s + (0.0 if fault.clears_itself else repair_s))


class Faults:
    """Those that have been injected, which trays must be given whenever they start afresh."""

    def __init__(self, injected: list[Inject]) -> None:
        self._injected = injected

    def note(self, change: Inject | Repair) -> None:
        if isinstance(change, Inject):
            self._injected.append(change)
        else:
            repaired = change.pool, change.fault
            self._injected = [f for f in self._injected if (f.pool, f.fault) != repaired]

    def unrepaired(self, now_s: float) -> list[Inject]:
        self._injected = [each for each in self._injected if each.repair_at_s > now_s]
        return list(self._injected)

    def keep_within(self, inventory: Inventory) -> None:
        self._injected = [each for each in self._injected if chips_struck(inventory, each)]


def chips_struck(inventory: Inventory, injected: Inject) -> ChipSet:
    """Empty for a fault in hardware that has since been removed."""
    try:
        parts = Parts(inventory.pools[injected.pool])
        chips = inventory.across(injected.pool, parts.chips_of(parts.checked(injected.fault)))
        return chips & inventory.simulated
    except (KeyError, InvalidInput):
        return 0
