"""Fits the collective engine's constants, leaving each source out in turn to judge the fit."""

import dataclasses
import json
import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from myriad.files.tables import read_table
from myriad_hwsim.calibration.scoring import across_sources, markdown_table, percent, relative_error
from myriad_hwsim.catalog import load_catalog
from myriad_hwsim.collectives import Op
from myriad_hwsim.collectives.algorithms import curves
from myriad_hwsim.collectives.constants import CONSTANTS_FILE, Constants, fitted_constants
from myriad_hwsim.collectives.spread import analyse
from myriad_hwsim.tables.collectives import COLLECTIVES, Placement, read_run
from myriad_hwsim.tables.estimating import at_line_of

Floats = NDArray[np.float64]

MIB = 2**20
# (heading, sizes above this, statistic, target)
MEASURES = (
    ("median, all", 0, statistics.median, 0.20),
    ("median, > 1 MiB", MIB, statistics.median, 0.15),
    ("mean, > 64 MiB", 64 * MIB, statistics.fmean, 0.10),
)
# How far each kind of constant is expected to stray from its default, as a natural logarithm.
# Network latency is held close: the few small messages measured between hosts come mostly from
# slow clouds, and a hop's time is multiplied by hundreds in a large ring.
_LEEWAY = {"latency_scale": 0.3, "network_s": 0.2, "efficiency": 0.08, "": 0.5}
# Packet headers take about 3% of a NIC's line rate.
_CEILING = {"nic_efficiency": 0.97, "_efficiency": 1.0, "": math.inf}
# A source's rows share one machine and one harness, so together they weigh as this many.
_ROWS_PER_SOURCE = 12


@dataclass(frozen=True)
class Measurement:
    source: str
    placement: Placement
    op: Op
    size_bytes: float
    time_s: float


def read_measurements(path: Path) -> list[Measurement]:
    columns = (*COLLECTIVES.required, "source", "time_us")
    table = read_table(path, (*columns, *COLLECTIVES.optional))
    table.require(*columns)
    catalog = load_catalog()
    measurements = []
    for row in table:
        with at_line_of(row):
            run = read_run(row, catalog)
        measurements.append(Measurement(row.text("source"), *run, row.number("time_us") / 1e6))
    return measurements


class Predictor:
    """Times many measurements under any constants, studying each placement once."""

    def __init__(self, measurements: Sequence[Measurement]) -> None:
        self._measurements = measurements
        self._spreads = {
            (run.placement, run.op): analyse(run.placement.pool(), run.placement.groups_for(run.op))
            for run in measurements
        }
        places = {key: place for place, key in enumerate(self._spreads)}
        self._places = [places[run.placement, run.op] for run in measurements]

    def times_s(self, constants: Constants) -> Floats:
        candidates = [
            curves(op, spread, placement.system, constants)
            for (placement, op), spread in self._spreads.items()
        ]
        return np.array(
            [
                min(curve.time_s(run.size_bytes) for curve in candidates[place])
                for run, place in zip(self._measurements, self._places, strict=True)
            ]
        )


def fit(measurements: Sequence[Measurement]) -> Constants:
    """Robust least squares on log time, with every constant drawn toward its default."""
    architectures = sorted({run.placement.system.chip.architecture for run in measurements})
    ones = dict.fromkeys(architectures, 1.0)
    prior = _flatten(Constants(latency_scale=ones, efficiency_scale=ones))
    defaults = np.array(list(prior.values()))
    leeways = np.array([_look_up(name, _LEEWAY) for name, _ in prior])
    most = np.array([_look_up(name, _CEILING) for name, _ in prior])

    predictor = Predictor(measurements)
    measured_s = np.array([run.time_s for run in measurements])
    noise = np.array([_noise(run.size_bytes) for run in measurements])
    rows = Counter(run.source for run in measurements)
    weights = np.array([min(_ROWS_PER_SOURCE / rows[run.source], 1.0) for run in measurements])

    def constants_at(strays: Floats) -> Constants:
        values = (defaults * np.exp(strays * leeways)).tolist()
        return _unflatten(dict(zip(prior, values, strict=True)))

    def residuals(strays: Floats) -> Floats:
        misses = np.log(predictor.times_s(constants_at(strays)) / measured_s) / noise
        # A slow harness only ever adds time, so a prediction above a measurement is worse news.
        misses[misses > 0] *= 2
        # A Cauchy loss: an untuned cluster or a slow harness is far off, and should not drag.
        robust = np.sign(misses) * np.sqrt(2 * weights * np.log1p(misses**2))
        return np.concatenate((robust, strays))

    bounds = (-math.inf, np.log(most / defaults) / leeways)
    return constants_at(least_squares(residuals, np.zeros(len(prior)), bounds=bounds, ftol=1e-4).x)


