"""Pools, plants and random faults for the rack's tests."""

from myriad_hwsim import Pool, load_catalog
from myriad_hwsim.faults import Alarm, Fault, FaultKind, fault_at
from myriad_hwsim.faults.parts import Parts
from myriad_hwsim.faults.xids import LINK_XIDS, XIDS
from myriad_hwsim.rack import Plant, Speed

CATALOG = load_catalog()
START_S = 1000.0


def pool_of(system="kunlun-64", cabinets=2):
    return Pool("p", CATALOG[system], cabinets * CATALOG[system].chips_per_cabinet)


def every_chip(pool):
    return (1 << pool.chips) - 1


def busy_plant(system="kunlun-64", cabinets=2):
    """Fully loaded since time 0, and so steady by `START_S`."""
    plant = Plant(pool_of(system, cabinets))
    plant.set_load(every_chip(plant.pool), True, 0.0)
    return plant


def strike(plant, kind, target, now_s=START_S, **options):
    fault = fault_at(plant.pool, kind, target, **options)
    plant.inject(fault, now_s)
    return fault


def alarms_in(changes):
    return [change for change in changes if isinstance(change, Alarm)]


def speeds_in(changes):
    return [change for change in changes if isinstance(change, Speed)]


def kinds_in(pool):
    return [kind for kind in FaultKind if Parts(pool).count(kind, 0)]


def random_fault(pool, kind, rng):
    parts = Parts(pool)
    tray = parts.anchor(kind, rng.randrange(pool.trays))
    xids = {
        FaultKind.CARD: [xid for xid in XIDS if xid != 63],
        FaultKind.LINK: [None, *LINK_XIDS[:1]],
    }
    warns = kind in ("card", "cpu", "memory", "disk", "link") and rng.random() < 0.2
    fault = Fault(
        kind,
        tray,
        rng.randrange(parts.count(kind, tray)),
        xid=rng.choice(xids.get(kind, [None])),
        speed=rng.uniform(0.4, 0.95) if kind == "slow_chip" else None,
        warning_s=rng.uniform(30, 200) if warns else 0.0,
    )
    return parts.checked(fault)
