import json
import math
import pickle
import random

import pytest

from myriad.errors import InvalidInput
from myriad_hwsim import Pool
from myriad_hwsim.faults import Action, Event, Fault, FaultKind, Severity, timings
from myriad_hwsim.rack import Plant, Speed
from tests.hwsim.rack.builders import (
    CATALOG,
    START_S,
    alarms_in,
    busy_plant,
    every_chip,
    kinds_in,
    pool_of,
    random_fault,
    speeds_in,
    strike,
)

TRAY_3 = 0xF << 12
CARD = 1 << 14
CABINET_0 = (1 << 64) - 1


@pytest.mark.parametrize("system", CATALOG.names)
def test_a_healthy_cabinet_runs_fully_loaded_even_with_no_spare_supply(system):
    plant = busy_plant(system, cabinets=1)
    for supply in range(2):
        strike(plant, "supply", f"cabinet-0/shelf-0/supply-{supply}")
    changes = plant.advance(1e6)
    assert not speeds_in(changes)
    assert {(it.action, it.admitted_chips) for it in changes} == {(Action.NONE, plant.pool.chips)}
    assert plant.cabinet_report(0, 1e6)["HeightRackUnits"] <= 48


@pytest.mark.parametrize(
    ("kind", "chips", "delay_s"),
    [("card", 1 << 12, 10), ("cpu", TRAY_3, 2), ("nic", 1 << 12, 30), ("board", TRAY_3, 10)],
)
def test_a_crash_is_felt_at_once_and_logged_after_its_delay(kind, chips, delay_s):
    plant = busy_plant()
    fault = strike(plant, kind, "tray-3")
    assert plant.next_change_s == START_S
    assert plant.advance(START_S + delay_s - 0.1) == [Speed(START_S, chips, 0.0, crashed=True)]
    assert plant.next_change_s == START_S + delay_s
    first = plant.advance(START_S + delay_s)[0]
    assert (first.source, first.action, first.severity) == ("tray-3", "take_out", "Critical")

    assert plant.repair(fault, 5000)
    changes = plant.advance(5000)
    assert speeds_in(changes) == [Speed(5000, chips, 1.0)]
    assert first.key in {it.key for it in alarms_in(changes) if it.severity is Severity.OK}
    assert (plant.active_alarms(), plant.next_change_s) == ([], math.inf)


@pytest.mark.parametrize("options", [{"kind": "software"}, {"kind": "card", "xid": 31}])
def test_a_transient_crash_asks_for_a_restart_and_clears_itself(options):
    plant = busy_plant()
    fault = strike(plant, target="tray-3", **options)
    changes = plant.advance(START_S + 10)
    assert [it.speed for it in speeds_in(changes)] == [0, 1]
    assert {it.action for it in alarms_in(changes)} == {Action.RESTART_JOB, Action.NONE}
    assert not plant.active_alarms()
    assert not plant.repair(fault, 2000)


def test_a_fault_that_lasts_no_time_still_crashes_and_is_still_logged():
    plant = busy_plant()
    plant.repair(strike(plant, "nic", "tray-3"), START_S)
    changes = plant.advance(math.inf)
    assert [it.crashed for it in speeds_in(changes)] == [True, False]
    nic = [(it.time_s, it.severity) for it in alarms_in(changes) if "nic" in it.origin]
    assert nic == [(START_S + 30, "Critical"), (START_S + 30, "OK")]


def test_a_part_broken_twice_needs_two_repairs():
    plant = busy_plant()
    fault = strike(plant, "card", "tray-3/card-2")
    plant.inject(fault, 2000)
    plant.advance(3000)
    plant.repair(fault, 3000)
    assert (plant.advance(4000), plant.crashed_chips) == ([], CARD)
    plant.repair(fault, 4000)
    assert speeds_in(plant.advance(4000)) == [Speed(4000, CARD, 1.0)]


