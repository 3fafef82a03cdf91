import random
from collections import Counter

import pytest

from myriad_hwsim import load_catalog

CATALOG = load_catalog()


def mask(*runs):
    return sum(1 << chip for run in runs for chip in run)


def pick(name, free, count):
    return CATALOG[name].fabric.pick(free, count)


def random_free(rng, fabric):
    block = rng.choice((1, fabric.chips_per_tray, 64))
    busy = rng.random() * 0.6
    blocks = [first for first in range(0, fabric.chips, block) if rng.random() > busy]
    return mask(*(range(first, min(first + block, fabric.chips)) for first in blocks))


@pytest.mark.parametrize(
    "name",
    [
        *("gb200-nvl72", "cloudmatrix-384", "mi300x", "x-man-5", "groq-lpx", "atlas-950"),
        *("helios-ring", "tpu-v6e", "tpu-v7", "cerebras-cs3"),
    ],
)
def test_every_pick_obeys_the_tray_rule_and_only_a_torus_vetoes(name):
    fabric, rng = CATALOG[name].fabric, random.Random(name)
    tray = fabric.chips_per_tray
    for _ in range(60):
        free = random_free(rng, fabric)
        count = rng.randint(1, rng.choice((tray, min(3 * tray, fabric.chips), fabric.chips)))
        count = rng.choice(fabric.slice_sizes[:8]) if fabric.slice_sizes else count
        room = [(free >> at & (1 << tray) - 1).bit_count() for at in range(0, fabric.chips, tray)]
        whole, rest = divmod(count, tray)
        allowed = room.count(tray) >= whole and sum(n >= max(rest, 1) for n in room) > whole - (
            rest == 0
        )

        picked = fabric.pick(free, count)
        if picked is None:
            assert fabric.slice_sizes or not allowed
            continue
        assert len(set(picked)) == len(picked) == count
        assert mask(picked) & ~free == 0
        by_tray = list(Counter(chip // tray for chip in picked).values())
        assert by_tray == [tray] * whole + [rest] * (rest > 0)


def test_a_small_job_takes_the_tightest_tray():
    free = mask(range(4), range(5, 8), range(10, 12))
    assert pick("gb200-nvl72", free, 2) == [10, 11]
    assert pick("gb200-nvl72", free, 3) == [5, 6, 7]
    assert pick("gb200-nvl72", free, 6) == [0, 1, 2, 3, 10, 11]
    assert pick("gb200-nvl72", free, 8) is None


def test_a_torus_joins_any_whole_cubes():
    free = mask(range(1, 64), range(64, 128), range(640, 704))
    assert pick("tpu-v5p", free, 128) == [*range(64, 128), *range(640, 704)]
    assert pick("tpu-v5p", free, 192) is None
    assert pick("tpu-v5p", free, 96) is None


def test_a_small_slice_goes_into_a_cube_that_is_already_broken():
    free = mask(range(64), range(72, 128))
    assert pick("tpu-v5p", free, 8) == list(range(72, 80))
    assert pick("tpu-v5p", free, 32) == list(range(96, 128))
    assert pick("tpu-v5p", mask(range(4, 12)), 8) is None  # Eight chips, but no box.


def test_a_ub_mesh_job_keeps_to_one_rack_or_to_whole_racks():
    free = mask(range(40, 64), range(64, 128), range(144, 192), range(256, 512))
    assert pick("atlas-950", free, 32) == list(range(144, 176))
    assert pick("atlas-950", free, 64) == list(range(64, 128))
    assert pick("atlas-950", free, 256) == list(range(256, 512))


def test_a_ub_mesh_jobs_partial_row_stays_in_its_rack():
    free = mask(range(8), range(64, 88), range(130, 136))
    assert pick("atlas-950", free, 12) == list(range(64, 76))


def test_a_p800_job_keeps_to_one_mesh_of_four():
    assert pick("x-man-5", mask(range(1, 8)), 4) == [4, 5, 6, 7]


def test_a_ring_job_is_contiguous_where_it_can_be():
    free = mask(range(4), range(8, 12), range(20, 40), range(64, 72))
    assert pick("helios-ring", free, 12) == [*range(64, 72), *range(4)]
    assert pick("helios-ring", free, 16) == list(range(20, 36))
    assert len(pick("helios-ring", free, 32)) == 32
