import networkx as nx
import numpy as np
import pytest

from myriad.errors import InvalidInput
from myriad_hwsim import Pool, load_catalog
from myriad_hwsim.collectives import Communicator, Op, uplink_shares

H100 = load_catalog()["dgx-h100"]
UNEVEN = Pool("a", H100, 104, pod_sizes=(64, 8, 32), oversubscription=4)


def test_every_chip_is_in_the_pod_that_the_sizes_give():
    expected = [0] * 64 + [1] * 8 + [2] * 32
    assert [UNEVEN.pod_of(chip) for chip in range(104)] == expected
    assert UNEVEN.pod_of(np.arange(104)).tolist() == expected
    assert UNEVEN.pods == 3


def test_a_small_pod_has_a_thin_uplink():
    assert UNEVEN.uplink_bytes_per_s == pytest.approx((800e9, 100e9, 400e9))
    assert nx.maximum_flow_value(UNEVEN.graph(), 0, 64) == pytest.approx(100e9)
    shares = uplink_shares({"a": {0: 80e9}, "b": {0: 80e9}}, UNEVEN.uplink_bytes_per_s)
    assert shares["a"] == pytest.approx(0.9)


def test_the_thinnest_uplink_paces_a_collective():
    def time(other_tray):
        chips = [*range(8), *range(other_tray, other_tray + 8)]
        return Communicator(UNEVEN, chips).time(Op.ALL_REDUCE, 1e10)

    assert time(64).limiting_link == "pod uplink"
    assert time(64).time_s > 2 * time(72).time_s


def test_equal_sizes_are_the_same_as_chips_per_pod():
    pools = (
        Pool("a", H100, 96, pod_sizes=(32, 32, 32), oversubscription=8),
        Pool("a", H100, 96, chips_per_pod=32, oversubscription=8),
    )
    for op in (Op.ALL_REDUCE, Op.ALL_TO_ALL):
        assert len({Communicator(pool, range(8, 96)).time_s(op, 1e9) for pool in pools}) == 1


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"pod_sizes": (8, 8)}, "add up to 16 chips, not 32"),
        ({"pod_sizes": (12, 20)}, r"pod_sizes\[0\] must be whole domains"),
        ({"pod_sizes": (32, 0)}, r"pod_sizes\[1\] must be whole trays"),
        ({"pod_sizes": (32,), "chips_per_pod": 32}, "not both"),
    ],
)
def test_bad_sizes_are_refused(options, problem):
    with pytest.raises(InvalidInput, match=problem):
        Pool("a", H100, 32, **options)