def test_rising_errors_call_for_a_drain_before_the_fault_strikes():
    plant = busy_plant()
    strike(plant, "card", "tray-3/card-2", xid=48, warning_s=4000)
    (warning,) = plant.advance(START_S + 3999)
    assert (warning.time_s, warning.action, warning.chips) == (START_S + 1000, "drain", CARD)
    card = plant.tray_report(3, START_S + 3999)["Processors"][2]
    assert card["Oem"]["CorrectableErrorCount"] > 1000
    assert plant.advance(START_S + 4000) == [Speed(START_S + 4000, CARD, 0.0, crashed=True)]


def test_a_part_replaced_while_it_warns_never_fails():
    plant = busy_plant()
    plant.repair(strike(plant, "memory", "tray-3", warning_s=4000), START_S + 2000)
    assert [it.severity for it in plant.advance(math.inf)] == ["Warning", "OK"]


@pytest.mark.parametrize(
    ("kind", "speed", "action"), [("hang", 0.0, "take_out"), ("slow_chip", 0.7, "drain")]
)
def test_a_silent_fault_is_found_only_by_a_probe(kind, speed, action):
    plant = busy_plant()
    fault = strike(plant, kind, "tray-3/card-2")
    assert plant.advance(1e5) == [Speed(START_S, CARD, speed, crashed=False)]
    assert plant.probe(CABINET_0 ^ CARD, 1e5) == []
    (found,) = plant.probe(CABINET_0, 1e5)
    assert (found.origin, found.chips, found.action) == ("tray-3/card-2", CARD, action)
    assert plant.probe(CARD, 1e5) == plant.active_alarms() == [found]
    plant.repair(fault, 2e5)
    assert alarms_in(plant.advance(2e5)) == [found.cleared(2e5)]


def test_a_probe_does_not_blame_a_chip_for_its_cabinets_heat():
    plant = busy_plant()
    strike(plant, "pump", "cabinet-0")
    strike(plant, "slow_chip", "tray-3/card-2", speed=0.95)
    strike(plant, "slow_chip", "tray-4/card-0", speed=0.5)
    assert [it.origin for it in plant.probe(CABINET_0, 5000)] == ["tray-4/card-0"]


def test_a_third_lost_supply_lowers_the_power_and_a_seventh_the_chips():
    plant = busy_plant()
    budgets = []
    for lost in range(7):
        fault = strike(plant, "supply", f"cabinet-0/shelf-1/supply-{lost}", START_S + 100 * lost)
        last = alarms_in(plant.advance(START_S + 100 * lost + 50))[-1]
        budgets.append((last.admitted_watts, last.admitted_chips))
    assert [watts for watts, _ in budgets[:4]] == [66000, 66000, 62700, 59400]
    assert [chips for _, chips in budgets] == [64] * 6 + [56]
    assert 0.9 < plant.speed_of(CABINET_0) < 1 == plant.speed_of(CABINET_0 << 64)
    assert plant.cabinet_report(0, 2000)["EnvironmentMetrics"]["PowerWatts"]["Reading"] == 49500

    plant.set_load(0xFF, False, 2000)
    assert speeds_in(plant.advance(2000)) == [Speed(2000, CABINET_0, 1.0)]
    plant.repair(fault, 3000)
    assert {(it.severity, it.admitted_chips) for it in plant.advance(3000)} == {("OK", 64)}


def test_one_lost_feed_costs_redundancy_and_two_the_cabinet():
    plant = busy_plant()
    strike(plant, "feed", "cabinet-0/feed-0")
    assert {(it.action, it.admitted_chips) for it in plant.advance(2000)} == {("none", 64)}
    strike(plant, "feed", "cabinet-0/feed-1", 2000)
    changes = plant.advance(3000)
    assert speeds_in(changes) == [Speed(2000, CABINET_0, 0.0, crashed=True)]
    assert {it.admitted_chips for it in alarms_in(changes)} == {0, None}


