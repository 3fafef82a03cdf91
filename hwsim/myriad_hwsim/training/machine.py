"""A chip as one framework drives it at one precision."""

from dataclasses import dataclass
from functools import lru_cache

from myriad.errors import InvalidInput
from myriad_hwsim.catalog import System
from myriad_hwsim.training.constants import Constants, Fit, shipped_fit
from myriad_hwsim.training.frameworks import (
    AttentionTiles,
    Framework,
    attention_tiles,
    framework_named,
    usual_framework,
)
from myriad_hwsim.training.run import PRECISIONS, TrainingRun

_MEASURED_RATES = ("bf16", "fp8")


@dataclass(frozen=True, eq=False)
class Machine:
    """All that the time of computation depends on, apart from the run and its layout."""

    half_flops_per_s: float  # peak at 16 bits, at which attention and the output always run
    flops_per_s: float  # peak at the run's precision
    memory_bytes_per_s: float
    attention_tiles: AttentionTiles
    framework: Framework
    constants: Constants
    calibrated: bool
    compute_slowdown: float  # as measured at one site


def framework_of(run: TrainingRun, system: System) -> Framework:
    return framework_named(run.framework) if run.framework else usual_framework(system.stack)


def supports_precision(system: System, precision: str) -> bool:
    return PRECISIONS[precision].rate in system.chip.flops_per_s


def machine_for(run: TrainingRun, system: System, fit: Fit | None = None) -> Machine:
    """Raises `InvalidInput` if the chip lacks the run's precision."""
    return _machine(system, run.precision, framework_of(run, system), fit or shipped_fit())


@lru_cache(maxsize=1024)
def _machine(system: System, precision: str, framework: Framework, fit: Fit) -> Machine:
    chip = system.chip
    if not supports_precision(system, precision):
        raise InvalidInput(
            f"{system.name} has no {precision} arithmetic. "
            f"Set precision to {' or '.join(chip.flops_per_s)}, or choose another pool.",
            "UNSUPPORTED_PRECISION",
        )
    rate = PRECISIONS[precision].rate
    timed = chip.architecture in fit.architectures or system.corrections.step_compute != 1
    constants, site = fit.constants(chip.architecture, framework), system.corrections
    return Machine(
        chip.flops_per_s["bf16"],
        chip.flops_per_s[rate],
        chip.memory_bytes_per_s,
        attention_tiles(system.stack),
        framework,
        constants._replace(
            domain_slowdown=constants.domain_slowdown * site.step_communication,
            network_slowdown=constants.network_slowdown * site.step_communication,
        ),
        calibrated=system.basis == "calibrated" and timed and rate in _MEASURED_RATES,
        compute_slowdown=site.step_compute,
    )