def held_out_errors(measurements: Sequence[Measurement]) -> list[tuple[Measurement, float]]:
    """Each row's error under constants fitted to all the other sources."""
    errors = []
    for source in sorted({run.source for run in measurements}):
        constants = fit([run for run in measurements if run.source != source])
        errors += errors_under(constants, [run for run in measurements if run.source == source])
    return errors


def errors_under(
    constants: Constants, measurements: Sequence[Measurement]
) -> list[tuple[Measurement, float]]:
    times_s = Predictor(measurements).times_s(constants).tolist()
    return [
        (run, relative_error(time_s, run.time_s))
        for run, time_s in zip(measurements, times_s, strict=True)
    ]


def scores(errors: Sequence[tuple[Measurement, float]]) -> list[float]:
    """Each of `MEASURES`, within each source and then averaged across sources."""
    return [
        across_sources(((run.source, e) for run, e in errors if run.size_bytes > above), statistic)
        for _, above, statistic, _ in MEASURES
    ]


def refit(measurements: Path, write: bool) -> None:
    runs = read_measurements(measurements / "collectives.csv")
    errors, constants = held_out_errors(runs), fit(runs)

    def line(name: str, errors: Sequence[tuple[Measurement, float]]) -> list[object]:
        return [name, len(errors), *map(percent, scores(errors))]

    rows: list[list[object]] = [
        *(
            line(source, [pair for pair in errors if pair[0].source == source])
            for source in sorted({run.source for run in runs})
        ),
        line("Held out, across sources", errors),
        ["Target", "", *(percent(target) for *_, target in MEASURES)],
        line("Fitted to all rows", errors_under(constants, runs)),
        line("Defaults, with no fit", errors_under(Constants(), runs)),
    ]
    print("Collectives: error against measurements, with each source left out of the fit\n")
    print(markdown_table(["Source", "Rows", *(heading for heading, *_ in MEASURES)], rows) + "\n")
    if write:
        rounded = _unflatten({key: float(f"{v:.4g}") for key, v in _flatten(constants).items()})
        text = json.dumps(dataclasses.asdict(rounded), indent=2)
        CONSTANTS_FILE.write_text(text + "\n", encoding="utf-8")
        fitted_constants.cache_clear()
        print(f"Wrote {CONSTANTS_FILE}")


def _look_up(constant: str, by_part_of_name: dict[str, float]) -> float:
    return next(value for part, value in by_part_of_name.items() if part in constant)


def _noise(size_bytes: float) -> float:
    """How far independent sources differ at this size, as a natural logarithm."""
    return 0.25 if size_bytes <= MIB else 0.1 if size_bytes <= 64 * MIB else 0.04


def _flatten(constants: Constants) -> dict[tuple[str, str], float]:
    return {
        (name, key): number
        for name, value in dataclasses.asdict(constants).items()
        for key, number in (value if isinstance(value, dict) else {"": value}).items()
    }


def _unflatten(numbers: dict[tuple[str, str], float]) -> Constants:
    fields: dict[str, Any] = {}
    for (name, key), number in numbers.items():
        fields[name] = fields.get(name, {}) | {key: number} if key else number
    return Constants(**fields)
