import pytest

from myriad.errors import InvalidInput
from myriad_hwsim import load_catalog


def cabinet_of(**changes):
    return load_catalog([{"name": "own", "extends": "kunlun-64", **changes}])["own"].cabinet


def test_kunlun_has_two_shelves_of_ten_plus_two():
    cabinet = load_catalog()["kunlun-64"].cabinet
    assert (cabinet.shelves, cabinet.needed_supplies, cabinet.spare_supplies) == (2, 10, 2)
    assert (cabinet.capacity_watts, cabinet.feeds, cabinet.liquid) == (66_000, 2, True)


def test_inherited_supplies_are_sized_anew_for_another_load():
    assert 128_000 < cabinet_of(power_per_chip="2 kW").capacity_watts < 140_000


def test_an_air_cooled_cabinet_has_no_pumps():
    assert cabinet_of(cabinet={"cooling": "Air"}).pumps == 0


@pytest.mark.parametrize(
    ("figures", "message"),
    [
        ({"cooling": "liqiud"}, "Did you mean 'liquid'"),
        ({"supply_power": "1 kW"}, "give 20 kW.*draw 52 kW"),
        ({"spare_supplies": 12}, "fewer than the shelf's 12"),
        ({"fans_per_tray": 1000}, "at most 64"),
        ({"pump": 2}, "Did you mean 'cabinet.pumps'"),
    ],
)
def test_a_bad_cabinet_is_refused_by_place(figures, message):
    with pytest.raises(InvalidInput, match=message):
        cabinet_of(cabinet=figures)
