import json
from collections import Counter
from itertools import islice, takewhile

import pytest

from myriad.errors import InvalidInput
from myriad_hwsim import Pool
from myriad_hwsim.faults import closed_form, random_faults, read_fault_trace, timings
from myriad_hwsim.faults.poisson import LLAMA3_CAUSES
from myriad_hwsim.rack import Plant
from tests.hwsim.rack.builders import CATALOG, every_chip, pool_of

DAY_S = 86400
LARGE = Pool("large", CATALOG["kunlun-64"], 10240)


def within(days, incidents):
    return list(takewhile(lambda incident: incident.time_s < days * DAY_S, incidents))


def test_random_faults_keep_the_rate_and_the_mix():
    small = Pool("small", CATALOG["dgx-h100"], 2560)
    incidents = within(1500, random_faults([LARGE, small], 3.79, seed=1))
    assert len(incidents) == pytest.approx(3.79 * 1.6 * 1500, rel=0.03)
    assert [it.time_s for it in incidents] == sorted(it.time_s for it in incidents)
    shares = Counter(label for it in incidents for label in (it.pool, it.fault.kind))
    expected = {
        "small": 0.2,
        "hang": 0.099,
        "card": 0.901 * 265 / 412,
        "software": 0.901 * 56 / 412,
    }
    assert {it: shares[it] / len(incidents) for it in expected} == pytest.approx(
        expected, abs=0.012
    )
    assert sum(cause.interruptions for cause in LLAMA3_CAUSES) == 419 - 7


@pytest.mark.parametrize("system", ["kunlun-64", "mi300x", "cerebras-cs3"])
def test_every_drawn_fault_stops_a_job_except_a_slow_chip(system):
    pool = pool_of(system)
    for _, _, fault, repair_s in islice(random_faults([pool], 3.79, seed=2), 200):
        plant = Plant(pool)
        plant.inject(fault, 0)
        plant.advance(fault.warning_s)
        assert (plant.speed_of(every_chip(pool)) == 0) != (fault.kind == "slow_chip")
        assert repair_s == (0 if fault.kind == "software" else fault.warning_s + 72000)


def test_a_seed_decides_the_faults():
    first, again, other = (within(9, random_faults([LARGE], 3.79, seed)) for seed in (1, 1, 2))
    assert first == again != other
    assert list(random_faults([LARGE], 0, seed=1)) == []
    with pytest.raises(InvalidInput, match="failure rate"):
        random_faults([LARGE], -1, seed=1)


def event(node, day, edge, category="GPU", description="GPU Lost"):
    cause = {"Level": "Hardware Failure", "Class": category, "Desc": description}
    return {"node_id": node, "event_time": day, "event_type": f"fault_{edge}", "fault_type": cause}


@pytest.fixture
def trace(tmp_path):
    """Ten days: two overlapping faults on one server, and one of no length on another."""
    events = [
        event("a", 1, "start"),
        event("a", 2, "start", "Fan", "Speed Critical"),
        event("a", 3, "end"),
        event("b", 4, "end", "NIC"),
        event("b", 4, "start", "NIC"),
        event("a", 10, "end", "Fan", "Speed Critical"),
    ]
    (path := tmp_path / "trace.json").write_text(json.dumps(events))
    return path


def test_a_trace_keeps_its_repair_times_and_returns_to_the_same_tray(trace):
    pool = Pool("p", CATALOG["kunlun-64"], 3200)
    incidents = [it for it in within(10, read_fault_trace(trace, [pool], seed=1)) if it.time_s]
    assert {it.fault.kind: it.repair_s / DAY_S for it in incidents} == {
        "card": 2,
        "board": 8,
        "nic": 0,
    }
    assert len({it.fault.tray for it in incidents if it.fault.kind != "nic"}) == 1


def test_a_trace_is_tiled_at_its_own_rate_with_the_servers_that_never_fail(trace):
    pool = Pool("p", CATALOG["dgx-h100"], 3200 * 20)
    incidents = within(30, read_fault_trace(trace, [pool], seed=1))
    under_way = [it for it in incidents if it.time_s == 0]
    assert len(incidents) - len(under_way) == 3 * 20 * 3
    assert len({it.time_s for it in incidents}) == 3 * 20 * 3 + 1
    assert under_way and all(0 < it.repair_s < 8 * DAY_S for it in under_way)
    assert incidents == sorted(incidents, key=lambda it: it.time_s)
    assert incidents != within(30, read_fault_trace(trace, [pool], seed=2))


def test_a_cluster_that_plays_only_sound_servers_has_no_faults(trace):
    assert list(read_fault_trace(trace, [pool_of(cabinets=1)], seed=1, servers=10**5)) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[{", "line 1: not valid JSON"),
        ('[{"a":' * 100_000, "nested too deeply"),
        ("{}", "there are no rows"),
        ("[3]", "line 1: no column is named node_id"),
        (json.dumps([event("a", "2024-01-01", "start")]), "counts days"),
        (json.dumps([event("a", 1, "begin")]), "not 'fault_begin'"),
        (json.dumps([event("a", 1, "start"), event("b", 2, "end")]), "line 1: it ends a fault"),
    ],
    ids=range(7),
)
def test_a_bad_trace_is_refused_by_place(tmp_path, text, message):
    (path := tmp_path / "bad.json").write_text(text)
    with pytest.raises(InvalidInput, match=message):
        read_fault_trace(path, [LARGE], seed=1)


def test_the_closed_form_gives_the_worked_figures():
    mttf_s = closed_form.mttf_s(10240, closed_form.RATES["llama3"])
    assert mttf_s / 3600 == pytest.approx(4.95, abs=0.01)
    assert closed_form.effective_time(mttf_s, 120, 60, 0.1) == pytest.approx(0.9899, abs=5e-5)
    best_s = closed_form.best_interval_s(1.0, mttf_s)
    shares = [closed_form.effective_time(mttf_s, 120, best_s * it, 1.0) for it in (0.8, 1, 1.25)]
    assert max(shares) == shares[1]


def test_timings_pass_through_the_published_points_and_never_flatter():
    assert [timings.requeue_s(chips) for chips in (8, 2048, 8192, 16384)] == [454, 454, 635, 768]
    assert 54 < timings.restart_in_place_s(10240) < timings.onto_spare_s(10240) < 65
    assert timings.onto_spare_s(2048) == timings.restart_in_place_s(2048)
    assert timings.checkpoint_stall_s("blocking") == 9.9


def test_a_trace_typed_loosely_reads_the_same(trace, tmp_path):
    loose = trace.read_text().replace('"GPU"', '" ＧＰＵ."').replace("fault_start", "Fault_Start")
    (path := tmp_path / "loose.json").write_text(loose, encoding="utf-8-sig")
    clean, typed = (within(10, read_fault_trace(it, [LARGE], seed=1)) for it in (trace, path))
    assert typed == clean
