"""How often `diagnose` names the exact part first, for faults injected at random.

Faults of all kinds evenly strike five systems, and `diagnose` is asked about one affected tray. 30%
come with a second fault elsewhere, and half with harmless alarms and an old, mended fault. The
usual miss is a bad CPU that corrupts just one memory module, and is taken for that module.
"""

import random
from collections.abc import Iterator
from statistics import fmean

from benchmarks.harness import Figure, Inputs, at_least, simulated
from myriad_hwsim import Pool, load_catalog
from myriad_hwsim.faults import Alarm, Event, Fault, FaultKind, Severity, diagnose, fault_on
from myriad_hwsim.faults.parts import Parts
from myriad_hwsim.faults.xids import LINK_XIDS, XIDS
from myriad_hwsim.rack import Plant

CATALOG = load_catalog()
SYSTEMS = ("kunlun-64", "kunlun-64", "gb200-nvl72", "dgx-h100", "mi300x", "tpu-v7")
OLD_FAULT_S, FAULT_S, ASKED_S = 1000.0, 10_000.0, 10_600.0
TRIALS = 1000
HARMLESS_XID = 63


def run(inputs: Inputs) -> Iterator[Figure]:
    losses = random.Random(0)
    trials = [trial(random.Random(seed), losses) for seed in range(inputs.size(TRIALS, 10))]
    whole, without_reports, with_loss = (fmean(each) for each in zip(*trials, strict=True))
    yield simulated("The exact part comes first", whole, "%", at_least(0.9))
    yield simulated("From alarms alone, without reports", without_reports, "%")
    yield simulated("With a tenth of the alarms lost", with_loss, "%")


def trial(rng: random.Random, losses: random.Random) -> list[bool]:
    """Whether a fault's part comes first: from all telemetry, from alarms, and from most alarms."""
    system = CATALOG[rng.choice(SYSTEMS)]
    pool = Pool("p", system, 2 * system.chips_per_cabinet)
    plant, parts, every_chip = Plant(pool), Parts(pool), (1 << pool.chips) - 1
    plant.set_load(every_chip, True, 0.0)
    fault = random_fault(parts, rng)
    tray = rng.choice([n for n in range(pool.trays) if parts.tray_chips(n) & parts.chips_of(fault)])
    about = parts.tray_chips(tray)
    alarms = add_noise(plant, tray, rng) if rng.random() < 0.5 else []
    plant.inject(fault, FAULT_S)
    if rng.random() < 0.3:
        while parts.chips_of(second := random_fault(parts, rng)) & about:
            pass
        plant.inject(second, FAULT_S + rng.uniform(0, 60))
    alarms += plant.probe(every_chip, ASKED_S)
    alarms += [change for change in plant.advance(ASKED_S) if isinstance(change, Alarm)]
    cabinet = plant.cabinet_report(parts.cabinet_of(tray), ASKED_S)
    reports = plant.tray_report(tray, ASKED_S), cabinet
    kept = [it for it in alarms if it.severity is Severity.OK or losses.random() > 0.1]
    answers = (
        diagnose(alarms, reports, about),
        diagnose(alarms, (), about),
        diagnose(kept, reports, about),
    )
    return [bool(findings) and findings[0].part == fault.part for findings in answers]


def random_fault(parts: Parts, rng: random.Random) -> Fault:
    kind = rng.choice([kind for kind in FaultKind if parts.count(kind, 0)])
    tray = parts.anchor(kind, rng.randrange(parts.pool.trays))
    xids: dict[FaultKind, list[int | None]] = {
        FaultKind.CARD: [xid for xid in XIDS if xid != HARMLESS_XID],
        FaultKind.LINK: [None, LINK_XIDS[0]],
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


def add_noise(plant: Plant, tray: int, rng: random.Random) -> list[Alarm]:
    """Harmless remaps and corrected errors, and an old fault on the same tray, long mended."""
    pool = plant.pool
    old = fault_on(pool, rng.choice(["card", "nic", "disk", "fan", "supply", "software"]), tray)
    plant.inject(old, OLD_FAULT_S)
    plant.repair(old, OLD_FAULT_S + 600)
    for noisy in (tray, rng.randrange(pool.trays)):
        card = rng.randrange(pool.system.chips_per_tray)
        plant.inject(fault_on(pool, "card", noisy, card, xid=HARMLESS_XID), FAULT_S - 40)
    corrected = Alarm(
        time_s=FAULT_S + rng.uniform(-60, 60),
        message_id=Event.ERRORS_CORRECTED,
        severity=Severity.WARNING,
        origin=f"tray-{tray}/memory-{rng.randrange(16)}",
        message="An error was corrected",
        chips=Parts(pool).tray_chips(tray),
    )
    return [corrected]