def test_a_failed_pump_heats_the_cabinet_and_then_slows_it():
    plant = busy_plant()
    fault = strike(plant, "pump", "cabinet-0/pump-1")

    def celsius(now_s):
        return plant.tray_report(0, now_s)["EnvironmentMetrics"]["TemperatureCelsius"]["Reading"]

    assert celsius(START_S + 60) == pytest.approx(98 - 40 / math.e, abs=0.1)
    (slowed,) = speeds_in(plant.advance(5000))
    assert slowed.time_s == pytest.approx(START_S + 60 * math.log(40 / 11))
    assert (slowed.chips, round(slowed.speed, 2), celsius(5000)) == (CABINET_0, 0.9, 87)
    plant.repair(fault, 5000)
    assert speeds_in(plant.advance(6000)) == [Speed(5000, CABINET_0, 1.0)]
    assert (celsius(6000), plant.active_alarms(), plant.next_change_s) == (58, [], math.inf)


def test_an_idle_cabinet_survives_a_failed_pump_until_it_is_loaded():
    plant = Plant(pool_of())
    strike(plant, "pump", "cabinet-0")
    assert not speeds_in(plant.advance(5000))
    plant.set_load(TRAY_3, True, 5000)
    assert [it.chips for it in speeds_in(plant.advance(6000))] == [TRAY_3]


def test_with_no_pump_left_the_trays_throttle_and_then_switch_off():
    plant = busy_plant()
    faults = [strike(plant, "pump", f"cabinet-0/pump-{pump}") for pump in range(2)]
    speeds = speeds_in(plant.advance(5000))
    assert [(it.speed, it.crashed) for it in speeds] == [(0.3, False), (0.0, True)]
    assert Event.OVERHEATED in {it.message_id for it in plant.active_alarms()}
    plant.repair(faults[0], 5000)
    assert plant.speed_of(CABINET_0) == 1


@pytest.mark.parametrize(("system", "slows"), [("dgx-h100", True), ("kunlun-64", False)])
def test_a_failed_fan_slows_only_air_cooled_cards(system, slows):
    plant = busy_plant(system)
    strike(plant, "fan", "tray-1")
    assert bool(speeds_in(plant.advance(5000))) == slows
    assert plant.speed_of(1) == 1


def test_a_leak_shuts_its_cabinet_down():
    plant = busy_plant()
    strike(plant, "leak", "tray-3")
    stopped, alarm = plant.advance(START_S + timings.detection_s(FaultKind.LEAK))
    assert stopped == Speed(START_S, CABINET_0, 0.0, crashed=True)
    assert (alarm.source, alarm.action, alarm.chips) == ("cabinet-0", "take_out", CABINET_0)
    assert plant.cabinet_report(0, 2000)["PowerState"] == "Off"


@pytest.mark.parametrize(
    ("system", "kind", "chips", "share"),
    [
        ("helios", "link", 1, 35 / 36),
        ("helios", "switch_tray", 72, 5 / 6),
        ("cloudmatrix-384", "switch_tray", 64, 6 / 7),
        ("mi300x", "link", 2, 6 / 7),
        ("tpu-v7", "link", 2, 5 / 6),
    ],
)
def test_lost_bandwidth_slows_the_communication_share(system, kind, chips, share):
    plant = busy_plant(system)
    strike(plant, kind, "tray-5")
    (slowed,) = speeds_in(plant.advance(5000))
    assert (slowed.chips.bit_count(), slowed.speed) == (
        chips,
        pytest.approx(1 / (0.8 + 0.2 / share)),
    )
    assert {it.action for it in plant.active_alarms()} == {Action.DRAIN}


def test_a_chip_with_no_link_left_is_taken_out():
    plant = busy_plant("inspur-sd200")
    strike(plant, "link", "tray-0")
    assert speeds_in(plant.advance(5000)) == [Speed(START_S, 1, 0.0, crashed=True)]
    assert Action.TAKE_OUT in {it.action for it in plant.active_alarms()}


def test_a_healthy_trays_temperature_follows_its_load():
    plant = Plant(pool_of())
    plant.set_load(TRAY_3, True, 0)
    readings = [plant.tray_report(3, at)["EnvironmentMetrics"] for at in (0, 60, 1000)]
    assert [it["TemperatureCelsius"]["Reading"] for it in readings] == [28, 47, 58]
    assert readings[0]["PowerWatts"]["Reading"] == 4 * 812.5


