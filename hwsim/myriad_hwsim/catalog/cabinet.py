"""The design of a system's cabinet: its space, power and cooling, and what each tray holds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from myriad.errors import suggest

CABINET_MEASURES = {
    "cabinet.cooling": "text",
    "cabinet.supply_power": "power",
    **{
        f"cabinet.{name}": "count"
        for name in (
            "tray_units",
            "shelves",
            "shelf_units",
            "supplies_per_shelf",
            "spare_supplies",
            "feeds",
            "pumps",
            "cpus_per_tray",
            "dimms_per_tray",
            "disks_per_tray",
            "fans_per_tray",
        )
    },
}
_COOLINGS = ("air", "liquid")
_LARGEST_COUNT = 64
_HEADROOM = 1.05
_LARGEST_USUAL_SUPPLY_WATTS = 5500


@dataclass(frozen=True, kw_only=True)
class Cabinet:
    """Heights are in rack units (U). Every default is assumed; the shelf's are Kunlun's."""

    cooling: str
    """`liquid` (cold plates on the cards, fans for the rest) or `air`."""
    tray_units: int
    switch_tray_units: int = 1
    shelves: int
    shelf_units: int = 2
    supplies_per_shelf: int = 12
    spare_supplies: int = 2
    """Of each shelf's supplies, how many may fail at no cost."""
    supply_watts: float
    feeds: int = 2
    """Every supply switches by itself to whichever feed is live."""
    pumps: int
    """In the coolant distribution unit (CDU); together they give the design flow."""
    cpus_per_tray: int = 2
    dimms_per_tray: int = 16
    disks_per_tray: int = 4
    fans_per_tray: int = 6

    @property
    def liquid(self) -> bool:
        return self.cooling == "liquid"

    @property
    def needed_supplies(self) -> int:
        """On each shelf: the N of N+M."""
        return self.supplies_per_shelf - self.spare_supplies

    @property
    def capacity_watts(self) -> float:
        """What the shelves deliver without their spares."""
        return self.shelves * self.needed_supplies * self.supply_watts


def build_cabinet(values: Mapping[str, Any]) -> Cabinet:
    """The cabinet of a system's figures, sized for its load where they are silent."""
    given = {
        place.removeprefix("cabinet."): values[place]
        for place in CABINET_MEASURES
        if place in values
    }
    per_tray, per_domain = values["chips_per_tray"], values["chips_per_domain"]
    cooling = given.pop("cooling", "liquid" if per_domain > per_tray else "air").lower()
    if cooling not in _COOLINGS:
        raise ValueError(
            f"cabinet.cooling: unknown kind {cooling!r}. {suggest(cooling, _COOLINGS)}"
        )
    supply_watts = given.pop("supply_power", None)
    for name, count in given.items():
        if count > _LARGEST_COUNT:
            raise ValueError(f"cabinet.{name}: at most {_LARGEST_COUNT}, not {count:,}.")
    pumps = given.pop("pumps", 2)
    given.setdefault("tray_units", math.ceil(per_tray / 4) if cooling == "liquid" else per_tray)

    supplies = given.get("supplies_per_shelf", Cabinet.supplies_per_shelf)
    needed = supplies - given.get("spare_supplies", Cabinet.spare_supplies)
    if needed < 1:
        raise ValueError(f"cabinet.spare_supplies: must be fewer than the shelf's {supplies}.")
    load_watts = _load_watts(values)
    wanted_watts = load_watts * _HEADROOM
    shelf_watts = needed * (supply_watts or _LARGEST_USUAL_SUPPLY_WATTS)
    given.setdefault("shelves", min(max(2, math.ceil(wanted_watts / shelf_watts)), _LARGEST_COUNT))
    cabinet = Cabinet(
        cooling=cooling,
        pumps=pumps if cooling == "liquid" else 0,
        supply_watts=supply_watts or math.ceil(wanted_watts / given["shelves"] / needed / 50) * 50,
        **given,
    )
    if cabinet.capacity_watts < load_watts:
        raise ValueError(
            f"cabinet: its supplies give {cabinet.capacity_watts / 1e3:g} kW without their spares, "
            f"but its chips draw {load_watts / 1e3:g} kW. Raise cabinet.supply_power or .shelves."
        )
    return cabinet


def _load_watts(values: Mapping[str, Any]) -> float:
    chips = values.get("chips_per_cabinet", values["chips_per_domain"])
    return float(chips * values["power_per_chip"])
