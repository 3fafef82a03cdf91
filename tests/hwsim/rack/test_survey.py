import random

import pytest

from myriad_hwsim.rack import Plant
from tests.hwsim.rack.builders import every_chip, kinds_in, pool_of, random_fault


@pytest.mark.parametrize("system", ["kunlun-64", "dgx-h100"])
@pytest.mark.parametrize("seed", range(8))
def test_a_survey_agrees_with_each_trays_own_report(system, seed):
    rng, pool, now_s = random.Random(seed), pool_of(system, cabinets=3), 0.0
    plant, per_tray = Plant(pool), pool.system.chips_per_tray
    for _ in range(8):
        plant.set_load(rng.getrandbits(pool.chips), rng.random() < 0.5, now_s)
        if rng.random() < 0.4:
            plant.inject(random_fault(pool, rng.choice(kinds_in(pool)), rng), now_s)
        now_s += rng.choice([1, 20, 600])

        first = rng.randrange(pool.trays)
        survey = plant.survey(every_chip(pool) >> first * per_tray << first * per_tray, now_s)

        assert (survey.first_tray, len(survey.watts)) == (first, pool.trays - first)
        for tray, (watts, celsius) in enumerate(
            zip(survey.watts, survey.celsius, strict=True), first
        ):
            read = plant.tray_report(tray, now_s)["EnvironmentMetrics"]
            assert watts == pytest.approx(read["PowerWatts"]["Reading"], abs=0.6)
            assert celsius == pytest.approx(read["TemperatureCelsius"]["Reading"], abs=0.6)