def test_the_kunlun_cabinet_takes_28_units():
    report = busy_plant().cabinet_report(1, START_S)
    kinds = [slot["ChassisType"] for slot in report["Contains"]]
    assert [kinds.count(kind) for kind in ("Sled", "Module", "Shelf")] == [16, 8, 2]
    assert report["HeightRackUnits"] == 28


def test_a_part_that_the_pool_lacks_is_refused():
    plant = Plant(Pool("p", CATALOG["kunlun-64"], 72))
    assert plant.cabinet_report(1, 0)["PowerSubsystem"]["Oem"]["AdmittedChips"] == 8
    with pytest.raises(InvalidInput, match=r"trays of p are 0\.\.17"):
        plant.tray_report(18, 0)
    with pytest.raises(InvalidInput, match=r"index is 0\.\.3"):
        plant.inject(Fault(FaultKind.CARD, 0, 4), 0)


def play(plant, rng, steps, now_s=0.0):
    """A random history; yields each time, after the step taken then."""
    pool, kinds = plant.pool, kinds_in(plant.pool)
    for _ in range(steps):
        now_s += rng.choice([0, 1, 30, 300]) * rng.random()
        roll = rng.random()
        if roll < 0.3:
            plant.inject(random_fault(pool, rng.choice(kinds), rng), now_s)
        elif roll < 0.55 and plant.faults:
            plant.repair(rng.choice(plant.faults), now_s)
        else:
            plant.set_load(rng.getrandbits(pool.chips) | 1, rng.random() < 0.7, now_s)
        yield now_s


@pytest.mark.parametrize("system", CATALOG.names)
def test_in_any_history_the_changes_add_up_to_the_state(system):
    plant, rng = Plant(pool_of(system)), random.Random(system)
    chips = range(plant.pool.chips)
    speeds, active, last_s = dict.fromkeys(chips, 1.0), {}, 0.0

    def follow(now_s):
        nonlocal last_s
        for change in plant.advance(now_s):
            assert last_s <= change.time_s <= now_s
            last_s = change.time_s
            if isinstance(change, Speed):
                speeds.update({chip: change.speed for chip in chips if change.chips >> chip & 1})
            elif change.severity is Severity.OK:
                del active[change.key]
            else:
                assert active.setdefault(change.key, change) is change
        assert list(active) == [alarm.key for alarm in plant.active_alarms()]
        assert all(plant.speed_of(1 << chip) == speeds[chip] for chip in chips)
        assert plant.next_change_s > now_s or now_s == math.inf

    for now_s in play(plant, rng, 80):
        follow(now_s)
    follow(now_s := now_s + 5000)
    active |= {alarm.key: alarm for alarm in plant.probe(every_chip(plant.pool), now_s)}
    taken_out = [alarm.chips for alarm in active.values() if alarm.action is Action.TAKE_OUT]
    assert all((speeds[chip] == 0) == any(it >> chip & 1 for it in taken_out) for chip in chips)
    json.dumps([plant.tray_report(0, now_s), plant.cabinet_report(0, now_s)], allow_nan=False)

    for fault in plant.faults:
        plant.repair(fault, now_s)
    follow(math.inf)
    assert (active, set(speeds.values()), plant.next_change_s) == ({}, {1.0}, math.inf)


def test_a_pickled_plant_carries_on_alike_however_often_it_is_asked():
    plant = Plant(pool_of())
    *_, now_s = play(plant, random.Random(1), 60)
    copy = pickle.loads(pickle.dumps(plant))
    stepwise = []
    for at_s in play(plant, random.Random(2), 60, now_s):
        stepwise += plant.advance(at_s)
        plant.cabinet_report(0, at_s)
    list(play(copy, random.Random(2), 60, now_s))
    assert copy.advance(math.inf) == stepwise + plant.advance(math.inf)
