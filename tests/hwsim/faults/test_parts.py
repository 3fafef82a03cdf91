import pytest

from myriad.errors import InvalidInput
from myriad_hwsim.faults import Fault, FaultKind, fault_at, fault_on
from myriad_hwsim.faults.parts import Parts
from tests.hwsim.rack.builders import kinds_in, pool_of


@pytest.mark.parametrize(
    ("kind", "target", "part"),
    [
        ("card", "tray-3", "tray-3/card-0"),
        (" Slow-Chip", " P/Tray-3/CARD-2/ ", "tray-3/card-2"),
        ("link", "tray-3/card-2", "tray-3/card-2/link-0"),
        ("supply", "cabinet-1/shelf-1", "cabinet-1/shelf-1/supply-0"),
        ("supply", "cabinet-0/shelf-1/supply-11", "cabinet-0/shelf-1/supply-11"),
        ("switch tray", "cabinet-1/switch_tray-7", "cabinet-1/switch-tray-7"),
        ("leak", "tray-17", "cabinet-1/loop"),
    ],
)
def test_a_typed_target_names_its_part(kind, target, part):
    assert fault_at(pool_of(), kind, target).part == part


@pytest.mark.parametrize("system", ["kunlun-32", "x-man-5", "cloudmatrix-384", "cerebras-cs3"])
def test_every_parts_name_leads_back_to_it(system):
    pool = pool_of(system)
    parts = Parts(pool)
    for kind in kinds_in(pool):
        for index in range(parts.count(kind, parts.anchor(kind, pool.trays - 1))):
            fault = fault_on(pool, kind, pool.trays - 1, index)
            assert fault_at(pool, kind, fault.part) == fault


def test_both_ends_of_a_cable_and_all_trays_of_a_cabinet_give_one_fault():
    mesh = pool_of("mi300x")
    ends = [fault_at(mesh, "link", end) for end in ("tray-1/card-5/link-2", "tray-1/card-2/link-4")]
    assert ends[0] == ends[1]
    assert fault_at(pool_of(), "pump", "tray-9") == fault_at(pool_of(), "pump", "cabinet-0")


def test_a_fault_made_without_a_pool_still_has_a_name():
    assert Fault(FaultKind.CARD, 3, 2).part == "tray-3/card-2"


@pytest.mark.parametrize(
    ("system", "kind", "target", "options", "message"),
    [
        ("kunlun-64", "pmup", "cabinet-0", {}, "Did you mean 'pump'"),
        ("kunlun-64", "card", "node7", {}, "names no part"),
        ("kunlun-64", "card", "tray-32", {}, r"are 0\.\.31"),
        ("kunlun-64", "pump", "cabinet-2", {}, r"are 0\.\.1"),
        ("kunlun-64", "card", "cabinet-1", {}, "such as tray-16"),
        ("kunlun-64", "card", "tray-3/card-4", {}, "tray-3/card-0 to tray-3/card-3"),
        ("kunlun-64", "card", "tray-3", {"xid": 7}, "no Xid 7"),
        ("kunlun-64", "fan", "tray-3", {"xid": 79}, "Only card and link"),
        ("kunlun-64", "slow_chip", "tray-3", {"speed": 70}, "between 0 and 1"),
        ("kunlun-64", "hang", "tray-3", {"warning_s": 60}, "gives no warning"),
        ("dgx-h100", "leak", "cabinet-0", {}, "has no coolant loop"),
        ("dgx-h100", "switch_tray", "cabinet-0", {}, "has no switch tray"),
        ("cerebras-cs3", "link", "tray-0", {}, "has no link"),
    ],
)
def test_a_bad_target_is_refused_with_the_mend(system, kind, target, options, message):
    with pytest.raises(InvalidInput, match=message):
        fault_at(pool_of(system), kind, target, **options)
