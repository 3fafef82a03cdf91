import random

import pytest

from myriad_hwsim.faults import Alarm, Event, FaultKind, Severity, diagnose, fault_on
from myriad_hwsim.faults.parts import Parts
from tests.hwsim.rack.builders import (
    START_S,
    alarms_in,
    busy_plant,
    every_chip,
    kinds_in,
    random_fault,
    strike,
)

SYSTEMS = ("kunlun-64", "kunlun-64", "gb200-nvl72", "dgx-h100", "mi300x", "tpu-v7")
FAULT_S, ASKED_S = 10_000.0, 10_600.0
TRIALS = 200


def add_noise(plant, tray, rng):
    """Harmless remaps and corrected errors, and an old fault on the same tray, long mended."""
    pool = plant.pool
    old = fault_on(pool, rng.choice(["card", "nic", "disk", "fan", "supply", "software"]), tray)
    plant.inject(old, START_S)
    plant.repair(old, START_S + 600)
    for noisy in (tray, rng.randrange(pool.trays)):
        card = rng.randrange(pool.system.chips_per_tray)
        plant.inject(fault_on(pool, "card", noisy, card, xid=63), FAULT_S - 40)
    corrected = Alarm(
        time_s=FAULT_S + rng.uniform(-60, 60),
        message_id=Event.ERRORS_CORRECTED,
        severity=Severity.WARNING,
        origin=f"tray-{tray}/memory-{rng.randrange(16)}",
        message="An error was corrected",
        chips=Parts(pool).tray_chips(tray),
    )
    return [corrected]


def trial(seed):
    """A fault, and the telemetry about a tray that it affects."""
    rng = random.Random(seed)
    plant = busy_plant(rng.choice(SYSTEMS))
    pool, parts = plant.pool, Parts(plant.pool)
    fault = random_fault(pool, rng.choice(kinds_in(pool)), rng)
    tray = rng.choice(
        [it for it in range(pool.trays) if parts.tray_chips(it) & parts.chips_of(fault)]
    )
    about = parts.tray_chips(tray)
    alarms = add_noise(plant, tray, rng) if rng.random() < 0.5 else []
    plant.inject(fault, FAULT_S)
    if rng.random() < 0.3:
        while parts.chips_of(second := random_fault(pool, rng.choice(kinds_in(pool)), rng)) & about:
            pass
        plant.inject(second, FAULT_S + rng.uniform(0, 60))
    alarms += plant.probe(every_chip(pool), ASKED_S) + alarms_in(plant.advance(ASKED_S))
    reports = (
        plant.tray_report(tray, ASKED_S),
        plant.cabinet_report(parts.cabinet_of(tray), ASKED_S),
    )
    return fault, alarms, reports, about


def test_the_right_part_comes_first_for_nine_faults_in_ten():
    trials = [trial(seed) for seed in range(TRIALS)]
    missed = [
        fault
        for fault, *telemetry in trials
        if [it.part for it in diagnose(*telemetry)[:1]] != [fault.part]
    ]
    assert {fault.kind for fault, *_ in trials} == set(FaultKind)
    assert len(missed) <= 0.1 * TRIALS


@pytest.mark.parametrize(
    ("kind", "target", "evidence"),
    [
        ("switch_tray", "cabinet-0/switch-tray-5", "64 cards lost a link at once"),
        ("pump", "cabinet-0/pump-1", "16 trays on one loop ran hot"),
        ("board", "tray-3/board", "tray-3/card-0 and 3 others: Xid 79"),
        ("leak", "cabinet-0/loop", "tray-0 and 15 others: The tray lost power"),
        ("card", "tray-3/card-2", "tray-3/card-2/link-0"),
    ],
)
def test_many_alarms_are_explained_by_one_finding(kind, target, evidence):
    plant = busy_plant()
    strike(plant, kind, target)
    alarms = alarms_in(plant.advance(2000))
    (finding,) = diagnose(alarms, [plant.cabinet_report(0, 2000)])
    assert len(alarms) > 3
    assert finding.part == target
    assert any(evidence in line for line in finding.evidence)


def test_two_links_that_fail_hours_apart_do_not_convict_their_switch_tray():
    plant = busy_plant()
    strike(plant, "link", "tray-1/card-0/link-2")
    strike(plant, "link", "tray-7/card-3/link-2", 9000)
    findings = diagnose(alarms_in(plant.advance(10_000)), about=0xF << 28)
    assert [it.part for it in findings] == ["tray-7/card-3/link-2", "tray-1/card-0/link-2"]


def test_readings_alone_name_a_still_part():
    plant = busy_plant()
    targets = {
        "pump": "cabinet-0/pump-1",
        "supply": "cabinet-0/shelf-1/supply-4",
        "fan": "tray-3/fan-2",
    }
    for kind, target in targets.items():
        strike(plant, kind, target)
    reports = plant.cabinet_report(0, START_S), plant.tray_report(3, START_S)
    assert {it.part for it in diagnose([], reports)} == set(targets.values())


def test_healthy_hardware_gives_no_finding():
    plant = busy_plant()
    assert diagnose([], [plant.cabinet_report(0, START_S), plant.tray_report(0, START_S)]) == []
