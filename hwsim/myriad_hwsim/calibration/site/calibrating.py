"""From a site's measurements to a system file: collectives first, then the steps that use them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from myriad.errors import InvalidInput
from myriad_hwsim.calibration.site.fitting import Floats, fit, predict_s
from myriad_hwsim.calibration.site.measurements import Measurements, Series, Sweep
from myriad_hwsim.catalog import System
from myriad_hwsim.catalog.loading import FILE_VERSION
from myriad_hwsim.catalog.system import Corrections

SOURCE = "myriad calibrate"

# How far from 1 each factor is expected to be, as a logarithm.
_DOMAIN_SPREADS = {"domain_latency": 1.0, "domain_transfer": 1.0}
_NETWORK_SPREADS = {"network_latency": 1.0, "network_transfer": 1.0}
_STEP_SPREADS = {"step_compute": 0.5, "step_communication": 0.3}
_SUSPICIOUS_FACTOR = 1.6
_ABSURD_FACTOR = 40


@dataclass(frozen=True)
class Errors:
    """Mean absolute errors of simulated against measured times, as shares."""

    label: str
    rows: int
    before: float
    after: float
    """With the corrections as written."""
    held_out: float | None
    """With each row predicted by a fit that never saw it."""


@dataclass(frozen=True)
class Fitted:
    """The corrections that one kind of measurement gave."""

    total: Errors
    series: list[Errors]
    factors: dict[str, float]
    applied: bool
    """False if the fit did no better on rows that it had not seen, so the factors stay at 1."""


@dataclass(frozen=True)
class Calibration:
    stages: list[Fitted]
    corrections: dict[str, float]
    document: dict[str, Any]
    """The content of the system file."""
    notes: list[str]


def calibrate(measured: Measurements) -> Calibration:
    """Refit what was measured from scratch, and keep the system's other corrections."""
    if not measured.sweeps and not measured.steps:
        why = "".join(f" Skipped for {reason}: {n:,}." for reason, n in measured.skipped.items())
        raise InvalidInput(f"No row is a measurement of {measured.system.name}.{why}", "NO_ROWS")
    system, stages = measured.system, []
    plain = replace(system, corrections=Corrections())
    for label, series, spreads in (
        ("collectives", measured.sweeps, _collective_spreads(measured.sweeps)),
        ("steps", measured.steps, _STEP_SPREADS),
    ):
        if series:
            stages.append(_fit_kind(label, series, plain, system, spreads))
            system = replace(system, corrections=system.corrections._replace(**stages[-1].factors))
    corrections = {name: x for name, x in system.corrections._asdict().items() if x != 1}
    notes = [*measured.notes, *_doubts(measured, stages)]
    return Calibration(stages, corrections, _document(system, corrections), notes)


def _collective_spreads(sweeps: Sequence[Sweep]) -> dict[str, float]:
    """Only runs inside a domain correct it, lest a slow network slow tensor parallelism too."""
    spreads: dict[str, float] = {}
    for sweep in sorted(sweeps, key=lambda sweep: sweep.spans_domains):
        spreads |= _NETWORK_SPREADS if sweep.spans_domains else _DOMAIN_SPREADS
    return spreads


def _fit_kind(
    label: str,
    series: Sequence[Series],
    plain: System,
    system: System,
    spreads: Mapping[str, float],
) -> Fitted:
    measured_s = np.concatenate([each.measured_s for each in series])
    ones = dict.fromkeys(spreads, 1.0)

    def misses(predicted_s: Floats) -> Floats:
        return np.asarray(np.abs(predicted_s / measured_s - 1))

    plain_s = predict_s(series, plain, {})
    if not np.isfinite(plain_s).all():
        raise InvalidInput(f"{system.name} has no links on which those {label} could have run.")
    if not 1 / _ABSURD_FACTOR < (ratio := np.median(measured_s / plain_s)) < _ABSURD_FACTOR:
        raise InvalidInput(
            f"The {label} took {ratio:.3g} times as long as simulated, which no correction "
            "explains. Check --system, and that step_s is in seconds and time_us in microseconds."
        )
    before = misses(plain_s)
    found = fit(series, system, spreads)
    held_out = None if found.held_out_s is None else misses(found.held_out_s)
    applied = held_out is None or held_out.mean() < misses(predict_s(series, system, ones)).mean()
    factors = found.factors if applied else ones
    after = misses(predict_s(series, system, factors))

    def errors(label: str, rows: slice) -> Errors:
        unseen = None if held_out is None else float(held_out[rows].mean())
        means = float(before[rows].mean()), float(after[rows].mean())
        return Errors(label, len(before[rows]), *means, unseen)

    ends = np.cumsum([len(each.measured_s) for each in series])
    parts = [
        errors(each.label, slice(end - len(each.measured_s), end))
        for each, end in zip(series, ends, strict=True)
    ]
    return Fitted(errors(label, slice(None)), parts, factors, bool(applied))


def _doubts(measured: Measurements, stages: Sequence[Fitted]) -> list[str]:
    system, doubts = measured.system, []
    for stage in stages:
        if not stage.applied:
            doubts.append(
                f"The fit to the {stage.total.label} did not help on rows that it had not seen, "
                "so it is not applied."
            )
        if stage.total.held_out is None:
            doubts.append(f"With one case of {stage.total.label}, nothing could be held out.")
        factor = stage.factors.get("network_transfer", 1.0)
        if max(factor, 1 / factor) > _SUSPICIOUS_FACTOR:
            doubts.append(
                f"The network carries {1 / factor:.0%} of what {system.nic_gbps_per_chip:g} Gb/s "
                "a chip should. If your NICs differ, give --nic-gbps."
            )
        factor = stage.factors.get("step_compute", 1.0)
        if max(factor, 1 / factor) > _SUSPICIOUS_FACTOR:
            doubts.append(
                f"Computation takes {factor:.2g} times as long as simulated. "
                "Check each row's model, precision, recompute and batch."
            )
    if measured.sweeps and not measured.steps and system.corrections.step_compute != 1:
        doubts.append("The corrections to steps were fitted earlier. Give both kinds of file.")
    return doubts


def _document(system: System, corrections: Mapping[str, float]) -> dict[str, Any]:
    document: dict[str, Any] = {"version": FILE_VERSION, "name": system.name, "basis": "calibrated"}
    if (nic := system.figures["nic_per_chip"]).source == SOURCE:
        document["nic_per_chip"] = {"value": nic.stated, "source": SOURCE}
    # Null takes away a correction that another file gave.
    dropped = [name for name in Corrections._fields if f"corrections.{name}" in system.figures]
    document["corrections"] = dict.fromkeys(dropped) | {
        name: {"value": factor, "source": SOURCE} for name, factor in corrections.items()
    }
    return document
